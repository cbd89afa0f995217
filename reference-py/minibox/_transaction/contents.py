"""Open files. One of the host's is copied to the staging area when it is first changed.

A handle keeps its descriptor of the host's file even then, for locks alone: so they outlast the
copy, and hold against other processes. Its bytes go through a second one, of the stand-in.
"""

import fcntl
import os
from dataclasses import dataclass

from .._broker.kernel import path_of
from .._broker.tree import Descriptor
from .copying import overwrite, size_of
from .listing import Listing
from .nodes import Node, Nodes
from .touches import WRITE, Recorder


@dataclass(slots=True, eq=False)
class Opened:
    node: Node
    fd: int
    flags: int
    data: int
    """What is read, written and moved in."""
    listing: Listing | None = None
    has_written: bool = False

    @property
    def holds_bytes(self) -> bool:
        return self.node.is_file and not self.flags & os.O_PATH

    @property
    def may_write(self) -> bool:
        return self.holds_bytes and self.flags & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR)


class Contents:
    def __init__(self, nodes: Nodes, touches: Recorder) -> None:
        self._nodes, self._touches = nodes, touches
        self._by_fd: dict[int, Opened] = {}
        self._by_node: dict[Node, list[Opened]] = {}
        self._sources: dict[Node, int] = {}
        """Closing what a copy was read from would drop the program's locks, so that waits."""
        self.get = self._by_fd.get

    def add(self, node: Node, fd: int, flags: int, *, is_hosts: bool) -> None:
        opened = Opened(node, fd, flags, fd)
        if node.is_folder and not flags & os.O_PATH:
            opened.listing = Listing(node, fd)
        if node.is_staged and is_hosts and opened.holds_bytes:
            opened.data = self._twin(opened)
        self._by_fd[fd] = opened
        self._by_node.setdefault(node, []).append(opened)

    def remove(self, fd: int) -> None:
        if not (opened := self._by_fd.pop(fd, None)):
            return
        node = opened.node
        if opened.data != fd:
            os.close(opened.data)
        if opened.holds_bytes and node in self._sources:
            os.close(self._sources.pop(node))
        self._by_node[node].remove(opened)
        if not self._by_node[node]:
            del self._by_node[node]
            self.release(node)

    def release(self, node: Node) -> None:
        """Give back the room of a new node that nothing leads to any more."""
        if not node.origin and not node.names and node not in self._by_node:
            self._nodes.drop(node)

    def data(self, fd: int) -> int:
        return opened.data if (opened := self.get(fd)) else fd

    def for_change(self, fd: int, kept: int | None = None) -> Opened | None:
        """Make ready to change a file through a handle. None if it is no file open to write."""
        opened = self.get(fd)
        if not opened or not opened.may_write:
            return None
        if not opened.has_written:
            self.stage(opened.node, fd, kept)
            opened.has_written = True
        return opened

    def stage(self, node: Node, fd: int, kept: int | None = None) -> None:
        """The descriptor leads to the node. Only the first `kept` bytes will matter, if given."""
        self._touches.note(WRITE, node)
        if node.is_staged:
            return
        handles = [each for each in self._by_node.get(node, ()) if each.holds_bytes]
        staging, twins = self._nodes.staging, []
        if node not in self._sources:
            self._sources[node] = os.open(path_of(fd), os.O_RDONLY)
        source, flags = self._sources[node], os.O_RDWR | os.O_CREAT | os.O_TRUNC
        try:
            with Descriptor(os.open(node.stand_in, flags, 0o600, dir_fd=staging)) as copy:
                overwrite(copy, source, None if kept is None else min(kept, size_of(source)))
                for opened in handles:
                    twins.append(self._twin(opened))
                self._nodes.adopt(node, copy)
        except OSError:
            for twin in twins:
                os.close(twin)
            os.unlink(node.stand_in, dir_fd=staging)
            raise
        finally:
            if not handles:
                os.close(self._sources.pop(node))
        for opened, twin in zip(handles, twins, strict=True):
            opened.data = twin

    def _twin(self, opened: Opened) -> int:
        flags = fcntl.fcntl(opened.fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        twin = os.open(opened.node.stand_in, flags, dir_fd=self._nodes.staging)
        try:
            os.lseek(twin, os.lseek(opened.fd, 0, os.SEEK_CUR), os.SEEK_SET)
        except OSError:
            os.close(twin)
            raise
        return twin
