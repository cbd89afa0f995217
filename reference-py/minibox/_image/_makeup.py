"""Digests of an identity's parts, by which a user can be told why a folder does not open."""

import hashlib
import os
from typing import TYPE_CHECKING

from .._abi.vault import Makeup
from .._routes.rules import Rules
from ._boot import Invocation
from ._format import Image

if TYPE_CHECKING:
    from ._builder import Parts


def _digest(*parts: bytes | bytearray) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _routes(rules: Rules) -> list[bytes]:
    paths = sorted(bytes([handler]) + os.path.abspath(path) for path, handler in rules.paths)
    streams = [bytes(rules.streams)] if any(rules.streams) else []
    return [*paths, *(route.pack() for route in rules.addresses), *streams]


def makeup_of(runtime: Image, parts: "Parts", invocation: Invocation) -> Makeup:
    table, loader = parts.table, parts.interpreter.elf.contents if parts.interpreter else b""
    return Makeup(
        runtime=runtime.identity(),
        program=_digest(parts.program.elf.contents, invocation.executable),
        trusted=_digest(loader, table.digests, *table.tops),
        places=_digest(table.directory, *table.protected.values(), *_routes(invocation.rules)),
        arguments=_digest(*invocation.arguments),
        environment=_digest(*invocation.environment),
        owner=_digest(invocation.owner),
        options=_digest(bytes([invocation.flags, not invocation.arguments])),
    )
