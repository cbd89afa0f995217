"""The part of the file tree that the identity speaks for."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Collection, Iterator

from .._abi.image import Handler, NodeKind, Privacy
from .._errors import MiniBoxError
from .contents import Contents, Hasher

NODE_LIMIT = 200_000
BYTE_LIMIT = 64 << 30
_LINK_LIMIT = 40
_DEAD_ENDS = (NodeKind.ABSENT, NodeKind.CLOSED, NodeKind.PROTECTED)


class Node:
    def __init__(
        self, path: bytes, kind: NodeKind, target: bytes = b"", privacy: Privacy = Privacy.NONE
    ) -> None:
        self.path, self.kind, self.target, self.privacy = path, kind, target, privacy
        self.children: dict[bytes, Node] = {}
        self.contents: Contents | None = None
        self.handler = Handler.OS

    @property
    def is_void(self) -> bool:
        """Whether the identity can do without what the host has here. /proc's links vary."""
        if self.kind is NodeKind.LINK:
            return self.path.startswith(b"/proc/")
        return not self.contents and self.kind in (NodeKind.ABSENT, NodeKind.CLOSED, NodeKind.FILE)

    def walk(self) -> Iterator[Node]:
        """Yield this node and all below it, level by level, in the order of their names."""
        queue = [self]
        for node in queue:
            queue += (node.children[name] for name in sorted(node.children))
        return iter(queue)


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Tree:
    """Every folder and link on the way to a trusted path is in the tree too.

    The runtime can therefore resolve such a path alone, and the OS cannot redirect it.
    """

    def __init__(self, hasher: Hasher, hidden: Collection[bytes]) -> None:
        self.root = Node(b"/", NodeKind.PASSAGE)
        self.directory = b""
        """The working directory, once a relative path has depended on it."""
        self.aliases: dict[bytes, None] = {}
        self._hasher = hasher
        self._hidden = {os.path.realpath(path) for path in hidden}
        self._nodes = self._bytes = 0

    def trust(self, path: bytes) -> Node:
        """Add a file, or a folder with all that it holds. Raises OSError if it cannot be read."""
        node = self._reach(path)
        if node.kind is NodeKind.PROTECTED:
            raise OSError(errno.EACCES, "it is in a protected folder")
        if node.kind in _DEAD_ENDS:
            raise _error(errno.ENOENT if node.kind is NodeKind.ABSENT else errno.EACCES)
        if node.path != os.path.abspath(path):
            self.aliases[path] = None
        pending, files = [node], []
        while pending:
            found = pending.pop()
            if found.kind is NodeKind.PASSAGE:
                pending += self._list(found, tolerant=found is not node)
            elif found.kind is NodeKind.FILE and not found.contents:
                files.append((found, os.lstat(found.path)))
        self._bytes += sum(status.st_size for _, status in files)
        if self._bytes > BYTE_LIMIT:
            raise MiniBoxError(f"the trusted files exceed the limit of {BYTE_LIMIT >> 30} GiB")
        for found, status in files:
            try:
                found.contents = self._hasher.contents(found.path, status)
            except PermissionError:
                found.kind = NodeKind.CLOSED
                if found is node:
                    raise
        return node

    def protect(self, path: bytes) -> None:
        """Add a protected folder, which need not exist yet. Do this before all else."""
        node, resolved = self._reach(path), os.path.realpath(path)
        if node.kind is NodeKind.FILE:
            raise _error(errno.ENOTDIR)
        if node.kind is NodeKind.CLOSED:
            raise _error(errno.EACCES)
        if node.kind is NodeKind.ABSENT and node.path != resolved:
            raise _error(errno.ENOENT)
        if os.getcwdb().startswith(os.path.join(resolved, b"")):
            raise OSError(errno.EINVAL, "the working directory is inside it")
        if node.children or node.path != resolved or node is self.root:
            raise OSError(errno.EINVAL, "it holds, or lies in, another folder that the run names")
        node.kind = NodeKind.PROTECTED
        self._reach(b".")

    def make_way(self, path: bytes) -> Node:
        """Follow a path for a route. Each name on it that is not trusted counts as a folder."""
        return self._reach(path, paving=True)

    def rule_out(self, path: bytes) -> None:
        """Record that nothing is at a path, whatever the host has there, unless it is trusted."""
        self._invent(path, NodeKind.ABSENT, b"")

    def add_link(self, path: bytes, target: bytes) -> None:
        """Show the program a link that the host does not have, unless the path is trusted."""
        self._invent(path, NodeKind.LINK, os.path.join(self._start(target), target))

    def _invent(self, path: bytes, kind: NodeKind, target: bytes) -> None:
        parent, name = os.path.split(path)
        try:
            folder = self._reach(parent or b".")
        except OSError:
            return
        old = folder.children.get(name)
        if folder.kind is NodeKind.PASSAGE and (not old or old.kind is NodeKind.ABSENT):
            folder.children[name] = Node(os.path.join(folder.path, name), kind, target=target)

    def _start(self, path: bytes) -> bytes:
        if not os.path.isabs(path):
            self.directory = os.getcwdb()
        return self.directory

    def _reach(self, path: bytes, paving: bool = False) -> Node:
        """Follow a path to its end, or to the first name that is absent."""
        names = os.path.join(self._start(path), path).split(b"/")[::-1]
        trail, links = [self.root], 0
        while names and trail[-1].kind not in _DEAD_ENDS:
            name = names.pop()
            if trail[-1].kind is NodeKind.FILE:
                raise _error(errno.ENOTDIR)
            if name == b"..":
                trail = trail[:-1] or trail
            elif name not in (b"", b"."):
                trail.append(self._child(trail[-1], name))
                if paving and trail[-2].kind is NodeKind.PASSAGE and trail[-1].is_void:
                    trail[-1].kind = NodeKind.PASSAGE
            if trail[-1].kind is NodeKind.LINK:
                target = trail.pop().target
                names += target.split(b"/")[::-1]
                trail = trail[:1] if target.startswith(b"/") else trail
                if (links := links + 1) > _LINK_LIMIT:
                    raise _error(errno.ELOOP)
        return trail[-1]

    def _child(self, folder: Node, name: bytes) -> Node:
        if name in folder.children:
            return folder.children[name]
        node = Node(os.path.join(folder.path, name), NodeKind.ABSENT)
        if folder.kind is NodeKind.FOLDER:
            return node
        if (count := self._nodes + 1) > NODE_LIMIT:
            raise MiniBoxError(f"more than {NODE_LIMIT:,} trusted files and folders")
        self._nodes = count
        node.kind = self._kind(node.path)
        if node.kind is NodeKind.LINK:
            node.target = os.readlink(node.path)
        folder.children[name] = node
        return node

    def _kind(self, path: bytes) -> NodeKind:
        kinds = {
            stat.S_IFDIR: NodeKind.PASSAGE,
            stat.S_IFREG: NodeKind.FILE,
            stat.S_IFLNK: NodeKind.LINK,
        }
        if path in self._hidden:
            return NodeKind.CLOSED
        try:
            return kinds.get(stat.S_IFMT(os.lstat(path).st_mode), NodeKind.CLOSED)
        except FileNotFoundError:
            return NodeKind.ABSENT
        except PermissionError:
            return NodeKind.CLOSED

    def _list(self, folder: Node, tolerant: bool) -> list[Node]:
        try:
            children = [self._child(folder, name) for name in os.listdir(folder.path)]
        except PermissionError:
            if not tolerant:
                raise
            folder.kind, children = NodeKind.CLOSED, []
        else:
            folder.kind = NodeKind.FOLDER
        return children
