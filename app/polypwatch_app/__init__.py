"""The command line, and all that it runs: analysis, live rooms, reports, load and hosting."""
