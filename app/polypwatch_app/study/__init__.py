"""A results folder as a whole: its table of videos, its table of polyps and its index page."""
