"""Labelled frames: the manifest, its importers and checks, and augmentation."""
