"""Triton's adapter, and the embedded server with its supervisor and watchdog."""
