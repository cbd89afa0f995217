"""Modules and their hosts, on every backend."""
