"""The handles that the program holds. It never learns a descriptor's number."""

import errno
import fcntl
import heapq
import os
import stat
from collections import deque
from dataclasses import dataclass, field

from .._abi.osrecords import HANDLES, PATH_SIZE, START_DIRECTORY, HandleClass, Opened
from .._abi.sockets import HEARD_PEERS
from .addresses import Endpoint
from .errors import error


@dataclass(slots=True)
class Socket:
    family: int
    type: int
    local: bytes = b""
    """As text: what it was bound to."""
    peer: bytes = b""
    """As text: what it is connected to."""
    serves: bool = False
    """It was bound under a `--listen` grant, so anyone may reach it."""
    heard: deque[Endpoint] = field(default_factory=lambda: deque(maxlen=HEARD_PEERS))
    """The senders of the latest datagrams, the newest first."""


@dataclass(slots=True)
class Handle:
    fd: int
    path: bytes
    """Resolved, and the source of its rights. Empty for a standard stream, which has none."""
    opened: Opened
    is_folder: bool
    may_block: bool
    """Reading and writing must ask `poll` first."""
    removed: bool = False
    """The path no longer leads here."""
    number: int = 0
    socket: Socket | None = None


def describe(fd: int, path: bytes, flags: int, status: os.stat_result | None = None) -> Handle:
    """A handle for what the box has opened, where the program had asked for these flags."""
    status = status or os.fstat(fd)
    if flags & os.O_PATH:
        kind = HandleClass.PATH
    elif stat.S_ISREG(status.st_mode):
        kind = HandleClass.FILE
    elif stat.S_ISDIR(status.st_mode):
        kind = HandleClass.DIRECTORY
    else:
        kind = HandleClass.STREAM
    shown = fcntl.fcntl(fd, fcntl.F_GETFL) & ~os.O_NONBLOCK | flags & os.O_NONBLOCK
    # Linux would have held `open` until a FIFO had a writer. Until then, `poll` hides its end.
    may_block = kind is HandleClass.STREAM and not flags & os.O_NONBLOCK
    opened = Opened(kind, shown, status.st_dev, status.st_ino)
    return Handle(fd, path, opened, stat.S_ISDIR(status.st_mode), may_block)


def describe_socket(fd: int, socket: Socket) -> Handle:
    return Handle(fd, b"", Opened(), is_folder=False, may_block=False, socket=socket)


def describe_stream(fd: int) -> Handle | None:
    """A handle for a standard stream, unless the caller had closed it.

    A descriptor that `exec` would close is this process's own, and only took the vacant number.
    """
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    if not os.get_inheritable(fd):
        return None
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)
    opened = Opened(HandleClass.STREAM, flags, status.st_dev, status.st_ino)
    return Handle(fd, b"", opened, is_folder=False, may_block=not stat.S_ISREG(status.st_mode))


class Handles:
    """New handles take the lowest free number after those that the program starts with."""

    def __init__(self, first: list[Handle | None]) -> None:
        self._open = {number: handle for number, handle in enumerate(first) if handle}
        for number, handle in self._open.items():
            handle.number = number
        self._freed: list[int] = []
        self._unused = START_DIRECTORY + 1
        self.get = self._open.get

    def file(self, number: int) -> Handle | None:
        """To the calls on files, a socket is no handle."""
        handle = self.get(number)
        return None if handle and handle.socket else handle

    def check_room(self) -> None:
        if not self._freed and self._unused == HANDLES:
            raise error(errno.EMFILE)

    def add(self, handle: Handle) -> int:
        if self._freed:
            number = heapq.heappop(self._freed)
        else:
            number, self._unused = self._unused, self._unused + 1
        handle.number = number
        self._open[number] = handle
        return number

    def remove(self, number: int) -> None:
        del self._open[number]
        if number > START_DIRECTORY:
            heapq.heappush(self._freed, number)

    def note_removal(self, path: bytes) -> None:
        for handle in self._open.values():
            if handle.path == path:
                handle.removed = True

    def note_moves(self, *moves: tuple[bytes, bytes]) -> None:
        """Follow renames that happened at once, each from an old path to a new one."""
        for handle in self._open.values():
            for old, new in moves:
                if not handle.removed and (handle.path + b"/").startswith(old + b"/"):
                    moved = new + handle.path[len(old) :]
                    if len(moved) > PATH_SIZE:
                        handle.removed = True
                    else:
                        handle.path = moved
                    break
