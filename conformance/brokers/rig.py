"""One broker, with the test as its monitor, its MIEE and its launcher."""

import mmap
import os
import select
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from minibox._abi.channel import Answer, Message, MessageKind
from minibox._abi.hypercalls import BY_NUMBER, Status
from minibox._abi.monitor import PAGE_SIZE, CallRecord, Stop
from minibox._abi.osrecords import OS_BUFFER_PAGES
from minibox._broker import Options, arena_pages

from . import relay, wire

BUFFER_SIZE = OS_BUFFER_PAGES * PAGE_SIZE
TOKEN, TAG, HANDLE, IDENTITY = (11, 12), 13, (21, 22), (1, 2, 3, 4)
PATIENCE_SECONDS = 120

_ENTRIES = ("start", "resume", "reply")
_ADDRESSED = ("donate", "add", "finalize", "reclaim", "share", *_ENTRIES)

Hypercall = tuple[str | int, ...]
"""A name and the arguments after the handle, with a page of the arena in place of an address."""


class Ended(Exception):
    """The broker has exited."""


class Ending(NamedTuple):
    messages: list[tuple[MessageKind, bytes]]
    hypercalls: list[Hypercall]


def obliging(hypercall: Hypercall) -> tuple[int, ...]:
    """A monitor that grants everything: the status, then the results."""
    return Status.OK, *{"create": HANDLE, "finalize": IDENTITY}.get(str(hypercall[0]), ())


class Rig:
    def __init__(
        self,
        broker: Callable[[Options], None],
        options: Options,
        top: Path,
        streams: list[int | None],
        prepare: Callable[[], None],
    ) -> None:
        self.top = top
        self.monitor = obliging
        self.policy: Callable[[wire.Event], int] = lambda _: Answer.ALLOW
        self.hypercalls: list[Hypercall] = []
        self.messages: list[tuple[MessageKind, bytes]] = []
        self.events: list[wire.Event] = []
        self.status: int | None = None
        self.address = self.arena_pages = 0

        self._link, link = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel, channel = socket.socketpair()
        self._listening = options.channel >= 0
        arena, image = os.memfd_create("arena"), os.memfd_create("image")
        os.ftruncate(arena, arena_pages(options) * PAGE_SIZE)
        self.arena = mmap.mmap(arena, 0)
        os.write(image, options.image)
        ends = [channel.fileno() if self._listening else None, link.fileno(), arena, image]
        self.pid = relay.spawn(broker, options, [*streams, *ends], prepare)
        for fd in (link.detach(), channel.detach(), arena, image):
            os.close(fd)

    def settle(self) -> None:
        """Serve the broker until it enters the MIEE."""
        while True:
            number, *words = self._receive()
            if number == relay.OPENED:
                self.address, self.arena_pages = words[:2]
                self._link.send(relay.pack(0, *TOKEN, TAG))
                continue
            hypercall = self._decode(number, words)
            self.hypercalls.append(hypercall)
            if hypercall[0] in _ENTRIES:
                return
            self._link.send(relay.pack(*self.monitor(hypercall)))

    def leave(self, stop: int, value: int = 0, status: Status = Status.OK) -> None:
        """Return from the hypercall that entered the MIEE."""
        self._link.send(relay.pack(status, stop, value))

    def post(self, request: bytes) -> None:
        self.arena[: len(request)] = request
        self.leave(Stop.CALLED)

    def result(self) -> int:
        at = CallRecord.OFFSETS["result"]
        return int.from_bytes(self.arena[at : at + 8], "little", signed=True)

    def probe(self, number: int, *arguments: int | bytes) -> int:
        """Have the broker's process make a system call behind its own back. Return the errno."""
        words = []
        for argument in arguments:
            if isinstance(argument, bytes):
                self.arena[: len(argument) + 1] = argument + b"\0"
            words.append(self.address if isinstance(argument, bytes) else argument)
        self._link.send(relay.pack(relay.PROBE + number, *words))
        return self._receive()[1]

    def hint(self, byte: int) -> None:
        self._channel.send(bytes([byte]))

    def hang_up(self) -> None:
        self._channel.close()
        self._listening = False

    def finish(self) -> Ending:
        """Serve the broker until it exits, which it must do without entering the MIEE again."""
        try:
            self.settle()
        except Ended:
            return Ending(self.messages, self.hypercalls)
        raise AssertionError(f"the broker went on with {self.hypercalls[-1]}")

    def close(self) -> None:
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._reap()
        for end in (self._link, self._channel, self.arena):
            end.close()

    def _decode(self, number: int, words: list[int]) -> Hypercall:
        if number == relay.UNPINNED:
            return "unpin", words[0]
        call = BY_NUMBER[number]
        words = words[: sum(argument.words for argument in call.arguments)]
        if call.name != "create":
            assert tuple(words[:2]) == HANDLE
            words = words[2:]
        if call.name in _ADDRESSED:
            words[0], misaligned = divmod(words[0] - self.address, PAGE_SIZE)
            pages = {"add": 2, "finalize": None}.get(call.name, 1)
            assert not misaligned
            assert 0 <= words[0] <= self.arena_pages - (words[pages] if pages else 1)
        return call.name, *words

    def _receive(self) -> list[int]:
        """The next words on the link. Whatever was sent on the channel before is read first."""
        while True:
            ends = [self._link, self._channel] if self._listening else [self._link]
            ready = select.select(ends, [], [], PATIENCE_SECONDS)[0]
            assert ready, "the broker hangs"
            if self._channel in ready:
                self._hear()
            elif words := self._link.recv(relay.WORDS.size):
                return list(relay.WORDS.unpack(words))
            elif self._listening:
                self._hear()
            else:
                self._reap()
                raise Ended

    def _hear(self) -> None:
        head = self._channel.recv(Message.SIZE, socket.MSG_WAITALL)
        if not head:
            self._listening = False
            return
        message = Message.unpack(head)
        kind, body = MessageKind(message.kind), self._channel.recv(message.size, socket.MSG_WAITALL)
        if kind not in (MessageKind.QUESTION, MessageKind.CALL):
            self.messages.append((kind, body.replace(bytes(self.top), b"@")))
            return
        self.events.append(wire.event(kind, body, bytes(self.top)))
        if kind is MessageKind.QUESTION:
            self._channel.send(bytes([self.policy(self.events[-1])]))

    def _reap(self) -> None:
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
