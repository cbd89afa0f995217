"""Gathers all that a program trusts."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .._abi.image import Handler
from .._errors import MiniBoxError
from .._image._elf import Elf
from .._routes.paths import add_routes
from .._text import shown
from .contents import Hasher
from .libraries import Library, Loader
from .table import Table, flatten
from .tree import Tree


class Gathered(NamedTuple):
    table: Table
    libraries: list[Library]
    missing: list[Library]
    """What the program cannot start without, and was not found."""


def gather(
    program: Elf,
    executable: bytes,
    interpreter: Elf | None,
    environment: Mapping[bytes, bytes],
    paths: Sequence[bytes],
    protect: Sequence[bytes],
    hidden: Collection[bytes],
    routes: Sequence[tuple[bytes, Handler]],
) -> Gathered:
    """`paths` are those of `--trust`; `hidden` are MiniBox's own folders."""
    with contextlib.closing(Hasher()) as hasher:
        tree, named = Tree(hasher, hidden), []
        for path in protect:
            try:
                tree.protect(path)
            except OSError as error:
                raise MiniBoxError(f"--protect {shown(path)}: {error.strerror}") from None
        for path in paths:
            try:
                named.append(tree.trust(path))
            except OSError as error:
                raise MiniBoxError(f"--trust {shown(path)}: {error.strerror}") from None
        libraries: list[Library] = []
        missing: list[Library] = []
        if interpreter:
            loader = Loader(tree, interpreter.contents, environment)
            try:
                missing = loader.load_program(executable, program.needs)
                for node in named:
                    loader.load_plugins(node)
            except OSError as error:
                what = f"a library of {shown(executable)}"
                raise MiniBoxError(f"cannot read {what}: {error}") from None
            libraries = loader.libraries
        if routes:
            add_routes(tree, routes)
        return Gathered(flatten(tree), libraries, missing)
