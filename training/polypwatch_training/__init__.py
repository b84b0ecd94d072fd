"""Data, the four networks, calibration and evaluation."""
