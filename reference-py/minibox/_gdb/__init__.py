"""Serves gdb's remote protocol for a program that runs with `--debug`."""
