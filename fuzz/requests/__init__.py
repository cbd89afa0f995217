"""A hostile MIEE: its requests go straight to both brokers, and what is not granted is watched."""
