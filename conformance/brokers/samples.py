"""A small tree with every kind of name, and random paths into it, for generated requests."""

import os
from collections.abc import Sequence
from random import Random

from minibox._abi.osrecords import HeldWrite

NAMES = ["d", "e", "f", "g", "to-d", "to-f", "to-new", "loop", "new", ".", ".."]
_OPEN_FLAGS = [
    *(os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND),
    *(os.O_DIRECTORY, os.O_NOFOLLOW, os.O_PATH, os.O_TMPFILE, os.O_NONBLOCK, 1 << 30),
]


def furnished(*folders: str) -> dict[str, str | int]:
    inside = {"d/f": "inner", "d/g": "->..", "e": "/", "f": "file", "g": "other"}
    links = {"to-d": "->d/", "to-f": "->f", "to-new": "->new", "loop": "->loop"}
    return {f"{top}/{name}": what for top in folders for name, what in (inside | links).items()}


def some_path(random: Random, names: Sequence[str]) -> str:
    path = random.choice(["/", "/", "//"]).join(
        random.choices(names, k=random.choice([1, 1, 2, 3]))
    )
    return random.choices([path, path + "/", ""], [20, 3, 1])[0]


def some_open_flags(random: Random) -> int:
    return sum(set(random.choices(_OPEN_FLAGS, k=random.randrange(4))))


def held(handle: int, data: bytes, offset: int) -> bytes:
    """One of the writes that `HELD_WRITES` takes a series of."""
    return HeldWrite(handle, len(data), offset).pack() + data
