"""Video in and out, and the markers that are drawn on it."""
