"""Visits every state of a small machine under the model, or under a subclass of it."""
