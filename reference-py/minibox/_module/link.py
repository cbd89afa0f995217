"""A host's way to one module, which knows nothing of gates; and that way over a byte stream."""

import contextlib
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from .._abi.module import (
    LINK_FAILED,
    LINK_LINE_SIZE,
    MODULE_MEMORY_LIMIT,
    LinkAction,
    LinkAnswer,
    LinkRequest,
)
from .._abi.monitor import BUFFER_PAGES, PAGE_SIZE
from .._errors import MiniBoxError
from .._launch.root import root_secret
from .._text import shown
from .files import ModuleFile

_BUFFER_LIMIT = BUFFER_PAGES * PAGE_SIZE


@dataclass(frozen=True)
class Loading:
    """What to load, and how."""

    file: ModuleFile
    memory: int
    state: Path

    def root(self) -> bytes | None:
        """The root secret, for a monitor that has no TPM and a module that needs one."""
        try:
            return root_secret(self.state) if self.file.needs_root else None
        except OSError as error:
            raise MiniBoxError(f"state {shown(bytes(self.state))}: {error.strerror}") from None


class Answer(NamedTuple):
    """As a `LinkAnswer`, with its bytes."""

    status: int = 0
    stop: int = 0
    value: int = 0
    data: bytes = b""


class Link(Protocol):
    identity: bytes

    def ask(self, action: LinkAction, argument: int = 0, data: bytes = b"") -> Answer:
        """Make any request but `LOAD`. If the link has ended, raise `MiniBoxError`."""

    def close(self) -> None:
        """Destroy the module."""


def _receive(stream: socket.socket, size: int, limit: int) -> bytes:
    data = bytearray()
    while len(data) < size <= limit and (more := stream.recv(size - len(data))):
        data += more
    if len(data) < size:
        raise EOFError
    return bytes(data)


class StreamLink:
    """`explain` says why the other end has gone. That end may be a guest, which is not trusted."""

    def __init__(
        self,
        stream: socket.socket,
        loading: Loading,
        explain: Callable[[], str],
        resources: contextlib.ExitStack,
    ) -> None:
        self._stream, self._explain = stream, explain
        self._buffer_pages = loading.file.interface.buffer_pages
        # Whatever a host has made the default for its own sockets.
        stream.settimeout(None)
        image = bytes(loading.file.image.contents)
        self.identity = self.ask(LinkAction.LOAD, loading.memory, image).data
        if self.identity != loading.file.identity():
            raise MiniBoxError("the monitor's identity for the module is not that of its file")
        self._resources = resources.pop_all()

    def ask(self, action: LinkAction, argument: int = 0, data: bytes = b"") -> Answer:
        request = LinkRequest(action, self._buffer_pages, argument, len(data))
        # A server that has failed may still have said why.
        with contextlib.suppress(ConnectionError):
            self._stream.sendall(request.pack() + data, socket.MSG_NOSIGNAL)
        try:
            answer = LinkAnswer.unpack(_receive(self._stream, LinkAnswer.SIZE, LinkAnswer.SIZE))
            data = _receive(self._stream, answer.size, _BUFFER_LIMIT)
        except (EOFError, ConnectionError):
            raise MiniBoxError(self._explain()) from None
        if answer.status == LINK_FAILED:
            raise MiniBoxError(shown(data[:LINK_LINE_SIZE]))
        return Answer(answer.status, answer.stop, answer.value, data)

    def close(self) -> None:
        self._resources.close()


def serve(stream: socket.socket, load: Callable[[bytes, int], Link]) -> None:
    """Be the other end, until the host closes its own. `load` takes an image and its memory."""

    def next_request(limit: int) -> tuple[LinkRequest, bytes]:
        request = LinkRequest.unpack(_receive(stream, LinkRequest.SIZE, LinkRequest.SIZE))
        return request, _receive(stream, request.size, limit)

    def tell(answer: Answer) -> None:
        head = LinkAnswer(answer.status, answer.stop, answer.value, len(answer.data))
        stream.sendall(head.pack() + answer.data, socket.MSG_NOSIGNAL)

    stream.settimeout(None)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            request, image = next_request(MODULE_MEMORY_LIMIT)
            with contextlib.closing(load(image, request.argument)) as link:
                tell(Answer(data=link.identity))
                while True:
                    request, data = next_request(_BUFFER_LIMIT)
                    tell(link.ask(LinkAction(request.action), request.argument, data))
        except MiniBoxError as error:
            line = str(error).encode(errors="replace")
            tell(Answer(LINK_FAILED, data=line[:LINK_LINE_SIZE]))
