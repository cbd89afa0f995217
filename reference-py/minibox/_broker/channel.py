"""The broker's end of the channel to the launcher."""

import os
import select
import struct

from .._abi.channel import SIGNAL_HINT, Answer, Message, MessageKind
from .._abi.debugger import DebugOrder
from .._abi.osrecords import OUTSIDE_SIGNALS
from .errors import Dismissed

_MESSAGE = struct.Struct("<" + Message.FORMAT)


class Channel:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.signals = 0
        """Those that the launcher has passed on, and the program has yet to take."""
        self._poller = select.poll()
        self._poller.register(fd, select.POLLIN)

    def send(self, kind: int, body: bytes) -> None:
        unsent = _MESSAGE.pack(kind, len(body)) + body
        try:
            while unsent:
                unsent = unsent[os.write(self.fd, unsent) :]
        except OSError:
            raise Dismissed from None

    def ask(self, question: bytes) -> bool:
        """Whether the policy allows a call. Anything but a plain yes or no ends the run."""
        return self._is_allowed(MessageKind.QUESTION, question)

    def await_order(self, answer: bytes) -> DebugOrder | None:
        """Pass on what a stopped program says, and wait for the debugger."""
        if not self._is_allowed(MessageKind.DEBUG, answer):
            return None
        order = b""
        while len(order) < DebugOrder.SIZE:
            order += self._read(DebugOrder.SIZE - len(order))
        return DebugOrder.unpack(order)

    def _is_allowed(self, kind: int, question: bytes) -> bool:
        self.send(kind, question)
        while (answer := self._hear()) is None:
            pass
        if answer not in (Answer.ALLOW, Answer.DENY):
            raise Dismissed
        return answer == Answer.ALLOW

    def check(self) -> None:
        """Note the signals that have come. The launcher says nothing else unasked."""
        while self._poller.poll(0):
            if self._hear() is not None:
                raise Dismissed

    def take_signals(self) -> int:
        taken, self.signals = self.signals, 0
        if taken:
            self.send(MessageKind.SIGNALS_TAKEN, taken.to_bytes(8, "little"))
        return taken

    def _read(self, most: int) -> bytes:
        try:
            heard = os.read(self.fd, most)
        except OSError:
            raise Dismissed from None
        if not heard:
            raise Dismissed
        return heard

    def _hear(self) -> int | None:
        """The next byte, unless it passes on a signal."""
        heard = self._read(1)
        if heard[0] <= SIGNAL_HINT:
            return heard[0]
        self.signals |= 1 << heard[0] - SIGNAL_HINT - 1 & OUTSIDE_SIGNALS
        return None
