"""Simulated rooms and their metrics, for `polypwatch capacity` and the Locust tests."""
