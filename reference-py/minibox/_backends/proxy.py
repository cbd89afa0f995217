"""The Python broker as a process that serves calls for a C broker, as `_abi/proxy.py` describes.

It holds a guest's sockets, so that their addresses and errors are the host's. In a transaction on
`kvm` it holds every handle, since the overlay exists only in Python.
"""

import contextlib
import errno
import os
import socket
import struct

from .._abi.channel import Answer, Message, MessageKind
from .._abi.monitor import PAGE_SIZE, CallRecord, Kind
from .._abi.oscalls import BY_NAME, BY_NUMBER, Audience, Returns
from .._abi.osrecords import OS_BUFFER_PAGES, WaitItem
from .._abi.proxy import ProxyKind
from .._broker import box_calls, dispatch
from .._broker.channel import Channel
from .._broker.confine import confine
from .._broker.errors import Dismissed, Failure
from .._broker.session import Session
from .._errors import MiniBoxError
from .._text import shown
from .base import Launch
from .child import CHANNEL_DESCRIPTOR, Child, forked
from .host_session import open_session

_BUFFER_SIZE = OS_BUFFER_PAGES * PAGE_SIZE
_WORD = struct.Struct("<q")
_COMING_IN = {Kind.IN, Kind.OUT_IN}
_ON_SOCKETS = {call.number: call for call in (*dispatch.SOCKET_CALLS, BY_NAME["close"])}
_ALL = {number: call for number, call in BY_NUMBER.items() if call.audience is Audience.POLICY}


class _Link(Channel):
    """The C broker stands in for the launcher."""

    def receive(self) -> tuple[int, bytes]:
        # Asleep in `read`, this process would also be woken when the broker takes its reply.
        self._poller.poll()
        message = Message.unpack(self._read(Message.SIZE))
        if message.size > _BUFFER_SIZE:
            raise Dismissed
        return message.kind, self._read(message.size)

    def ask(self, question: bytes) -> bool:
        self.send(MessageKind.QUESTION, question)
        return self.receive() == (ProxyKind.ANSWER, bytes([Answer.ALLOW]))

    def check(self) -> None:
        """Whatever has come ends a wait, and is read after it."""

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := os.read(self.fd, size - len(data))):
                raise Dismissed
            data += more
        return data


def _call(session: Session, buffer: memoryview, request: bytes) -> bytes:
    buffer[: len(request)] = request
    _, number, _, *fields = dispatch.RECORD.unpack_from(buffer)
    call = (_ALL if session.options.staging else _ON_SOCKETS).get(number)
    if call is None:
        return _WORD.pack(-errno.ENOSYS)
    dispatch.serve(session, buffer)
    (result,) = _WORD.unpack_from(buffer, CallRecord.OFFSETS["result"])
    if result < 0:
        return _WORD.pack(result)
    parts, counted = [_WORD.pack(result)], call.returns is Returns.COUNT
    for kind, size, start in zip(fields[0::3], fields[1::3], fields[2::3], strict=True):
        if kind in _COMING_IN:
            parts.append(bytes(buffer[start:][: result if counted else size]))
        counted = counted and kind == Kind.INTEGER
    return b"".join(parts)


def _wait(session: Session, request: bytes) -> bytes:
    if len(request) % WaitItem.SIZE != _WORD.size:
        return _WORD.pack(-errno.EINVAL)
    items = bytearray(request[_WORD.size :])
    try:
        box_calls.wait(session, memoryview(items), int.from_bytes(request[: _WORD.size], "little"))
    except OSError:
        return _WORD.pack(-errno.ENOMEM)
    return _WORD.pack(0) + items


def _serve(launch: Launch) -> None:
    link, buffer = _Link(CHANNEL_DESCRIPTOR), memoryview(bytearray(_BUFFER_SIZE))
    try:
        session = open_session(launch, link, launch.hosts if launch.staging else b"")
        confine(session.grants, session.network)
    except Failure as failure:
        raise MiniBoxError(str(failure)) from None
    with contextlib.suppress(Dismissed, ConnectionError):
        link.send(ProxyKind.REPLY, b"")
        while True:
            kind, body = link.receive()
            if kind == ProxyKind.REQUEST:
                link.send(ProxyKind.REPLY, _call(session, buffer, body))
            elif kind == ProxyKind.WAIT:
                link.send(ProxyKind.REPLY, _wait(session, body))
    session.conclude()


def start(launch: Launch) -> Child:
    """Return the process once it is ready. Its channel is for the broker's `--proxy-fd`.

    With a staging area it is for `--proxy-all` too.
    """
    child = forked(lambda: _serve(launch), launch.streams if launch.staging else (None, None, None))
    with contextlib.ExitStack() as undo:
        undo.callback(child.close)
        head = child.channel.recv(Message.SIZE, socket.MSG_WAITALL)
        if len(head) < Message.SIZE:
            raise MiniBoxError("the broker's proxy has ended")
        if (message := Message.unpack(head)).kind == MessageKind.FAILED:
            raise MiniBoxError(shown(child.channel.recv(message.size, socket.MSG_WAITALL)))
        undo.pop_all()
    return child
