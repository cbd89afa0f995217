"""Linux as a program in a transaction meets it. The broker applies the grants above it, as ever.

Nothing here changes a file of the host's. Standard streams, sockets, FIFOs and character devices
hold no bytes to stage, so calls on them go through.
"""

import contextlib
import errno
import fcntl
import os
import stat
import struct
import time
from collections.abc import Iterator

from .._abi.osrecords import StatFs
from .._broker.errors import error
from .._broker.handle_calls import FLOCK
from .._broker.kernel import signed
from .._broker.linux import Linux
from .._broker.path_calls import O_CREATING, O_UNNAMED
from .._broker.session import Session
from .._broker.tree import Descriptor, identity
from . import journal
from .contents import Contents
from .copying import size_of
from .names import Names
from .nodes import Node, Nodes, Times
from .planner import plan
from .rights import Caller
from .touches import READ, WRITE, Recorder
from .view import StagedTree

_TIMES = struct.Struct("<4q")
_NOW, _OMIT = (1 << 30) - 1, (1 << 30) - 2
_ACCESS = {os.O_RDONLY: os.R_OK, os.O_WRONLY: os.W_OK}
_ONCE = O_CREATING | os.O_EXCL | os.O_TRUNC
"""The flags of `open` that the overlay acts on itself."""


class Overlay(Linux):
    """Making one puts it under a session, and lets the session confine itself with its staging."""

    def __init__(self, session: Session, staging: bytes) -> None:
        grants = session.grants
        self._staging = os.open(staging, os.O_RDONLY | os.O_DIRECTORY)
        # A backend that failed to start may have left one.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(journal.PLAN, dir_fd=self._staging)
        self._tag = os.path.basename(staging)
        self._sockets = grants.listened
        self._nodes = Nodes(grants.tree, self._staging, grants.is_writable)
        self._caller = Caller(self._nodes)
        self._touches = Recorder(self._nodes)
        self._contents = Contents(self._nodes, self._touches)
        self._names = Names(self._nodes, self._caller, self._touches, self._contents.release)
        self._tree = StagedTree(self._nodes, self._caller)

        session.linux, grants.staging = self, self._staging
        session.tree = grants.tree = self._tree
        if grants.start.path:
            # The one handle that was opened before there was an overlay.
            with contextlib.suppress(OSError):
                self._tree.look(grants.start.path)

    def conclude(self) -> None:
        """Leave the launcher the steps that would commit all this."""
        packed = journal.pack(plan(self._nodes, self._caller, self._tag))
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with Descriptor(os.open(journal.PLAN, flags, 0o600, dir_fd=self._staging)) as fd:
            while packed:
                packed = packed[os.write(fd, packed) :]

    def open(self, folder: int, path: bytes, flags: int, mode: int) -> int:
        if flags & os.O_CREAT:
            holder, name = self._tree.holder(path)
            if name and not self._nodes.child(holder, name):
                node = self._names.create(holder, name, stat.S_IFREG | mode, self._make_file)
                return self._open_stand_in(node, flags)
            if flags & os.O_EXCL:
                raise error(errno.EEXIST)
        with Descriptor(self._tree.open(path)) as fd:
            return self.reopen(fd, flags, mode)

    def reopen(self, fd: int, flags: int, mode: int) -> int:
        changes = flags & (os.O_ACCMODE | os.O_TRUNC)
        node = self._nodes.known(fd) if changes else self._nodes.of(fd)
        if node is None:
            return super().reopen(fd, flags & ~os.O_CREAT, 0)
        if flags & O_UNNAMED:
            return self._open_unnamed(node, flags, mode)
        if flags & os.O_PATH:
            is_link = stat.S_ISLNK(node.first.st_mode)
            return self._keep(node, os.dup(fd) if is_link else super().reopen(fd, flags, 0), flags)

        self._check_open(node, flags)
        before = os.fstat(fd)
        try:
            opened = self._keep(node, super().reopen(fd, flags & ~_ONCE, 0), flags)
        except PermissionError:
            if not (node.is_file and node.rights):
                raise
            # The program has given itself a right that the host's file does not have yet.
            self._contents.stage(node, fd)
            opened = self._open_stand_in(node, flags)
        with self._closing_on_failure(opened):
            if changes and node.origin:
                self._nodes.note_opening(node, before, opened)
            if flags & os.O_ACCMODE != os.O_WRONLY:
                self._touches.note(READ, node)
            if flags & os.O_TRUNC and node.is_file:
                self._resize(node, fd, 0)
        return opened

    def close(self, fd: int) -> None:
        try:
            super().close(fd)
        finally:
            self._contents.remove(fd)

    def read(self, fd: int, size: int, offset: int | None) -> bytes:
        return super().read(self._contents.data(fd), size, offset)

    def write(self, fd: int, data: bytes, offset: int | None) -> int:
        opened = self._contents.for_change(fd) if data else None
        count = super().write(self._contents.data(fd), data, offset)
        if opened:
            self._nodes.touch(opened.node, modified=True)
        return count

    def ftruncate(self, fd: int, size: int) -> None:
        opened = self._contents.for_change(fd, size)
        super().ftruncate(self._contents.data(fd), size)
        if opened:
            self._nodes.touch(opened.node, modified=True)

    def allocate(self, fd: int, flags: int, offset: int, size: int) -> None:
        opened = self._contents.for_change(fd)
        super().allocate(self._contents.data(fd), flags, offset, size)
        if opened:
            self._nodes.touch(opened.node, modified=True)

    def truncate(self, fd: int, size: int) -> None:
        node = self._nodes.known(fd)
        if not node.is_file:
            raise error(errno.EISDIR if node.is_folder else errno.EINVAL)
        self._caller.require(node, os.W_OK)
        self._resize(node, fd, size)

    def seek(self, fd: int, offset: int, whence: int) -> int:
        if (opened := self._contents.get(fd)) and opened.listing:
            return opened.listing.seek(offset, whence)
        return super().seek(self._contents.data(fd), offset, whence)

    def getdents(self, fd: int, size: int) -> bytes:
        if (opened := self._contents.get(fd)) and opened.listing:
            return opened.listing.read(size)
        return super().getdents(fd, size)

    def sync(self, fd: int, data_only: bool) -> None:
        """Nothing is durable before the commit, and all is after it."""
        opened = self._contents.get(fd)
        if not opened or not (opened.holds_bytes or opened.listing):
            super().sync(fd, data_only)

    def lock(self, fd: int, command: int, lock: bytes) -> bytes:
        kind, whence, start, *rest = FLOCK.unpack(lock)
        data = self._contents.data(fd)
        if data == fd or whence == os.SEEK_SET:
            return super().lock(fd, command, lock)
        start += size_of(data) if whence == os.SEEK_END else os.lseek(data, 0, os.SEEK_CUR)
        if start != signed(start):
            raise error(errno.EOVERFLOW)
        found = super().lock(fd, command, FLOCK.pack(kind, os.SEEK_SET, start, *rest))
        is_free = FLOCK.unpack(found)[0] == fcntl.F_UNLCK
        return found[:2] + lock[2:] if is_free else found

    def set_append(self, fd: int, append: bool) -> None:
        for each in {fd, self._contents.data(fd)}:
            super().set_append(each, append)

    def query(self, fd: int, request: int, size: int) -> bytes:
        return super().query(self._contents.data(fd), request, size)

    def stat(self, fd: int) -> os.stat_result:
        return self._nodes.status(fd)

    def statfs(self, fd: int) -> StatFs:
        node = self._nodes.of(fd)
        if not node or not node.volume:
            return super().statfs(fd)
        with self._nodes.hold(node.volume) as volume:
            return super().statfs(volume)

    def access(self, fd: int, mode: int, flags: int) -> None:
        if (node := self._nodes.of(fd)) and node.rights:
            self._caller.require(node, mode)
        else:
            super().access(fd, mode, flags)

    def mkdir(self, folder: int, name: bytes, mode: int) -> None:
        def make(stand_in: bytes) -> None:
            os.mkdir(stand_in, 0o700, dir_fd=self._staging)

        self._names.create(self._nodes.known(folder), name, stat.S_IFDIR | mode, make)

    def mkfifo(self, folder: int, name: bytes, mode: int) -> None:
        def make(stand_in: bytes) -> None:
            os.mkfifo(stand_in, 0o600, dir_fd=self._staging)

        self._names.create(self._nodes.known(folder), name, stat.S_IFIFO | mode, make)

    def symlink(self, target: bytes, folder: int, name: bytes) -> None:
        def make(stand_in: bytes) -> None:
            os.symlink(target, stand_in, dir_fd=self._staging)

        self._names.create(self._nodes.known(folder), name, stat.S_IFLNK | 0o777, make)

    def link(self, fd: int, folder: int, name: bytes) -> None:
        self._names.link(self._nodes.known(fd), self._nodes.known(folder), name)

    def unlink(self, folder: int, name: bytes) -> None:
        holder = self._nodes.known(folder)
        if self._is_own_socket(self._nodes.child(holder, name.rstrip(b"/"))):
            super().unlink(folder, name)
            holder.first_seen.pop(name, None)
        else:
            self._names.unlink(holder, name)

    def rmdir(self, folder: int, name: bytes) -> None:
        self._names.rmdir(self._nodes.known(folder), name)

    def rename(
        self, folder: int, name: bytes, new_folder: int, new_name: bytes, flags: int
    ) -> None:
        old, new = self._nodes.known(folder), self._nodes.known(new_folder)
        self._names.rename(old, name, new, new_name, flags)

    def chmod(self, fd: int, mode: int) -> None:
        if self._is_socket_in_use(fd):
            super().chmod(fd, mode)
            return
        node = self._nodes.known(fd)
        rights = self._caller.after_chmod(node, mode)
        self._alter(node)
        node.rights = rights

    def chown(self, fd: int, uid: int, gid: int) -> None:
        if self._is_socket_in_use(fd):
            super().chown(fd, uid, gid)
            return
        node = self._nodes.known(fd)
        rights = self._caller.after_chown(node, uid, gid)
        self._alter(node)
        if rights != self._caller.rights(node):
            node.rights = rights

    def utimes(self, fd: int, times: bytes) -> None:
        node, fields = self._nodes.known(fd), _TIMES.unpack(times)
        asked = [fields[:2], fields[2:]]
        marks = {nanoseconds for _, nanoseconds in asked}
        if marks == {_OMIT}:
            return
        if any(not 0 <= mark < 10**9 for mark in marks - {_NOW, _OMIT}):
            raise error(errno.EINVAL)
        if marks == {_NOW} and not self._caller.owns(node):
            self._caller.require(node, os.W_OK)
        else:
            self._caller.require_owner(node)
        self._alter(node)
        assert node.times
        now = time.time_ns()
        accessed, modified = (
            {_NOW: now, _OMIT: old}.get(mark, seconds * 10**9 + mark)
            for old, (seconds, mark) in zip(node.times, asked, strict=False)
        )
        node.times, node.is_timed = Times(accessed, modified, now), True

    def _alter(self, node: Node) -> None:
        self._touches.note(WRITE, node)
        self._nodes.touch(node)

    def _is_own_socket(self, node: Node | None) -> bool:
        """A server's socket belongs to the network, which knows of no transaction."""
        if node is None or not stat.S_ISSOCK(node.first.st_mode):
            return False
        return node.origin in self._sockets and node.paths() == [node.origin]

    def _is_socket_in_use(self, fd: int) -> bool:
        """`bind` sets the mode of a socket that has no name yet."""
        node = self._nodes.of(fd)
        return self._is_own_socket(node) if node else stat.S_ISSOCK(os.fstat(fd).st_mode)

    def _check_open(self, node: Node, flags: int) -> None:
        access = _ACCESS.get(flags & os.O_ACCMODE, os.R_OK | os.W_OK)
        access |= os.W_OK if flags & os.O_TRUNC else 0
        if stat.S_ISLNK(node.first.st_mode):
            raise error(errno.ELOOP)
        if stat.S_ISBLK(node.first.st_mode) and access & os.W_OK:
            raise error(errno.EROFS)
        if node.rights or flags & os.O_TRUNC:
            self._caller.require(node, access)

    def _make_file(self, stand_in: bytes) -> None:
        os.mknod(stand_in, stat.S_IFREG | 0o600, dir_fd=self._staging)

    def _open_unnamed(self, folder: Node, flags: int, mode: int) -> int:
        self._caller.require_creation(folder)
        rights = self._caller.for_new(folder, stat.S_IFREG | mode)
        node = self._nodes.add(folder, rights, self._make_file)
        node.awaits_name = not flags & os.O_EXCL
        return self._open_stand_in(node, flags & ~os.O_DIRECTORY)

    def _open_stand_in(self, node: Node, flags: int) -> int:
        return self._keep(node, os.open(node.stand_in, flags & ~_ONCE, dir_fd=self._staging), flags)

    def _keep(self, node: Node, fd: int, flags: int) -> int:
        with self._closing_on_failure(fd):
            is_hosts = bool(node.origin) and identity(os.fstat(fd)) == identity(node.first)
            self._contents.add(node, fd, flags, is_hosts=is_hosts)
        return fd

    @contextlib.contextmanager
    def _closing_on_failure(self, fd: int) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.close(fd)
            raise

    def _resize(self, node: Node, fd: int, size: int) -> None:
        self._contents.stage(node, fd, size)
        with Descriptor(os.open(node.stand_in, os.O_PATH, dir_fd=self._staging)) as stand_in:
            super().truncate(stand_in, size)
        self._nodes.touch(node, modified=True)
