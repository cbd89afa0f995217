"""Making, removing and moving names, with the errors that Linux gives, in its order.

A name arrives with its final slash, if it had one.
"""

import errno
import os
import stat
from collections.abc import Callable

from .._broker.errors import error
from .._broker.kernel import RENAME_EXCHANGE, RENAME_NOREPLACE
from .listing import names_in
from .nodes import Name, Node, Nodes
from .rights import Caller
from .touches import Recorder


class Names:
    def __init__(
        self, nodes: Nodes, caller: Caller, touches: Recorder, release: Callable[[Node], None]
    ) -> None:
        """`release` is told of each node that loses a name."""
        self._nodes, self._caller, self._touches, self._release = nodes, caller, touches, release

    def create(
        self, folder: Node, typed: bytes, mode: int, make: Callable[[bytes], object]
    ) -> Node:
        name = self._vacant(folder, typed, may_have_slash=stat.S_ISDIR(mode))
        self._caller.require_creation(folder)
        self._touches.note_name(folder, name)
        node = self._nodes.add(folder, self._caller.for_new(folder, mode), make)
        self._attach(folder, name, node)
        return node

    def link(self, node: Node, folder: Node, typed: bytes) -> None:
        name = self._vacant(folder, typed)
        if self._caller.mount(node) != self._caller.mount(folder):
            raise error(errno.EXDEV)
        self._caller.require_link(node)
        self._caller.require_creation(folder)
        if node.is_folder:
            raise error(errno.EPERM)
        if not node.links and not node.awaits_name:
            raise error(errno.ENOENT)
        self._nodes.take_room()
        self._touches.note_name(folder, name)
        self._attach(folder, name, node)
        node.awaits_name = False

    def unlink(self, folder: Node, typed: bytes) -> None:
        name, node = self._taken(folder, typed)
        if name != typed:
            raise error(errno.EISDIR if node.is_folder else errno.ENOTDIR)
        self._require_replaceable(folder, node, by_folder=False)
        self._touches.note_name(folder, name)
        self._remove(folder, name, node)

    def rmdir(self, folder: Node, typed: bytes) -> None:
        name, node = self._taken(folder, typed)
        self._require_replaceable(folder, node, by_folder=True)
        self._require_empty(node)
        self._touches.note_name(folder, name)
        self._remove(folder, name, node)

    def rename(
        self, folder: Node, typed: bytes, new_folder: Node, new_typed: bytes, flags: int
    ) -> None:
        if self._caller.mount(folder) != self._caller.mount(new_folder):
            raise error(errno.EXDEV)
        name, node = self._taken(folder, typed)
        new_name = new_typed.rstrip(b"/")
        other = self._nodes.child(new_folder, new_name)
        exchanges = flags == RENAME_EXCHANGE
        if other and flags == RENAME_NOREPLACE:
            raise error(errno.EEXIST)
        if exchanges and not other:
            raise error(errno.ENOENT)
        arrival = other if exchanges and other else node
        if (name != typed and not node.is_folder) or (
            new_name != new_typed and not arrival.is_folder
        ):
            raise error(errno.ENOTDIR)
        if node in new_folder.lineage():
            raise error(errno.EINVAL)
        if other and other in folder.lineage():
            raise error(errno.EINVAL if exchanges else errno.ENOTEMPTY)
        if other is node:
            return

        self._require_replaceable(folder, node, by_folder=node.is_folder)
        if other:
            self._require_replaceable(new_folder, other, by_folder=arrival.is_folder)
        else:
            self._caller.require_creation(new_folder)
        for moved in {node, arrival}:
            if moved.is_folder and folder is not new_folder:
                self._caller.require(moved, os.W_OK)  # Its ".." changes.
        if other and not exchanges:
            self._require_empty(other)

        for moved in {node, arrival}:
            self._touches.note_name(folder, name, moved)
            self._touches.note_name(new_folder, new_name, moved)
        self._detach(folder, name, node)
        if other and exchanges:
            self._detach(new_folder, new_name, other)
            self._attach(folder, name, other)
        elif other:
            self._remove(new_folder, new_name, other)
        self._attach(new_folder, new_name, node)

    def _vacant(self, folder: Node, typed: bytes, *, may_have_slash: bool = False) -> bytes:
        name = typed.rstrip(b"/")
        if self._nodes.child(folder, name):
            raise error(errno.EEXIST)
        if name != typed and not may_have_slash:
            raise error(errno.ENOENT)
        return name

    def _taken(self, folder: Node, typed: bytes) -> tuple[bytes, Node]:
        name = typed.rstrip(b"/")
        if node := self._nodes.child(folder, name):
            return name, node
        raise error(errno.ENOENT)

    def _require_replaceable(self, folder: Node, node: Node, *, by_folder: bool) -> None:
        self._caller.require_removal(folder, node)
        if node.is_folder != by_folder:
            raise error(errno.ENOTDIR if by_folder else errno.EISDIR)
        if self._caller.mount(node) != self._caller.mount(folder):
            raise error(errno.EBUSY)

    def _require_empty(self, node: Node) -> None:
        if node.is_folder and names_in(self._nodes, node):
            raise error(errno.ENOTEMPTY)

    def _count(self, folder: Node, node: Node, links: int) -> None:
        (folder if node.is_folder else node).gained_links += links
        self._nodes.touch(folder, modified=True)
        self._nodes.touch(node)

    def _attach(self, folder: Node, name: bytes, node: Node) -> None:
        folder.entries[name] = node
        node.names.append(Name(folder, name))
        self._count(folder, node, 1)

    def _detach(self, folder: Node, name: bytes, node: Node) -> None:
        folder.entries[name] = None
        if not folder.origin:
            del folder.entries[name]
        node.names.remove(Name(folder, name))
        self._count(folder, node, -1)

    def _remove(self, folder: Node, name: bytes, node: Node) -> None:
        self._detach(folder, name, node)
        node.is_removed = node.is_folder
        self._release(node)
