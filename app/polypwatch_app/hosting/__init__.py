"""Run a server: choose its runtime, secure it, and start it in a container."""
