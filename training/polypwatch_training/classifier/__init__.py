"""The Bayesian polyp classifier of Tian et al."""
