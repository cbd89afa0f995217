"""Where a commit works: the host's files, each known by where it is and by what it was.

No path is trusted. It is walked without following a link, and must end at the very folder that the
program saw. Whoever changes the tree meanwhile causes a conflict, and cannot lead a step elsewhere.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from .._broker.kernel import RENAME_NOREPLACE, path_of, system_call
from .._broker.tree import ROOT, Descriptor
from .._text import quoted

SPARE_PREFIX = b".minibox-"
"""Starts the names under which files wait, beside their places, while a commit is under way."""

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_UNSYNCED_LIMIT = 64


class Conflict(Exception):
    """Someone else has changed what is at a path."""

    def __init__(self, path: bytes) -> None:
        super().__init__(f"{quoted(path)} was changed by someone else")


@dataclass(frozen=True)
class Stamp:
    """What tells a file from another, and from itself after a change.

    A device's number may not outlast a restart, so it is left out. So are a folder's size and
    times: others may add to it.
    """

    inode: int
    mode: int
    uid: int
    gid: int
    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        head = status.st_ino, status.st_mode, status.st_uid, status.st_gid
        if stat.S_ISDIR(status.st_mode):
            return cls(*head)
        return cls(*head, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class Spot:
    """A name in a folder, as things stand at one step. With no name it is the folder itself."""

    folder: bytes
    holder: int
    """The folder's index among the stamps."""
    name: bytes = b""

    @property
    def path(self) -> bytes:
        return os.path.join(self.folder, self.name) if self.name else self.folder


def open_folder(path: bytes) -> int:
    """One name at a time, since spare names can make a path longer than Linux takes."""
    fd = os.open(ROOT, os.O_PATH)
    for name in filter(None, path.split(b"/")):
        with Descriptor(fd):
            fd = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
    return fd


def reopened(fd: int, flags: int) -> Descriptor:
    return Descriptor(os.open(path_of(fd), flags))


def sync(fd: int) -> None:
    """Of what may be only a path. What cannot be read or synced is left to Linux."""
    if stat.S_IFMT(os.fstat(fd).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        return
    try:
        with reopened(fd, os.O_RDONLY) as readable:
            os.fsync(readable)
    except OSError as failure:
        if failure.errno not in (errno.EACCES, errno.EINVAL):
            raise


@dataclass
class Site:
    staging: int
    stamps: list[Stamp | None]
    """Of each file that a step names, kept up with the steps. None until it is made."""
    leftovers: list[str] = field(default_factory=list)
    """What could not be put right, for the user."""
    _unsynced: dict[int, int] = field(default_factory=dict)

    def is_same(self, subject: int, status: os.stat_result | None) -> bool:
        known = self.stamps[subject]
        if known is None or status is None:
            return False
        return known.inode == status.st_ino and not stat.S_IFMT(known.mode ^ status.st_mode)

    def is_unwritten(self, subject: int, status: os.stat_result | None) -> bool:
        """As it was, but for the time of change, which moving it sets."""
        known = self.stamps[subject]
        if known is None or status is None:
            return False
        found = Stamp.of(status)
        return (found.inode, found.size, found.modified) == (
            known.inode,
            known.size,
            known.modified,
        )

    @contextlib.contextmanager
    def folder(self, spot: Spot) -> Iterator[int]:
        try:
            fd = open_folder(spot.folder)
        except OSError as failure:
            raise Conflict(spot.folder) if failure.errno in _GONE else failure from None
        with Descriptor(fd):
            if not self.is_same(spot.holder, os.fstat(fd)):
                raise Conflict(spot.folder)
            yield fd

    @contextlib.contextmanager
    def changing(self, spot: Spot) -> Iterator[int]:
        """Hold a folder that is about to change, until it is synced."""
        with self.folder(spot) as fd:
            yield fd
            if spot.holder not in self._unsynced:
                if len(self._unsynced) == _UNSYNCED_LIMIT:
                    self.sync()
                self._unsynced[spot.holder] = os.dup(fd)

    def sync(self) -> None:
        while self._unsynced:
            with Descriptor(self._unsynced.popitem()[1]) as fd:
                sync(fd)

    def look(self, spot: Spot) -> os.stat_result | None:
        with self.folder(spot) as fd, contextlib.suppress(FileNotFoundError):
            return os.lstat(spot.name, dir_fd=fd) if spot.name else os.fstat(fd)
        return None

    def find(self, spot: Spot) -> os.stat_result | None:
        """As `look`, for undoing: a step that was never taken may name a folder that never was."""
        try:
            return self.look(spot)
        except Conflict:
            return None

    @contextlib.contextmanager
    def hold(self, spot: Spot, subject: int, *, untouched: bool = True) -> Iterator[int]:
        """Hold a file for a step, and then take the step's own changes into its stamp."""
        with self.folder(spot) as folder:
            try:
                flags = os.O_PATH | os.O_NOFOLLOW
                fd = os.open(spot.name, flags, dir_fd=folder) if spot.name else os.dup(folder)
            except FileNotFoundError:
                raise Conflict(spot.path) from None
        with Descriptor(fd):
            status = os.fstat(fd)
            if not self.is_same(subject, status):
                raise Conflict(spot.path)
            if untouched and Stamp.of(status) != self.stamps[subject]:
                raise Conflict(spot.path)
            yield fd
            self.stamps[subject] = Stamp.of(os.fstat(fd))

    def move(self, source: Spot, target: Spot) -> None:
        """Nothing is ever replaced."""
        with self.changing(source) as old, self.changing(target) as new:
            try:
                system_call("renameat2", old, source.name, new, target.name, RENAME_NOREPLACE)
            except FileExistsError:
                raise Conflict(target.path) from None
            except OSError as failure:
                if failure.errno != errno.EINVAL:
                    raise
                # NFS lacks the flag.
                if self.look(target):
                    raise Conflict(target.path) from None
                os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)

    def remove(self, spot: Spot) -> None:
        if status := self.find(spot):
            with self.changing(spot) as fd:
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(spot.name, dir_fd=fd)

    def staged(self, name: bytes, flags: int = os.O_RDONLY) -> Descriptor:
        return Descriptor(os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=self.staging))
