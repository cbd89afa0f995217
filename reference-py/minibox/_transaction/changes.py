"""What a commit would change, path by path. What is moved is removed here and created there."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from .._broker.kernel import path_of
from .._broker.tree import Descriptor
from .journal import Entry
from .listing import walk
from .nodes import Node, Nodes


class Swap(NamedTuple):
    """A name that led to one thing on the host, and now leads to another. Either may be none."""

    folder: Node
    name: bytes
    old: Node | None
    new: Node | None


def swaps(nodes: Nodes) -> list[Swap]:
    return [
        Swap(folder, name, folder.first_seen.get(name), node)
        for folder in nodes.changed
        for name, node in folder.entries.items()
        if node is not folder.first_seen.get(name)
    ]


def is_altered(node: Node) -> bool:
    """Whether one of the host's files is to get other contents or attributes."""
    is_gone = node.is_removed if node.is_folder else not node.links
    rights = node.first.st_mode, node.first.st_uid, node.first.st_gid
    differs = node.is_staged or node.is_timed or node.rights not in (None, rights)
    return bool(node.origin) and differs and not is_gone


def _on_host(nodes: Nodes, path: bytes, top: Node) -> Iterator[Entry]:
    pending = [(path, top.first)]
    while pending:
        path, status = pending.pop()
        yield Entry(b"removed", path, status.st_mode, _size(status))
        if stat.S_ISDIR(status.st_mode):
            # What someone else has removed meanwhile is for the commit to report.
            with contextlib.suppress(OSError), Descriptor(nodes.host.open(path)) as fd:
                for name in os.listdir(path_of(fd)):
                    pending.append((os.path.join(path, name), os.lstat(name, dir_fd=fd)))


def _size(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _entry(nodes: Nodes, kind: bytes, path: bytes, node: Node) -> Entry:
    mode = node.rights.mode if node.rights else node.first.st_mode
    if node.is_staged:
        size = os.lstat(node.stand_in, dir_fd=nodes.staging).st_size
        return Entry(kind, path, mode, size, contents=node.stand_in)
    target = b""
    if stat.S_ISLNK(mode):
        with contextlib.suppress(OSError), nodes.hold(node) as fd:
            target = os.readlink(b"", dir_fd=fd)
    return Entry(kind, path, mode, _size(node.first), target, node.origin if node.is_file else b"")


def describe(nodes: Nodes, swapped: list[Swap]) -> list[Entry]:
    before: dict[bytes, Entry] = {}
    after: dict[bytes, Node] = {}
    # From the top down, so that no tree is walked twice.
    gone = {os.path.join(each.folder.origin, each.name): each.old for each in swapped if each.old}
    for path in sorted(gone):
        if path not in before:
            before |= {entry.path: entry for entry in _on_host(nodes, path, gone[path])}
    come = {os.path.join(each.folder.path(), each.name): each.new for each in swapped if each.new}
    for path in sorted(come):
        if path not in after:
            after |= walk(nodes, path, come[path])

    entries = dict(before)
    for node in filter(is_altered, list(nodes.changed)):
        for path in node.paths():
            entries[path] = _entry(nodes, b"changed", path, node)
    for path, node in after.items():
        entries[path] = _entry(nodes, b"changed" if path in before else b"created", path, node)
    return [entries[path] for path in sorted(entries)]
