"""Measure weights on labelled frames, through the stages that serve."""
