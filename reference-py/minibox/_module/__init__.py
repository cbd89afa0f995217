"""Modules: their declarations, the generator of their gates, their builder and the Python host."""
