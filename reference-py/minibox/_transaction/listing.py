"""What a folder holds, with the transaction's changes."""

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .._broker.errors import error
from .._broker.linux import Linux
from .nodes import Node, Nodes
from .site import reopened

_ENTRY = struct.Struct("<QqHB")
_BATCH_SIZE = 1 << 15
_DOTS = (b".", b"..")
_TYPE_SHIFT = 12


class Item(NamedTuple):
    name: bytes
    inode: int
    kind: int


def _read(fd: int) -> Iterator[Item]:
    os.lseek(fd, 0, os.SEEK_SET)
    while entries := Linux().getdents(fd, _BATCH_SIZE):
        at = 0
        while at < len(entries):
            inode, _, length, kind = _ENTRY.unpack_from(entries, at)
            yield Item(entries[at + _ENTRY.size : at + length].partition(b"\0")[0], inode, kind)
            at += length


def _item(name: bytes, node: Node) -> Item:
    return Item(name, node.inode, stat.S_IFMT(node.first.st_mode) >> _TYPE_SHIFT)


def _items(folder: Node, fd: int) -> list[Item]:
    """The descriptor is of the host's folder, or of a stand-in, which is empty."""
    dots = dict(zip(_DOTS, folder.lineage(), strict=False))
    items = [
        _item(item.name, dots[item.name]) if item.name in dots else item
        for item in _read(fd)
        if item.name not in folder.entries
    ]
    return items + [_item(name, node) for name, node in folder.entries.items() if node]


def names_in(nodes: Nodes, folder: Node) -> list[bytes]:
    with nodes.hold(folder) as held, reopened(held, os.O_RDONLY) as fd:
        return [item.name for item in _items(folder, fd) if item.name not in _DOTS]


def walk(nodes: Nodes, path: bytes, top: Node) -> Iterator[tuple[bytes, Node]]:
    """A node and all that is now under it, but for what the caller cannot list."""
    pending = [(path, top)]
    while pending:
        path, node = pending.pop()
        yield path, node
        if not node.is_folder:
            continue
        found = dict(node.entries)
        with contextlib.suppress(PermissionError, FileNotFoundError):
            found = {name: nodes.child(node, name) for name in names_in(nodes, node)}
        pending += [(os.path.join(path, name), child) for name, child in found.items() if child]


class Listing:
    """An open folder. A position counts in the names that it had when it was last rewound."""

    def __init__(self, folder: Node, fd: int) -> None:
        self._folder, self._fd = folder, fd
        self._items: list[Item] | None = None
        self._position = 0

    def seek(self, offset: int, whence: int) -> int:
        position = offset + (self._position if whence == os.SEEK_CUR else 0)
        if position < 0 or whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise error(errno.EINVAL)
        if position == 0:
            self._items = None
        self._position = position
        return position

    def read(self, size: int) -> bytes:
        if self._folder.is_removed:
            raise error(errno.ENOENT)
        if self._items is None:
            self._items = _items(self._folder, self._fd)
        entries = bytearray()
        while self._position < len(self._items):
            name, inode, kind = self._items[self._position]
            if self._folder.entries.get(name, self._folder.origin or name in _DOTS):
                length = (_ENTRY.size + len(name) + 8) // 8 * 8
                if len(entries) + length > size:
                    if not entries:
                        raise error(errno.EINVAL)
                    break
                entry = _ENTRY.pack(inode, self._position + 1, length, kind) + name
                entries += entry.ljust(length, b"\0")
            self._position += 1
        return bytes(entries)
