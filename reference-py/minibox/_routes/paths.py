"""Puts the routes for paths into the tree that the identity speaks for."""

import errno
from collections.abc import Sequence

from .._abi.image import Handler, NodeKind
from .._errors import MiniBoxError
from .._text import shown
from .._trust.tree import Node, Tree

_DEVICES = (b"null", b"zero", b"full", b"random", b"urandom", b"minibox")
_SERVED_INSIDE = (b"/proc/self/", b"/proc/thread-self/", *(b"/dev/%b/" % n for n in _DEVICES))
_PRIVATE = (Handler.MEMORY, Handler.METHODS, Handler.CONSOLE)
_LEAVES = {Handler.REFUSE: NodeKind.CLOSED, Handler.MEMORY: NodeKind.PASSAGE}


def _node_for(tree: Tree, path: bytes) -> Node:
    node = tree.make_way(path)
    if node.kind is NodeKind.PROTECTED:
        raise OSError(errno.EINVAL, f"{shown(node.path)} is a protected folder")
    if node.kind is not NodeKind.PASSAGE:
        raise OSError(errno.EINVAL, "it is trusted, or lies in a trusted folder")
    if (node.path + b"/").startswith(_SERVED_INSIDE):
        raise OSError(errno.EINVAL, "the box serves it whatever the routes say")
    return node


def add_routes(tree: Tree, rules: Sequence[tuple[bytes, Handler]]) -> None:
    """Do this after all else. What the host has at a routed path, links aside, plays no part."""
    directory = tree.make_way(b".")
    named: dict[Node, Handler] = {}
    for path, handler in rules:
        try:
            if named.setdefault(_node_for(tree, path), handler) is not handler:
                raise OSError(errno.EINVAL, "another rule sends the same path elsewhere")
        except OSError as error:
            raise MiniBoxError(f"routes.paths: '{shown(path)}': {error.strerror}") from None

    nodes = list(tree.root.walk())
    for node in nodes:
        node.handler = named.get(node, node.handler)
        for child in node.children.values():
            child.handler = node.handler
        if node in named and not node.children and node not in (directory, tree.root):
            node.kind = _LEAVES.get(node.handler, NodeKind.HANDLED)
        elif node.handler is Handler.CONSOLE:
            raise MiniBoxError(f"routes.paths: '{shown(node.path)}': the console is no folder")
    for node in reversed(nodes):
        is_private = node.handler in _PRIVATE or node.kind is NodeKind.PROTECTED
        node.encloses = is_private or any(child.encloses for child in node.children.values())
