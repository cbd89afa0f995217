"""Holds every release to what the earlier ones promised. See docs/compatibility.md."""
