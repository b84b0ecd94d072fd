"""Video files and streams, in and out."""
