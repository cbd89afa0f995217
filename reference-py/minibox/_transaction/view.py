"""The broker's walk, over the tree as the program sees it."""

import errno
import os

from .._broker.errors import error
from .._broker.tree import ROOT, Descriptor, Tree
from .nodes import Node, Nodes
from .rights import Caller


class StagedTree(Tree):
    def __init__(self, nodes: Nodes, caller: Caller) -> None:
        super().__init__()
        self.barred = nodes.host.barred
        self._nodes, self._caller = nodes, caller

    def beneath(self, path: bytes) -> tuple[int, bytes]:
        """Only the overlay can follow a path, so it gets all of it."""
        return self.anchors[ROOT], path

    def holder(self, path: bytes) -> tuple[Node, bytes]:
        """The folder that holds a canonical path, and the name. An anchor is itself, and none."""
        folder, names = self._nodes.anchor(path)
        for index, name in enumerate(names, 1):
            if folder.rights:
                self._caller.require(folder, os.X_OK)
            if index == len(names):
                return folder, name
            child = self._nodes.passed(folder, name)
            if not child or not child.is_folder:
                raise error(errno.ENOTDIR if child else errno.ENOENT)
            folder = child
        return folder, b""

    def open(self, path: bytes) -> int:
        folder, name = self.holder(path)
        node, fd = self._nodes.open_child(folder, name) if name else (folder, -1)
        if node is None:
            raise error(errno.ENOENT)
        return fd if name else self._nodes.open(node)

    def status(self, fd: int) -> os.stat_result:
        return self._nodes.status(fd)

    def check_search(self, folder: bytes) -> None:
        with Descriptor(self.open(folder)) as fd:
            self._caller.require(self._nodes.known(fd), os.X_OK)
