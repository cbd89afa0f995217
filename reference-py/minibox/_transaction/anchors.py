"""Anchors in a transaction: the monitor works on a copy of its state, which the commit takes over.

So nothing in the box, and no guest OS, can tell a transaction from a plain run or ask for one. Only
the host, which is trusted with the state folder in any case, can make an anchor go back.
"""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .._abi.anchors import Anchor, AnchorName
from .._anchors import Lease, changes_between, snapshot
from .._backends.tables import TABLE_NAME
from .._broker.tree import Descriptor
from .._errors import MiniBoxError
from .._guest import software_tpm
from .._text import shown
from .journal import AnchorMove, Journal, TpmFile
from .site import Conflict

PLATFORM = "platform"
"""In the staging area: the state folder that the monitor is given."""


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest() if path.exists() else b""


def _sync(path: Path) -> None:
    with Descriptor(os.open(path, os.O_RDONLY)) as fd:
        os.fsync(fd)


class Anchors:
    """Holds its leases, and the TPM's lock, until `close`."""

    def __init__(self, state: Path, staging: Path) -> None:
        self._state, self.copy = state, staging / PLATFORM
        self._held = contextlib.ExitStack()
        self._leases: dict[bytes, Lease] = {}
        self._table = b""
        self._has_tpm = False

    def begin(self, identity: bytes, folders: Iterable[bytes], *, with_tpm: bool) -> None:
        self.copy.mkdir(0o700)
        for folder in folders:
            try:
                self._lease(AnchorName(identity, hashlib.sha256(folder).digest()).pack())
            except MiniBoxError as error:
                raise MiniBoxError(f"{shown(folder)}: {error}", error.status) from None
        self._table = snapshot(self._state)
        (self.copy / TABLE_NAME).write_bytes(self._table)
        if with_tpm:
            shutil.copytree(self._lock_tpm(), self.copy / software_tpm.FOLDER)

    def plan(self, journal: Journal) -> None:
        """Add what the monitor has changed, once it has stopped."""
        changes = changes_between(self._table, (self.copy / TABLE_NAME).read_bytes())
        journal.anchors = [AnchorMove(*(each.pack() for each in change)) for change in changes]
        for move in journal.anchors:
            if self._lease(move.name).read().pack() != move.old:
                raise Conflict(bytes(self._state / TABLE_NAME))
        journal.tpm = []
        if self._has_tpm:
            ours = self.copy / software_tpm.FOLDER
            for path in sorted(ours.iterdir()):
                if (old := _digest(self._lock_tpm() / path.name)) != _digest(path):
                    journal.tpm.append(TpmFile(os.fsencode(path.name), old))
                    _sync(path)
            _sync(ours)
            _sync(self.copy)

    def finish(self, journal: Journal) -> None:
        """Move the anchors, once the commit stands. Doing so again does nothing."""
        for move in journal.anchors:
            lease = self._lease(move.name)
            # If it is neither old nor new, a run has gone on from the new one.
            if lease.read().pack() == move.old:
                lease.replace(Anchor.unpack(move.new))
        for file in journal.tpm:
            name = os.fsdecode(file.name)
            source, target = self.copy / software_tpm.FOLDER / name, self._lock_tpm() / name
            if source.exists():
                if _digest(target) != file.old:
                    raise Conflict(bytes(target))
                source.rename(target)
            _sync(target.parent)

    def close(self) -> None:
        self._held.close()

    def _lease(self, name: bytes) -> Lease:
        if name not in self._leases:
            lease = Lease(self._state, AnchorName.unpack(name))
            self._leases[name] = self._held.enter_context(contextlib.closing(lease))
        return self._leases[name]

    def _lock_tpm(self) -> Path:
        if not self._has_tpm:
            self._held.enter_context(software_tpm.locked(self._state))
            self._has_tpm = True
        return self._state / software_tpm.FOLDER
