"""The steps of a commit. Each can tell from the disk whether it was taken, and undo itself.

`undo` may be called for a step that was never begun, was cut short, or has been undone already. It
raises `Conflict` rather than destroy what someone else has made since.
"""

import contextlib
import errno
import fcntl
import os
import stat
import struct
from dataclasses import dataclass

from .._broker.handle_calls import FLOCK
from .._broker.kernel import path_of
from .._broker.linux import Linux
from .._broker.path_calls import SET_ID
from .._broker.tree import Descriptor
from .._text import quoted
from .copying import are_equal, is_between, overwrite
from .site import SPARE_PREFIX, Conflict, Site, Spot, Stamp, reopened, sync

_LINUX = Linux()
_TIMES = struct.Struct("<4q")
# Commits under different state folders meet here. No program locks this byte on its own.
_REWRITE_LOCK = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, (1 << 63) - 2, 1, 0)


@dataclass(frozen=True)
class Attributes:
    mode: int
    uid: int
    gid: int
    accessed: int | None = None
    modified: int | None = None
    """None leaves both times alone."""


def _set_times(fd: int, accessed: int, modified: int) -> None:
    try:
        _LINUX.utimes(fd, _TIMES.pack(*divmod(accessed, 10**9), *divmod(modified, 10**9)))
    except PermissionError:  # On another's file, only the present time can be set.
        os.utime(path_of(fd))


def _shift(site: Site, spot: Spot, fd: int, old: Attributes | Stamp, new: Attributes) -> None:
    """Set each attribute that still has its old value."""
    found = os.fstat(fd)
    if (found.st_uid, found.st_gid) == (old.uid, old.gid) != (new.uid, new.gid):
        _LINUX.chown(fd, new.uid, new.gid)
    if found.st_mode == old.mode != new.mode and not stat.S_ISLNK(new.mode):
        mode = stat.S_IMODE(new.mode)
        if mode & SET_ID & ~found.st_mode and not stat.S_ISDIR(found.st_mode):
            # Anyone could have written to it while it had none.
            site.leftovers.append(f"{quoted(spot.path)} did not get its set-id bits back")
            mode &= ~SET_ID
        _LINUX.chmod(fd, mode)
    if new.accessed is not None and new.modified is not None:
        _set_times(fd, new.accessed, new.modified)


@dataclass(frozen=True)
class Step:
    spot: Spot

    def do(self, site: Site) -> None:
        """Take the step."""

    def undo(self, site: Site) -> None:
        """A step that changes none of the host's files has nothing to undo."""


@dataclass(frozen=True)
class Expect(Step):
    """Check that a name is as the program first found it."""

    subject: int | None

    def do(self, site: Site) -> None:
        found = site.look(self.spot)
        expected = None if self.subject is None else site.stamps[self.subject]
        if (found and Stamp.of(found)) != expected:
            raise Conflict(self.spot.path)


@dataclass(frozen=True)
class SetAttributes(Step):
    subject: int
    old: Attributes
    new: Attributes

    def do(self, site: Site) -> None:
        with site.hold(self.spot, self.subject) as fd:
            _shift(site, self.spot, fd, self.old, self.new)
            sync(fd)

    def undo(self, site: Site) -> None:
        found = site.find(self.spot)
        if found and site.is_same(self.subject, found):
            old = self.old
            if found.st_mtime_ns != self.new.modified:
                old = Attributes(old.mode, old.uid, old.gid)
            with site.hold(self.spot, self.subject, untouched=False) as fd:
                _shift(site, self.spot, fd, self.new, old)
                sync(fd)


@dataclass(frozen=True)
class Make(Step):
    """Make a new file, folder, link or FIFO, under a spare name."""

    subject: int
    staged: bytes
    attributes: Attributes

    def do(self, site: Site) -> None:
        name, mode = self.spot.name, self.attributes.mode
        with site.changing(self.spot) as folder:
            flags = os.O_PATH | os.O_NOFOLLOW
            if stat.S_ISREG(mode):
                flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            elif stat.S_ISDIR(mode):
                os.mkdir(name, 0o700, dir_fd=folder)
            elif stat.S_ISLNK(mode):
                os.symlink(os.readlink(self.staged, dir_fd=site.staging), name, dir_fd=folder)
            else:
                os.mkfifo(name, 0o600, dir_fd=folder)
            fd = os.open(name, flags, 0o600, dir_fd=folder)
        with Descriptor(fd):
            made = os.fstat(fd)
            was_swapped = stat.S_IFMT(made.st_mode) != stat.S_IFMT(mode)
            if was_swapped or (made.st_nlink > 1 and not stat.S_ISDIR(mode)):
                raise Conflict(self.spot.path)
            if stat.S_ISREG(mode):
                with site.staged(self.staged) as source:
                    overwrite(fd, source)
            _shift(site, self.spot, fd, Stamp.of(made), self.attributes)
            if stat.S_ISREG(mode):
                os.fsync(fd)
            site.stamps[self.subject] = Stamp.of(os.fstat(fd))

    def undo(self, site: Site) -> None:
        site.remove(self.spot)


@dataclass(frozen=True)
class Link(Step):
    """Give a file one more name, a spare one."""

    subject: int
    source: Spot

    def do(self, site: Site) -> None:
        with site.hold(self.source, self.subject) as fd, site.changing(self.spot) as folder:
            _LINUX.link(fd, folder, self.spot.name)

    def undo(self, site: Site) -> None:
        site.remove(self.spot)


@dataclass(frozen=True)
class Save(Step):
    """Copy a file's old contents to the staging area, for `Rewrite`."""

    subject: int
    staged: bytes

    def do(self, site: Site) -> None:
        with (
            site.hold(self.spot, self.subject) as held,
            reopened(held, os.O_RDONLY) as source,
            site.staged(self.staged + b".saved", os.O_RDWR | os.O_CREAT) as old,
            site.staged(self.staged) as new,
        ):
            overwrite(old, source)
            os.fsync(old)
            os.fsync(new)
            # `hold` would take a change during the copy for this step's own.
            if Stamp.of(os.fstat(held)) != site.stamps[self.subject]:
                raise Conflict(self.spot.path)


@dataclass(frozen=True)
class Rewrite(Step):
    """Change a file in place, so that it keeps its inode, its other names and all else about it.

    The name of the saved copy says how far this got: `saved`, `begun` or `done`.
    """

    subject: int
    staged: bytes
    old: Attributes

    def _mark(self, site: Site, was: bytes, now: bytes) -> None:
        names = (b"%s.%s" % (self.staged, state) for state in (was, now))
        os.rename(*names, src_dir_fd=site.staging, dst_dir_fd=site.staging)
        os.fsync(site.staging)

    def copy_in_use(self, staging: int) -> bytes | None:
        """The name of the old contents, unless the file itself has them."""
        names = (self.staged + b".begun", self.staged + b".done")
        return next((name for name in names if os.access(name, os.F_OK, dir_fd=staging)), None)

    def _lock(self, fd: int) -> None:
        try:
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _REWRITE_LOCK)
        except OSError as failure:
            if failure.errno in (errno.EAGAIN, errno.EACCES):
                raise Conflict(self.spot.path) from None
        if os.fstat(fd).st_mode & SET_ID:
            raise Conflict(self.spot.path)

    def do(self, site: Site) -> None:
        with (
            site.hold(self.spot, self.subject) as held,
            reopened(held, os.O_RDWR) as fd,
            site.staged(self.staged) as new,
        ):
            self._lock(fd)
            self._mark(site, b"saved", b"begun")
            if Stamp.of(os.fstat(fd)) != site.stamps[self.subject]:
                self._mark(site, b"begun", b"saved")
                raise Conflict(self.spot.path)
            overwrite(fd, new)
            os.fsync(fd)
            self._mark(site, b"begun", b"done")

    def undo(self, site: Site) -> None:
        if not (copy := self.copy_in_use(site.staging)):
            return
        is_done = copy.endswith(b"done")
        with (
            site.hold(self.spot, self.subject, untouched=False) as held,
            reopened(held, os.O_RDWR) as fd,
            site.staged(self.staged) as new,
            site.staged(copy) as old,
        ):
            self._lock(fd)
            if not (are_equal(fd, new) if is_done else is_between(fd, old, new)):
                raise Conflict(self.spot.path)
            if is_done:
                self._mark(site, b"done", b"begun")
            overwrite(fd, old)
            _set_times(fd, self.old.accessed or 0, self.old.modified or 0)
            os.fsync(fd)
            self._mark(site, b"begun", b"saved")


def _names_in(fd: int) -> list[bytes]:
    with contextlib.suppress(PermissionError):  # Then `rmdir` is the only check.
        return os.listdir(path_of(fd))
    return []


@dataclass(frozen=True)
class Park(Step):
    """Move a name that is to go aside, to a spare one in the same folder."""

    subject: int
    spare: Spot
    must_be_empty: bool

    def do(self, site: Site) -> None:
        with site.hold(self.spot, self.subject) as fd:
            site.move(self.spot, self.spare)
            # Looked at again, where no one else will look for it.
            if not site.is_unwritten(self.subject, site.look(self.spare)):
                raise Conflict(self.spot.path)
            ours = self.spare.name[: self.spare.name.rindex(b"-")]
            for name in _names_in(fd) if self.must_be_empty else ():
                if not name.startswith(ours):
                    raise Conflict(os.path.join(self.spot.path, name))

    def undo(self, site: Site) -> None:
        if site.find(self.spare):
            site.move(self.spare, self.spot)


@dataclass(frozen=True)
class Place(Step):
    """Move a spare name to its place."""

    subject: int
    spare: Spot
    is_new: bool

    def do(self, site: Site) -> None:
        with site.hold(self.spare, self.subject):
            site.move(self.spare, self.spot)

    def undo(self, site: Site) -> None:
        found = site.find(self.spot)
        if not found or not site.is_same(self.subject, found) or site.find(self.spare):
            return
        if self.is_new and stat.S_ISDIR(found.st_mode):
            with site.hold(self.spot, self.subject, untouched=False) as fd:
                if _names_in(fd):
                    raise Conflict(self.spot.path)
        elif self.is_new and not site.is_unwritten(self.subject, found):
            raise Conflict(self.spot.path)
        site.move(self.spot, self.spare)


@dataclass(frozen=True)
class Discard(Step):
    """Once the commit stands: remove a name that was parked and not placed again."""

    def do(self, site: Site) -> None:
        assert self.spot.name.startswith(SPARE_PREFIX)
        site.remove(self.spot)


@dataclass(frozen=True)
class Settle(Step):
    """Once the commit stands: give a folder attributes that could have been in the way."""

    old: Attributes
    new: Attributes

    def do(self, site: Site) -> None:
        try:
            site.look(self.spot)
        except PermissionError:  # An earlier attempt got as far as closing a folder above.
            return
        with site.changing(self.spot) as fd:
            _shift(site, self.spot, fd, self.old, self.new)
