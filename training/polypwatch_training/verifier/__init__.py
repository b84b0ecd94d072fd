"""The verifier: a second, closer look at the boxes of which the detector is unsure."""
