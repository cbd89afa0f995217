"""Flattens a tree of trusted files into the records that the service runtime reads."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._abi.image import NodeKind, TrustedCode, TrustedNode
from .._abi.monitor import DIGEST_SIZE

if TYPE_CHECKING:
    from .._image._direct import Version
    from .tree import Node, Tree


class Table:
    def __init__(self, directory: bytes = b"", aliases: Iterable[bytes] = ()) -> None:
        self.nodes: list[bytes] = []
        self.names = bytearray()
        self.digests = bytearray()
        self.code: list[bytes] = []
        self.leaves: list[bytes] = []
        """The first leaves of the code tree."""
        self.direct: list[Version] = []
        """Each names its page by its leaf."""
        self.directory = directory
        self.paths: list[bytes] = []
        """Of each node, for messages."""
        self.tops: list[bytes] = []
        """What is trusted and in no trusted folder: all that the broker must serve."""
        self.protected: dict[int, bytes] = {}
        """The protected folders' paths, by their nodes."""
        self.aliases = [*aliases]
        """Paths that were trusted through links, which the program may then use as well."""

    def top_of(self, path: bytes) -> bytes | None:
        """Return the trusted file or folder that a path is, or lies in."""
        inside = os.path.join(os.path.realpath(path), b"")
        return next((top for top in self.tops if inside.startswith(os.path.join(top, b""))), None)

    def _name(self, text: bytes) -> int:
        self.names += text
        return len(self.names) - len(text)

    def _add(self, node: Node, parent: int, first_child: int) -> None:
        name, first_code = os.path.basename(node.path), len(self.code)
        kind, first, size = node.kind, first_child, len(node.children)
        if kind is NodeKind.LINK:
            first, size = self._name(node.target), len(node.target)
        elif node.contents:
            first, size = len(self.digests) // DIGEST_SIZE, node.contents.size
            self.digests += node.contents.digests
            leaf, leaves = len(self.leaves), node.contents.leaves
            self.leaves += (leaves[n : n + DIGEST_SIZE] for n in range(0, len(leaves), DIGEST_SIZE))
            self.direct += (each._replace(page=leaf + each.page) for each in node.contents.direct)
            for page, pages in node.contents.code:
                self.code.append(TrustedCode(page, pages, leaf).pack())
                leaf += pages
        elif kind is NodeKind.FILE:  # A search path named it as a folder.
            kind = NodeKind.ABSENT
        code, route = (first_code, len(self.code) - first_code), (node.handler, node.privacy)
        record = TrustedNode(kind, parent, self._name(name), len(name), first, size, *code, *route)
        self.nodes.append(record.pack())
        self.paths.append(node.path)


def flatten(tree: Tree) -> Table:
    table = Table(directory=tree.directory, aliases=filter(os.path.exists, tree.aliases))
    parents: dict[Node, tuple[int, NodeKind]] = {tree.root: (0, NodeKind.PASSAGE)}
    for index, node in enumerate(tree.root.walk()):
        parent, parent_kind = parents[node]
        table._add(node, parent, first_child=len(parents))
        parents |= dict.fromkeys(node.children.values(), (index, node.kind))
        if parent_kind is NodeKind.PASSAGE and (node.contents or node.kind is NodeKind.FOLDER):
            table.tops.append(node.path)
        if node.kind is NodeKind.PROTECTED:
            table.protected[index] = node.path
    return table
