"""The nodes and open files that the guest knows, and the places that they stand for.

A node is a name, and holds no descriptor, so the guest may know any number. Only one that is open,
or has lost its name, is reached through a handle. The guest is told to cache nothing, so that a
program and the host see each other's changes at once.

/proc is made up. It is where the guest mounts its own, after opening the streams that it holds.
"""

import contextlib
import errno
import itertools
import os
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._abi.channel import Refusal
from ..._abi.osrecords import Opened
from ..._broker import handle_calls, path_calls
from ..._broker.errors import error
from ..._broker.handles import Handle
from ..._broker.kernel import U32, U64
from ..._broker.session import Session
from ..._broker.tree import ROOT, Follow, Place

_ENTRY, _ATTRIBUTES = struct.Struct("<Q32x"), struct.Struct("<3Q3q9I4x")
_ROOT_NODE, _PROC_NODE, _FIRST_STREAM_NODE, _FIRST_FREE_NODE = 1, 2, 8, 16
_DEVICE_SHIFT = 56
_PROC_STATUS = os.stat_result(
    (stat.S_IFDIR | 0o555, 1, 0, 2, 0, 0, 0, 0, 0, 0),
    dict.fromkeys(
        ("st_atime_ns", "st_mtime_ns", "st_ctime_ns", "st_blksize", "st_blocks", "st_rdev"), 0
    ),
)

Identity = tuple[int, int, int]


def identify(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino, stat.S_IFMT(status.st_mode)


@dataclass(slots=True, eq=False)
class Node:
    number: int
    path: bytes
    """Canonical, or empty if it has no name."""
    identity: Identity
    lookups: int = 0
    handles: list[Handle] = field(default_factory=list)
    remains: Handle | None = None
    """What keeps the file once its name is gone. A stream has nothing else."""


@dataclass(slots=True)
class OpenFile:
    handle: Handle
    node: Node
    position: int = 0
    """For a stream: the guest's idea of the offset that the caller shares."""

    @property
    def is_stream(self) -> bool:
        return not self.handle.path


class View:
    def __init__(self, session: Session, streams: dict[int, Handle]) -> None:
        self.session = session
        self.lock_holders: dict[tuple[Identity, int], tuple[OpenFile, Handle]] = {}
        """For each file and owner: the open file that first locked, and what holds the locks."""
        self._numbers = itertools.count(_FIRST_FREE_NODE)
        self._files: dict[int, OpenFile] = {}
        self._devices = {session.grants.start.opened.device: 0}
        root = Node(_ROOT_NODE, ROOT, identify(session.tree.look(ROOT)))
        self._proc = Node(_PROC_NODE, b"", identify(_PROC_STATUS))
        self._nodes = {0: root, _ROOT_NODE: root, _PROC_NODE: self._proc}
        self._named = {ROOT: root}
        self._made_up = {(_ROOT_NODE, b"proc"): self._proc}
        for number, handle in streams.items():
            identity = identify(os.fstat(handle.fd))
            node = Node(_FIRST_STREAM_NODE + number, b"", identity, remains=handle)
            self._nodes[node.number] = self._made_up[_PROC_NODE, b"%d" % number] = node

    def node(self, number: int) -> Node:
        if number not in self._nodes:
            raise error(errno.ESTALE)
        return self._nodes[number]

    def file(self, number: int) -> OpenFile:
        if number not in self._files:
            raise error(errno.EBADF)
        return self._files[number]

    def place(self, node: Node) -> Place:
        """Where the node's own file is, even if another has taken its name."""
        if node.path:
            place = self.session.grants.resolve(None, node.path, Follow.NEVER)
            if place.status and identify(place.status) == node.identity:
                return place
        if handle := next(iter(node.handles), node.remains):
            return self.place_of(handle)
        raise error(errno.ESTALE)

    def place_of(self, handle: Handle) -> Place:
        return self.session.grants.resolve(handle, b"", Follow.NEVER)

    def child(self, folder: Node, name: bytes) -> Place:
        if not folder.path:
            raise error(errno.ENOENT)
        path = os.path.join(folder.path, name.partition(b"\0")[0])
        return self.session.grants.resolve(None, path, Follow.NEVER)

    def status(self, node: Node) -> os.stat_result:
        if node is self._proc:
            return _PROC_STATUS
        if node.handles:
            return self.session.tree.status(node.handles[0].fd)
        return self.session.grants.find(self.place(node), Refusal.READ)

    def look_up(self, folder: Node, name: bytes) -> bytes:
        if node := self._made_up.get((folder.number, name.rstrip(b"\0"))):
            return self.entry(node, self.status(node))
        place = self.child(folder, name)
        status = self.session.grants.find(place, Refusal.READ)
        return self.entry(self.node_for(place.path, status), status)

    def node_for(self, path: bytes, status: os.stat_result) -> Node:
        node = self._named.get(path)
        if node is None or node.identity != identify(status):
            self.unname(path)
            node = Node(next(self._numbers), path, identify(status))
            self._nodes[node.number] = node
            if path:
                self._named[path] = node
        return node

    def entry(self, node: Node, status: os.stat_result) -> bytes:
        node.lookups += 1
        return _ENTRY.pack(node.number) + self.attributes(status)

    def attributes(self, status: os.stat_result) -> bytes:
        times = (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
        return _ATTRIBUTES.pack(
            self.inode(status.st_dev, status.st_ino),
            *(status.st_size, status.st_blocks),
            *(time // 10**9 for time in times),
            *(time % 10**9 for time in times),
            *(status.st_mode, status.st_nlink, status.st_uid, status.st_gid),
            *(status.st_rdev & U32, status.st_blksize),
        )

    def inode(self, device: int, inode: int) -> int:
        """The guest sees one device, so files on the host's others must differ by number."""
        index = self._devices.setdefault(device, len(self._devices))
        return (inode ^ index << _DEVICE_SHIFT) & U64

    def forget(self, number: int, lookups: int) -> None:
        node = self.node(number)
        node.lookups -= lookups
        if node.lookups <= 0 and number >= _FIRST_FREE_NODE:
            del self._nodes[number]
            self.unname(node.path)
            if node.remains:
                handle_calls.close(self.session, node.remains)

    @contextlib.contextmanager
    def losing(self, place: Place) -> Iterator[None]:
        """Enclose the removal of a name. The guest may go on using the file that had it."""
        node, handle = self._named.get(place.path), None
        if node and place.status and identify(place.status) == node.identity:
            # Running out of descriptors must not stop a removal.
            with contextlib.suppress(OSError):
                handle = self.open_handle(place, os.O_PATH | os.O_NOFOLLOW)
        try:
            yield
        except OSError:
            if handle:
                handle_calls.close(self.session, handle)
            raise
        if node:
            node.remains = handle
        self.unname(place.path)

    def unname(self, path: bytes) -> None:
        if node := self._named.pop(path, None):
            node.path = b""

    def move(self, *moves: tuple[Place, Place]) -> None:
        """Follow renames that happened at once, each from an old place to a new one."""
        moved = []
        for old, new in moves:
            paths = [old.path] if old.path in self._named else []
            if old.status and stat.S_ISDIR(old.status.st_mode):
                paths += [path for path in self._named if path.startswith(old.path + b"/")]
            moved += [(self._named.pop(p), new.path + p[len(old.path) :]) for p in paths]
        for node, path in moved:
            self.unname(path)
            node.path, self._named[path] = path, node

    def open_handle(self, place: Place, flags: int, mode: int = 0) -> Handle:
        unread = memoryview(bytearray(Opened.SIZE))
        handle = self.session.handles.get(path_calls.open(self.session, place, flags, mode, unread))
        assert handle
        return handle

    def add_file(self, handle: Handle, node: Node) -> int:
        number = next(self._numbers)
        position = 0 if handle.path else os.lseek(handle.fd, 0, os.SEEK_CUR)
        self._files[number] = OpenFile(handle, node, position)
        node.handles.append(handle)
        return number

    def remove_file(self, number: int) -> None:
        file = self._files.pop(number)
        file.node.handles.remove(file.handle)
        if not file.is_stream:
            handle_calls.close(self.session, file.handle)
