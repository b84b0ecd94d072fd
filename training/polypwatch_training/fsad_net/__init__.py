"""FSAD-Net, the few-shot anomaly detector of Tian et al."""
