"""The process that serves one run's files. It and the launcher exchange the channel's `Message`."""

import os
import socket
import stat
from collections.abc import Sequence
from typing import IO

from ..._abi.channel import Message, MessageKind
from ..._abi.osrecords import STREAMS
from ..._backends.base import Launch
from ..._backends.child import CHANNEL_DESCRIPTOR, forked
from ..._backends.host_session import open_session
from ..._broker.channel import Channel
from ..._broker.confine import confine
from ..._broker.errors import Failure
from ..._broker.grants import Grants
from ..._broker.handles import describe_stream
from ..._errors import MiniBoxError
from ..._text import shown
from . import file_requests, name_requests, protocol  # noqa: F401 - they declare their handlers
from .view import View

IMAGE_DESCRIPTOR = CHANNEL_DESCRIPTOR + 1
ANCHORS_DESCRIPTOR = 7
"""In the guest. In this process it follows the image."""
_SERVED_INSIDE = (b"/dev/null", b"/dev/zero", b"/dev/urandom")


class FileServer:
    """Serves the grants, and as /proc/N the image and the streams and anchors that are given."""

    def __init__(
        self, launch: Launch, streams: Sequence[int | None], image: int, anchors: int | None
    ) -> None:
        source, output, errors = streams
        extra = [image] if anchors is None else [image, anchors]
        self._child = forked(lambda: _serve(launch), (source, output, errors), extra)
        self._replies = self._child.channel.makefile("rb")
        try:
            self._reply()
        except BaseException:
            self.close()
            raise

    def answer(self, request: bytes) -> bytes:
        self._child.channel.sendall(_framed(request), socket.MSG_NOSIGNAL)
        return self._reply()

    def conclude(self) -> None:
        """Let the process end by itself, once the guest has no more requests."""
        self._child.channel.shutdown(socket.SHUT_WR)
        self._child.wait()

    def close(self) -> None:
        self._child.close()
        self._replies.close()

    def _reply(self) -> bytes:
        reply = _receive(self._replies)
        if reply is None:
            raise MiniBoxError("the process that serves the host's files has ended")
        return reply


def _framed(data: bytes) -> bytes:
    return Message(size=len(data)).pack() + data


def _receive(stream: IO[bytes]) -> bytes | None:
    if len(head := stream.read(Message.SIZE)) < Message.SIZE:
        return None
    message = Message.unpack(head)
    data = stream.read(message.size)
    if message.kind == MessageKind.FAILED:
        raise MiniBoxError(shown(data))
    return data if len(data) == message.size else None


def _refuse_special_files(grants: Grants) -> None:
    """The guest would open a FIFO or a device of its own in place of the host's."""
    for path in sorted(grants.readable - grants.loose - set(_SERVED_INSIDE)):
        if stat.S_IFMT(grants.tree.look(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise Failure(
                f"{os.fsdecode(path)}: a guest can be granted only files and folders; "
                "use a standard stream instead"
            )


def _open_view(launch: Launch) -> View:
    # Before anything else can take the number.
    anchors = describe_stream(IMAGE_DESCRIPTOR + 1)
    try:
        session = open_session(launch, Channel(CHANNEL_DESCRIPTOR))
        _refuse_special_files(session.grants)
        confine(session.grants)
    except Failure as failure:
        raise MiniBoxError(str(failure)) from None
    streams = {number: session.handles.get(number) for number in range(STREAMS)}
    streams[IMAGE_DESCRIPTOR] = describe_stream(IMAGE_DESCRIPTOR)
    streams[ANCHORS_DESCRIPTOR] = anchors
    return View(session, {number: handle for number, handle in streams.items() if handle})


def _serve(launch: Launch) -> None:
    with (
        open(CHANNEL_DESCRIPTOR, "rb", closefd=False) as requests,
        open(CHANNEL_DESCRIPTOR, "wb", closefd=False) as replies,
    ):
        view, reply = _open_view(launch), b""
        while True:
            replies.write(_framed(reply))
            replies.flush()
            if (request := _receive(requests)) is None:
                view.session.conclude()
                return
            reply = protocol.answer(view, request)
