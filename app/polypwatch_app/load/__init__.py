"""Simulated rooms and their figures, for `polypwatch capacity` and the Locust tests."""
