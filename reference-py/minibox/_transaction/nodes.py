"""The tree as the program sees it: the host's, with the transaction's changes laid over it.

A node is a file or folder that the program has come across, or made. The host's tree never moves
under the overlay's hand, so one of its nodes is always found at its `origin`, whatever the program
now calls it. What is new, or has new contents, has a stand-in in the staging area, named by its
number. Names, modes, owners and times are kept here, and never on a stand-in.
"""

import errno
import itertools
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._broker.errors import error
from .._broker.tree import ROOT, Descriptor, Tree, identity, parent
from .site import Stamp

NODE_LIMIT = 1 << 20
"""The most files and names that a transaction keeps in mind."""
NAME_SIZE = 255

# Above the inode numbers that file systems give, and below the bits that a guest's view uses.
_FIRST_NEW_INODE = 0x4D << 48
# Two changes within one tick of the kernel's coarse clock can get the same time.
_TICK_NS = 10_000_000


class Rights(NamedTuple):
    mode: int
    uid: int
    gid: int


class Times(NamedTuple):
    accessed: int
    modified: int
    changed: int


class Name(NamedTuple):
    folder: "Node"
    name: bytes


@dataclass(slots=True, eq=False)
class Node:
    number: int
    first: os.stat_result
    """When it was first seen on the host. For a new node, of its stand-in."""
    origin: bytes = b""
    """Its path on the host; empty if it is new."""
    home: Name | None = None
    """The same as a name. A folder that walks start from may have none."""
    volume: "Node | None" = None
    """For a new node: a folder of the host's on the file system that it belongs to."""
    names: list[Name] = field(default_factory=list)
    """Those that it now has, as far as they are known."""
    gained_links: int = 0
    rights: Rights | None = None
    """None while they are the host's. So are the times."""
    times: Times | None = None
    is_timed: bool = False
    """The program has set its times."""
    is_staged: bool = False
    awaits_name: bool = False
    """It was made with `O_TMPFILE`, and may be linked though it has no link."""
    is_removed: bool = False
    """Of a folder."""
    entries: "dict[bytes, Node | None]" = field(default_factory=dict)
    """The names in a folder that the program has changed."""
    first_seen: "dict[bytes, Node | None]" = field(default_factory=dict)
    """What each writable name in the host's folder led to, when it was first looked up."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.first.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.first.st_mode)

    @property
    def stand_in(self) -> bytes:
        return b"%d" % self.number

    @property
    def inode(self) -> int:
        return self.first.st_ino if self.origin else _FIRST_NEW_INODE + self.number

    @property
    def links(self) -> int:
        """Of anything but a folder."""
        return (self.first.st_nlink if self.origin else 0) + self.gained_links

    def lineage(self) -> "Iterator[Node]":
        """A folder, then each above it that is known."""
        node = self
        yield node
        while node.names:
            node = node.names[0].folder
            yield node

    def path(self) -> bytes:
        """Where a folder now is."""
        *below, top = self.lineage()
        return os.path.join(top.origin, *(node.names[0].name for node in reversed(below)))

    def paths(self) -> list[bytes]:
        if self.is_folder:
            return [] if self.is_removed else [self.path()]
        return [os.path.join(folder.path(), name) for folder, name in self.names]


class Nodes:
    def __init__(self, host: Tree, staging: int, is_writable: Callable[[bytes], bool]) -> None:
        self.host, self.staging = host, staging
        self.changed: dict[Node, None] = {}
        """In the order of their first change, be it only to the names in a folder."""
        self._is_writable = is_writable
        self._numbers = itertools.count(1)
        self._room = NODE_LIMIT
        self._by_identity: dict[tuple[int, int], Node] = {}
        self._folders: dict[bytes, Node] = {}
        """By origin. A folder that is mounted twice is two nodes."""

    def of(self, fd: int) -> Node | None:
        return self._by_identity.get(identity(os.fstat(fd)))

    def known(self, fd: int) -> Node:
        if node := self.of(fd):
            return node
        raise error(errno.ESTALE)

    def open(self, node: Node) -> int:
        """An `O_PATH` descriptor: of the host's file if there is one, else of the stand-in."""
        if not node.origin:
            return os.open(node.stand_in, os.O_PATH | os.O_NOFOLLOW, dir_fd=self.staging)
        fd = self.host.open(node.origin)
        if identity(os.fstat(fd)) != identity(node.first):
            os.close(fd)
            raise error(errno.ESTALE)
        if node.is_folder:
            self._by_identity[identity(node.first)] = node
        return fd

    def hold(self, node: Node) -> Descriptor:
        return Descriptor(self.open(node))

    def anchor(self, path: bytes) -> tuple[Node, list[bytes]]:
        """The folder that a walk to a canonical path starts from, and the names that follow."""
        top = path
        while top not in self.host.anchors:
            top = parent(top)
        node = self._folders.get(top) or self._meet(top, self.host.look(top), None)
        return node, [name for name in path[len(top) :].split(b"/") if name]

    def passed(self, folder: Node, name: bytes) -> Node | None:
        """As `child`, but without asking the host again about a folder."""
        if name not in folder.entries and folder.origin:
            node = self._folders.get(os.path.join(folder.origin, name))
            if node and node.home:
                return node
        return self.child(folder, name)

    def child(self, folder: Node, name: bytes) -> Node | None:
        if name in folder.entries:
            return folder.entries[name]
        node, fd = self.open_child(folder, name)
        if node:
            os.close(fd)
        return node

    def open_child(self, folder: Node, name: bytes) -> tuple[Node | None, int]:
        if name in folder.entries or not folder.origin:
            if len(name) > NAME_SIZE:
                raise error(errno.ENAMETOOLONG)
            node = folder.entries.get(name)
            return node, self.open(node) if node else -1
        path = os.path.join(folder.origin, name)
        try:
            fd = self.host.open(path)
        except FileNotFoundError:
            self._note_first(folder, name, None)
            return None, -1
        try:
            node = self._meet(path, os.fstat(fd), Name(folder, name))
            self._note_first(folder, name, node)
        except OSError:
            os.close(fd)
            raise
        return node, fd

    def add(self, folder: Node, rights: Rights, make: Callable[[bytes], object]) -> Node:
        """Make a node that has no name yet. `make` creates its stand-in."""
        self.take_room()
        number, now = next(self._numbers), time.time_ns()
        make(b"%d" % number)
        node = Node(number, os.lstat(b"%d" % number, dir_fd=self.staging), rights=rights)
        node.volume, node.times = folder.volume or folder, Times(now, now, now)
        node.is_staged = node.is_file
        self._by_identity[identity(node.first)] = node
        self.changed[node] = None
        return node

    def adopt(self, node: Node, stand_in: int) -> None:
        """From now on, a file of the host's has its contents in the staging area."""
        self._by_identity[identity(os.fstat(stand_in))] = node
        node.is_staged = True
        self.changed[node] = None

    def note_opening(self, node: Node, before: os.stat_result, fd: int) -> None:
        """On overlayfs, opening a file to write can set its time of change. That is no conflict."""
        after = os.fstat(fd)
        copied = replace(Stamp.of(after), changed=before.st_ctime_ns)
        if Stamp.of(node.first) == Stamp.of(before) == copied:
            node.first = after

    def drop(self, node: Node) -> None:
        """Forget a new node that has no name, and is not open."""
        (os.rmdir if node.is_folder else os.unlink)(node.stand_in, dir_fd=self.staging)
        del self._by_identity[identity(node.first)], self.changed[node]
        self._room += 1

    def take_room(self) -> None:
        if not self._room:
            raise error(errno.ENOMEM)
        self._room -= 1

    def touch(self, node: Node, *, modified: bool = False) -> None:
        now, first = time.time_ns(), node.first
        old = node.times or Times(first.st_atime_ns, first.st_mtime_ns, first.st_ctime_ns)
        node.times = Times(old.accessed, now if modified else old.modified, now)
        self.changed[node] = None

    def status(self, fd: int) -> os.stat_result:
        real = os.fstat(fd)
        node = self._by_identity.get(identity(real))
        return self._shown(node, real) if node in self.changed and node else real

    def _shown(self, node: Node, real: os.stat_result) -> os.stat_result:
        own = node.first if node.is_staged else real
        stored = os.lstat(node.stand_in, dir_fd=self.staging) if node.is_staged else real
        mode, uid, gid = node.rights or (own.st_mode, own.st_uid, own.st_gid)
        times = node.times or Times(own.st_atime_ns, own.st_mtime_ns, own.st_ctime_ns)
        volume, links = (node.volume or node).first, node.links
        if node.is_folder:
            # Some file systems do not count the folders in a folder, and always say 1.
            counted = own.st_nlink + node.gained_links if own.st_nlink > 1 else 1
            links = 0 if node.is_removed else counted
        seconds = (each // 10**9 for each in times)
        return os.stat_result(
            (mode, node.inode, volume.st_dev, links, uid, gid, stored.st_size, *seconds),
            {
                **dict(zip(("st_atime_ns", "st_mtime_ns", "st_ctime_ns"), times, strict=True)),
                "st_blksize": volume.st_blksize,
                "st_blocks": stored.st_blocks,
                "st_rdev": own.st_rdev,
            },
        )

    def _note_first(self, folder: Node, name: bytes, node: Node | None) -> None:
        if name not in folder.first_seen and self._is_writable(os.path.join(folder.origin, name)):
            if node is None:
                self.take_room()
            folder.first_seen[name] = node

    def _meet(self, path: bytes, status: os.stat_result, home: Name | None) -> Node:
        """The node of what the host has at a path."""
        is_folder = stat.S_ISDIR(status.st_mode)
        node = self._folders.get(path) if is_folder else self._by_identity.get(identity(status))
        if node is None or not self._is_still(node, status):
            self.take_room()
            node = Node(next(self._numbers), status, path)
            if is_folder:
                self._folders[path] = node
            elif self._is_writable(path):
                _outwait_tick(status)
        self._by_identity[identity(status)] = node
        if home and home not in node.names:
            node.names.append(home)
            # Of a file's names, the commit needs one that it may write by.
            if node.home is None or not self._is_writable(node.origin):
                node.home, node.origin = home, path
        return node

    def _is_still(self, node: Node, status: os.stat_result) -> bool:
        """Someone else may have removed a file, and another may have got its inode number."""
        first = node.first
        if identity(first) != identity(status) or stat.S_IFMT(first.st_mode ^ status.st_mode):
            return False
        if node.is_folder or first.st_ctime_ns == status.st_ctime_ns:
            return True
        try:
            return identity(self.host.look(node.origin or ROOT)) == identity(status)
        except OSError:
            return False


def _outwait_tick(status: os.stat_result) -> None:
    """After this, any further change to the file gives it another time."""
    age = time.time_ns() - status.st_ctime_ns
    if 0 <= age < _TICK_NS:
        select.poll().poll((_TICK_NS - age) / 1e6)
