"""One importer for each format of labelled frames."""
