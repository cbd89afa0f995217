"""The host's files, and the walk that turns a path into a canonical one.

A canonical path is absolute and holds no link, no `.` and no `..`. The walk follows links itself,
one name at a time, and asks before it looks at each. Whatever is then done to a canonical path
starts at an anchor, a folder held open since set-up, and lets Linux follow no link. So whoever
changes the tree meanwhile can make a call fail, but cannot lead it anywhere else.
"""

import enum
import errno
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._abi.channel import Refusal
from .._abi.osrecords import PATH_SIZE
from .errors import Refused, error
from .handles import Handle
from .kernel import statfs
from .linux import open_beneath

ROOT = b"/"
LINKS = 40
"""The most links that one walk follows, as on Linux."""

_PROC_TYPE, _PROC_ROOT_INODE = 0x9FA0, 1
_SHARED_FOLDER = stat.S_ISVTX | stat.S_IWOTH


class Follow(enum.Enum):
    """What a walk does with a link at the end of the path."""

    ALWAYS = enum.auto()
    BEFORE_SLASH = enum.auto()
    UNLESS_SLASH = enum.auto()
    NEVER = enum.auto()

    def applies(self, slash: bool) -> bool:
        return self in (Follow.ALWAYS, Follow.BEFORE_SLASH if slash else Follow.UNLESS_SLASH)


@dataclass(slots=True)
class Place:
    """Where a walk ended."""

    path: bytes
    """Canonical as far as the walk got, and completed by the names alone from there."""
    failure: OSError | None = None
    """What stopped the walk. A last name that does not exist is no failure."""
    status: os.stat_result | None = None
    """Of what was there, if anything."""
    last: bytes = ROOT
    """The last name that was walked, which may be `.` or `..`; a slash if there was none."""
    slash: bool = False
    """The path ends in a slash."""
    handle: Handle | None = None
    """Set if the place is a handle's own file."""


class Descriptor:
    """Holds a descriptor for the length of a `with`."""

    def __init__(self, fd: int, *, borrowed: bool = False) -> None:
        self._fd, self._borrowed = fd, borrowed

    def __enter__(self) -> int:
        return self._fd

    def __exit__(self, *_: object) -> None:
        if not self._borrowed:
            os.close(self._fd)


def parent(path: bytes) -> bytes:
    return path[: path.rfind(b"/")] or ROOT


def lineage(path: bytes) -> Iterator[bytes]:
    """A canonical path, then each folder above it. An empty path has none."""
    while len(path) > 1:
        yield path
        path = parent(path)
    if path:
        yield ROOT


def identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _names(path: bytes) -> list[bytes]:
    """The names of a path, the first on top."""
    return [name for name in reversed(path.split(b"/")) if name]


def _step(here: bytes, name: bytes) -> bytes:
    if name == b".":
        return here
    if name == b"..":
        return parent(here)
    return here.rstrip(b"/") + b"/" + name


def _stopped(here: bytes, pending: list[bytes], failure: OSError) -> Place:
    while pending and len(further := _step(here, pending.pop())) <= PATH_SIZE:
        here = further
    return Place(here, failure)


class Tree:
    def __init__(self) -> None:
        self.anchors = {ROOT: os.open(ROOT, os.O_PATH)}
        self.barred: set[tuple[int, int]] = set()
        """Files that no walk enters, by whichever name it finds them."""
        self._user = os.geteuid()

    def beneath(self, path: bytes) -> tuple[int, bytes]:
        """The nearest anchor, and the way from there to a canonical path."""
        anchor = path
        while anchor not in self.anchors:
            anchor = parent(anchor)
        return self.anchors[anchor], path[len(anchor) :].lstrip(b"/") or b"."

    def open(self, path: bytes) -> int:
        """An `O_PATH` descriptor of what is at a canonical path, even if that is a link."""
        folder, rest = self.beneath(path)
        if path in self.anchors:
            return os.dup(folder)  # Opening "." would need the right to search it.
        return open_beneath(folder, rest, os.O_PATH | os.O_NOFOLLOW)

    def hold(self, place: Place) -> Descriptor:
        if place.handle:
            return Descriptor(place.handle.fd, borrowed=True)
        return Descriptor(self.open(place.path))

    def status(self, fd: int) -> os.stat_result:
        """Of a file that is held. In a transaction, this differs from what Linux says."""
        return os.fstat(fd)

    def look(self, path: bytes) -> os.stat_result:
        if path in self.anchors:
            return self.status(self.anchors[path])
        with Descriptor(self.open(path)) as fd:
            return self.status(fd)

    def is_process_folder(self, path: bytes) -> bool:
        name = path[path.rfind(b"/") + 1 :]
        if not name.isdigit() and name not in (b"self", b"thread-self"):
            return False
        with Descriptor(self.open(parent(path))) as fd:
            return statfs(fd)[0] == _PROC_TYPE and os.fstat(fd).st_ino == _PROC_ROOT_INODE

    def resolve(
        self, start: Handle | None, path: bytes, follow: Follow, may_look: Callable[[bytes], bool]
    ) -> Place:
        """Find the place that a handle and a path name together."""
        if len(path) > PATH_SIZE:
            return Place(b"", error(errno.ENAMETOOLONG))
        if path.startswith(ROOT):
            return self._walk(ROOT, path, follow, may_look)
        if start is None:
            return Place(b"", error(errno.EBADF))
        if not path:
            return Place(start.path, status=self.status(start.fd), last=b"", handle=start)
        if not start.is_folder:
            return Place(start.path, error(errno.ENOTDIR))
        if not start.removed:
            return self._walk(start.path, path, follow, may_look)
        # A folder that was removed holds only itself and the way up.
        names = [name for name in _names(path) if name != b"."]
        if not names:
            return Place(start.path, status=self.status(start.fd), last=b".", handle=start)
        if not start.path:
            return Place(b"", error(errno.ENOENT))
        if names[-1] != b"..":
            return _stopped(start.path, names, error(errno.ENOENT))
        return self._walk(parent(start.path), b"." + path.partition(b"..")[2], follow, may_look)

    def _walk(
        self, here: bytes, path: bytes, follow: Follow, may_look: Callable[[bytes], bool]
    ) -> Place:
        pending, slash = _names(path), path.endswith(b"/")
        name, links = ROOT, 0
        try:
            while pending:
                name = pending.pop()
                if len(further := _step(here, name)) > PATH_SIZE:
                    return Place(here, error(errno.ENAMETOOLONG))
                before, here = here, further
                if name in (b".", b".."):
                    self.check_search(before)
                    continue
                status = self._enter(here, may_look)
                is_link = status is not None and stat.S_ISLNK(status.st_mode)
                if not pending and not (is_link and follow.applies(slash)):
                    return Place(here, status=status, last=name, slash=slash)
                if status is None:
                    raise error(errno.ENOENT)
                if is_link:
                    links += 1
                    if links > LINKS:
                        raise error(errno.ELOOP)
                    target = self._read_link(here, status, last=not pending)
                    slash = slash or (not pending and target.endswith(b"/"))
                    here, name = ROOT if target.startswith(ROOT) else before, ROOT
                    pending += _names(target)
                elif not stat.S_ISDIR(status.st_mode):
                    raise error(errno.ENOTDIR)
            return Place(here, status=self.look(here), last=name, slash=slash)
        except OSError as failure:
            return _stopped(here, pending, failure)

    def _enter(self, path: bytes, may_look: Callable[[bytes], bool]) -> os.stat_result | None:
        if not may_look(path):
            raise Refused(Refusal.READ)
        if self.is_process_folder(path):
            raise Refused(Refusal.FORBIDDEN)
        try:
            status = self.look(path)
        except FileNotFoundError:
            return None
        if identity(status) in self.barred:
            raise Refused(Refusal.FORBIDDEN)
        return status

    def check_search(self, folder: bytes) -> None:
        with Descriptor(self.open(folder)) as fd:
            os.close(open_beneath(fd, b".", os.O_PATH))

    def _read_link(self, path: bytes, link: os.stat_result, *, last: bool) -> bytes:
        if last and link.st_uid != self._user:
            # As fs.protected_symlinks: a stranger's link in a folder like /tmp is a trap.
            folder = self.look(parent(path))
            if folder.st_mode & _SHARED_FOLDER == _SHARED_FOLDER and folder.st_uid != link.st_uid:
                raise error(errno.EACCES)
        with Descriptor(self.open(path)) as fd:
            return os.readlink(b"", dir_fd=fd)
