"""Anchors under a state folder: the file that `model`, `kvm` and `qemu` share, and a guest's."""

import contextlib
import fcntl
import hashlib
import os
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ._abi.anchors import (
    ANCHOR_COPY_MAGIC,
    ANCHOR_FILE_MAGIC,
    ANCHOR_LOCK_BASE,
    ANCHOR_VERSION,
    ANCHORS,
    Anchor,
    AnchorBlock,
    AnchorCopyHeader,
    AnchorEntry,
    AnchorName,
)
from ._abi.hypercalls import Status
from ._backends.tables import TABLE_NAME, open_table
from ._errors import BROKEN_CONTRACT, MiniBoxError
from ._text import shown
from .model._state import AnchorStore, Refused, refuse_if

_TABLE_LOCK = 0
_FLOCK = struct.Struct("<hh4xqqi4x")
_ENTRY_AT = AnchorBlock.OFFSETS["entry"]
_FREE = AnchorEntry()


def _block(number: int, count: int = 0, entry: AnchorEntry = _FREE) -> bytes:
    block = AnchorBlock(ANCHOR_FILE_MAGIC, ANCHOR_VERSION, number, count, entry)
    covered = block.pack()[: AnchorBlock.OFFSETS["checksum"]]
    return replace(block, checksum=hashlib.sha256(covered).digest()).pack()


EMPTY_TABLE = _block(0)
EMPTY_COPY = AnchorCopyHeader(ANCHOR_COPY_MAGIC, ANCHOR_VERSION).pack()


@contextlib.contextmanager
def _failing_as(status: Status) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(status) from error


def _checked(blocks: list[bytes], number: int) -> AnchorBlock:
    block = AnchorBlock.unpack(blocks[number])
    refuse_if(blocks[number] != _block(number, block.count, block.entry), Status.BAD_TABLE)
    return block


def _number_of(blocks: list[bytes], name: AnchorName) -> int:
    """Return the number after the last block if none has the name."""
    packed, numbers = name.pack(), range(1, len(blocks))
    return next((n for n in numbers if blocks[n].startswith(packed, _ENTRY_AT)), len(blocks))


class AnchorFile(AnchorStore):
    """The model's store in a file. Leases are locks of the open file, so it must not be shared."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def lock(self, name: AnchorName) -> None:
        with _failing_as(Status.READ_FAILED):
            try:
                self._lock_name(name, fcntl.F_WRLCK)
            except (BlockingIOError, PermissionError):
                raise Refused(Status.LEASED) from None
            try:
                # The last holder may have been killed between its write and its sync.
                os.fdatasync(self._descriptor)
            except OSError:
                self.unlock(name)
                raise

    def unlock(self, name: AnchorName) -> None:
        with contextlib.suppress(OSError):
            self._lock_name(name, fcntl.F_UNLCK)

    def read(self, name: AnchorName) -> Anchor:
        with self._found(name) as (blocks, number):
            return _checked(blocks, number).entry.anchor if number < len(blocks) else Anchor()

    def write(self, name: AnchorName, anchor: Anchor) -> None:
        entry = _FREE if anchor == Anchor() else AnchorEntry(name, anchor)
        with self._found(name) as (blocks, number), _failing_as(Status.WRITE_FAILED):
            if number == len(blocks):
                if entry == _FREE:
                    return
                number = _number_of(blocks, _FREE.name)
            refuse_if(number > ANCHORS, Status.TABLE_FULL)
            self._store(number, _block(number, entry=entry))
            if number == len(blocks):
                self._store(0, _block(0, count=number))

    def stored(self) -> bytes:
        """The whole file, at a moment when nobody is writing it."""
        self._set_lock(fcntl.F_OFD_SETLKW, fcntl.F_WRLCK, _TABLE_LOCK)
        try:
            return os.pread(self._descriptor, (1 + ANCHORS) * AnchorBlock.SIZE, 0)
        finally:
            self._set_lock(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _TABLE_LOCK)

    def _set_lock(self, command: int, kind: int, offset: int) -> None:
        fcntl.fcntl(self._descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0))

    def _lock_name(self, name: AnchorName, kind: int) -> None:
        offset = int.from_bytes(hashlib.sha256(name.pack()).digest()[:7], "little")
        self._set_lock(fcntl.F_OFD_SETLK, kind, ANCHOR_LOCK_BASE + offset)

    @contextlib.contextmanager
    def _found(self, name: AnchorName) -> Iterator[tuple[list[bytes], int]]:
        """Hold the table's lock. Yield the header and the blocks that it counts, and the name's."""
        size = AnchorBlock.SIZE
        with _failing_as(Status.READ_FAILED):
            self._set_lock(fcntl.F_OFD_SETLKW, fcntl.F_WRLCK, _TABLE_LOCK)
            try:
                stored = os.pread(self._descriptor, (1 + ANCHORS) * size, 0)
                blocks = [stored[at : at + size] for at in range(0, len(stored) - size + 1, size)]
                refuse_if(not blocks or _checked(blocks, 0).count >= len(blocks), Status.BAD_TABLE)
                del blocks[_checked(blocks, 0).count + 1 :]
                number = _number_of(blocks, name)
                # A name that is not found could be in any damaged block.
                for each in [number] if number < len(blocks) else range(len(blocks)):
                    _checked(blocks, each)
                yield blocks, number
            finally:
                self._set_lock(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _TABLE_LOCK)

    def _store(self, number: int, block: bytes) -> None:
        written = os.pwrite(self._descriptor, block, number * len(block))
        refuse_if(written != len(block), Status.WRITE_FAILED)
        os.fdatasync(self._descriptor)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    where = shown(str(path))
    try:
        yield
    except OSError as error:
        raise MiniBoxError(f"{where}: {error.strerror}") from None
    except Refused as refusal:
        if refusal.status is Status.BAD_TABLE:
            message = f"{where} is damaged or from a newer MiniBox"
            raise MiniBoxError(message, BROKEN_CONTRACT) from None
        causes = {
            Status.LEASED: "the folder is in use by another run",
            Status.TABLE_FULL: f"{where} is full: it holds at most {ANCHORS} anchors",
        }
        reason = getattr(refusal.__cause__, "strerror", "the write was cut short")
        raise MiniBoxError(causes.get(refusal.status, f"{where}: {reason}")) from None


def snapshot(state: Path) -> bytes:
    with open(open_table(state / TABLE_NAME), "rb") as file:
        return AnchorFile(file.fileno()).stored()


def changes_between(old: bytes, new: bytes) -> list[tuple[AnchorName, Anchor, Anchor]]:
    """Compare two snapshots, of which a monitor has made the second from the first."""
    size, before, after = AnchorBlock.SIZE, {}, {}
    counts = [AnchorBlock.unpack(each.ljust(size, b"\0")).count for each in (old, new)]
    for number in range(1, min(counts[1] + 1, len(new) // size)):
        was = old[number * size : (number + 1) * size] if number <= counts[0] else b""
        if was != (now := new[number * size : (number + 1) * size]):
            gone, come = (AnchorBlock.unpack(each.ljust(size, b"\0")).entry for each in (was, now))
            before[gone.name], after[come.name] = gone.anchor, come.anchor
    names = [name for name in before | after if name != _FREE.name]
    return [(name, before.get(name, Anchor()), after.get(name, Anchor())) for name in names]


class Lease:
    """One anchor of the shared table, held until `close`. Every failure is a `MiniBoxError`.

    Whoever can open the state folder has the root secret too, so no guard is asked for.
    """

    def __init__(self, state: Path, name: AnchorName) -> None:
        self._path, self._name = state / TABLE_NAME, name
        with _explained(self._path), contextlib.ExitStack() as stack:
            descriptor = open_table(self._path)
            stack.callback(os.close, descriptor)
            self._file = AnchorFile(descriptor)
            self._file.lock(name)
            stack.callback(self._file.unlock, name)
            self._resources = stack.pop_all()

    def read(self) -> Anchor:
        with _explained(self._path):
            return self._file.read(self._name)

    def replace(self, anchor: Anchor) -> None:
        """It is durable on return. `Anchor()` removes it."""
        with _explained(self._path):
            self._file.write(self._name, anchor)

    def close(self) -> None:
        self._resources.close()
