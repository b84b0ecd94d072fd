"""Data, the networks, calibration and evaluation."""
