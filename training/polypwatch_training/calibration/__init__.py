"""Fit what is not learnt by gradient: thresholds, the temperature and the embedding."""
