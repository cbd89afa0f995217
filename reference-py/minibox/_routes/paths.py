"""Puts the routes for paths into the tree that the identity speaks for."""

import errno
from collections.abc import Sequence

from .._abi.image import Handler, NodeKind, Privacy
from .._errors import MiniBoxError
from .._text import shown
from .._trust.tree import Node, Tree

# The runtime serves these before it looks at the table. They lead to the program's own files.
_OWN_NAMES = {
    b"dev": (b"fd", b"minibox", b"stderr", b"stdin", b"stdout"),
    b"proc": (b"1000", b"self", b"thread-self"),
}
_SERVED_INSIDE = (
    *(b"/dev/%b/" % name for name in (b"null", b"zero", b"full", b"random", b"urandom")),
    *(b"/%b/%b/" % (top, name) for top, names in _OWN_NAMES.items() for name in names),
)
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


def _mark_own_names(root: Node, named: dict[Node, Handler]) -> None:
    """Only where their folder is the OS's: it can point into no other."""
    for top, names in _OWN_NAMES.items():
        folder = root.children.get(top) or Node(b"/" + top, NodeKind.ABSENT)
        goes_to_os = named.get(folder, named.get(root, Handler.OS)) is Handler.OS
        if not goes_to_os or not (folder.is_void or folder.kind is NodeKind.PASSAGE):
            continue
        root.children[top], folder.kind = folder, NodeKind.PASSAGE
        for name in names:
            path = folder.path + b"/" + name
            folder.children[name] = Node(path, NodeKind.HANDLED, privacy=Privacy.WHOLE)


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

    _mark_own_names(tree.root, named)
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
        if node.handler in _PRIVATE or node.kind is NodeKind.PROTECTED:
            node.privacy = Privacy.WHOLE
        elif any(child.privacy for child in node.children.values()):
            node.privacy = Privacy.ENCLOSES
