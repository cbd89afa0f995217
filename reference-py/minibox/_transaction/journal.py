"""The journal of one commit: a stored format, described in docs/transactions.md."""

import dataclasses
import enum
import json
import os
from dataclasses import dataclass, field
from typing import Any

from . import steps
from .site import Spot, Stamp
from .steps import Step

VERSION = 1
JOURNAL = b"journal"
PLAN = b"plan"
"""A journal that nobody has begun to follow, as the overlay leaves it."""


class Phase(enum.IntEnum):
    PLANNED = 0
    PREPARING = 1
    APPLYING = 2
    COMMITTED = 3


@dataclass(frozen=True)
class Entry:
    """A `Change`, with the name in the staging area or else the host's path of its contents."""

    kind: bytes
    path: bytes
    mode: int
    size: int
    target: bytes = b""
    contents: bytes = b""


@dataclass(frozen=True)
class Base:
    """A folder that no step moves. If its file system is away, recovery has to wait."""

    spot: Spot
    device: int


@dataclass(frozen=True)
class AnchorMove:
    """An `AnchorName`, and its `Anchor` before and after."""

    name: bytes
    old: bytes
    new: bytes


@dataclass(frozen=True)
class TpmFile:
    """A file of the software TPM to replace, and the digest that it has until then."""

    name: bytes
    old: bytes


@dataclass
class Journal:
    version: int = VERSION
    phase: int = Phase.PLANNED
    changes: list[Entry] = field(default_factory=list)
    stamps: list[Stamp | None] = field(default_factory=list)
    bases: list[Base] = field(default_factory=list)
    checks: list[Step] = field(default_factory=list)
    prepare: list[Step] = field(default_factory=list)
    apply: list[Step] = field(default_factory=list)
    finish: list[Step] = field(default_factory=list)
    anchors: list[AnchorMove] = field(default_factory=list)
    tpm: list[TpmFile] = field(default_factory=list)


_RECORDS = (Journal, Entry, Base, AnchorMove, TpmFile, Stamp, Spot, steps.Attributes)
_TYPES = {kind.__name__: kind for kind in (*_RECORDS, *Step.__subclasses__())}


def _encode(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return {"type": type(value).__name__, **fields}


def _decode(fields: dict[str, Any]) -> Any:
    kind = _TYPES[fields.pop("type")]
    return kind(**{k: v.encode("latin-1") if isinstance(v, str) else v for k, v in fields.items()})


def pack(journal: Journal) -> bytes:
    return json.dumps(journal, default=_encode).encode() + b"\n"


def load(staging: int, name: bytes) -> Journal:
    """Raise `ValueError` if it is damaged, or of another version."""
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=staging), "rb") as file:
        try:
            journal = json.load(file, object_hook=_decode)
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(error) from None
    if not isinstance(journal, Journal) or journal.version != VERSION:
        raise ValueError("not a journal of this version")
    Phase(journal.phase)
    return journal


def store(staging: int, journal: Journal, phase: Phase) -> None:
    """Enter a phase: the journal is replaced whole, and durably."""
    draft, flags = JOURNAL + b".draft", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    with open(os.open(draft, flags, 0o600, dir_fd=staging), "wb") as file:
        file.write(pack(dataclasses.replace(journal, phase=phase)))
        file.flush()
        os.fsync(file.fileno())
    os.rename(draft, JOURNAL, src_dir_fd=staging, dst_dir_fd=staging)
    journal.phase = phase
    os.fsync(staging)
