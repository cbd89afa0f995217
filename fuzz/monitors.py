"""Loads a monitor policy: a file that defines one subclass of the model."""

import os

from minibox import MiniBoxError
from minibox._launch import policies
from minibox._launch.files import read_limited
from minibox.model import Model


def _forkable(kind: type[Model]) -> type[Model]:
    """The checks copy a machine at every step, and a copy would share a list or a dictionary."""
    own = vars(kind()).items()
    if shared := [name for name, value in own if name not in vars(Model()) and not value.__hash__]:
        raise MiniBoxError(f"self.{shared[0]} is mutable; keep such state in self.notes")
    return kind


def load(path: str) -> type[Model]:
    name = os.fsencode(path)
    source = read_limited(name, "policy", policies.POLICY_LIMIT)
    return policies.load(name, source, Model, _forkable)
