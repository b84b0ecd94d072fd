"""Labelled frames: the manifest, its importers and its checks."""
