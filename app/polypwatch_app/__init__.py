"""The command line, video in and out, the overlay, the report and the live page."""
