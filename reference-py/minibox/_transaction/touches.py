"""The paths that the program has read and written, on their way to the manifest's rules.

The overlay appends each to a file in the staging area before the program is answered. So whenever
the launcher reads that file, it has all that has happened.
"""

import os
from collections.abc import Iterator

from .listing import walk
from .nodes import Node, Nodes

TOUCHES = b"touches"
"""The launcher makes this file if there are rules."""
READ, WRITE = b"r", b"w"


class Recorder:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._told: set[bytes] = set()
        self._fd: int | None = None
        if os.access(TOUCHES, os.F_OK, dir_fd=nodes.staging):
            self._fd = os.open(TOUCHES, os.O_WRONLY | os.O_APPEND, dir_fd=nodes.staging)

    def note(self, kind: bytes, node: Node) -> None:
        """Under the host's path too, so that moving a file does not hide it."""
        if self._fd is not None:
            for path in filter(None, (node.origin, *node.paths())):
                self._tell(self._fd, kind + path)

    def note_name(self, folder: Node, name: bytes, node: Node | None = None) -> None:
        """A name is made or removed, and with it those of all that is under `node`."""
        if self._fd is not None:
            path = os.path.join(folder.path(), name)
            for each, _ in walk(self._nodes, path, node) if node else [(path, None)]:
                self._tell(self._fd, WRITE + each)

    def _tell(self, fd: int, record: bytes) -> None:
        if record not in self._told:
            self._nodes.take_room()
            # A record that a full disk cuts short must not run into the next.
            unsent = b"\0" + record + b"\0"
            while unsent:
                unsent = unsent[os.write(fd, unsent) :]
            self._told.add(record)


class Reader:
    def __init__(self, staging: int) -> None:
        self._fd = os.open(TOUCHES, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=staging)
        self._rest = b""

    def news(self) -> Iterator[tuple[bytes, bytes]]:
        while data := os.read(self._fd, 1 << 16):
            *records, self._rest = (self._rest + data).split(b"\0")
            yield from ((record[:1], record[1:]) for record in records if record)

    def close(self) -> None:
        os.close(self._fd)
