"""A lying OS: the caller's function, which may rewrite each reply before the box gets it."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ._abi.channel import Message
from ._abi.monitor import CallRecord, Kind
from ._abi.oscalls import BY_NUMBER
from ._abi.osrecords import Start

if TYPE_CHECKING:
    from ._broker import Linux

_RESULT = slice(CallRecord.OFFSETS["result"], CallRecord.OFFSETS["result"] + 8)
# How long the function may take to return once its program is gone.
_GRACE_SECONDS = 1.0


class Reply:
    """An OS call that has been made, on its way back. `docs/reference/os-calls.md` lists them."""

    # So that a misspelt attribute is an error, and not a lie that is never told.
    __slots__ = ("_buffer", "_call", "_parameters")

    def __init__(self, buffer: bytearray | memoryview) -> None:
        record = CallRecord.unpack(buffer)
        self._buffer, self._call = memoryview(buffer), BY_NUMBER[record.number]
        self._parameters = {
            argument.name: (argument.kind, parameter)
            for argument, parameter in zip(self._call.arguments, record.parameters, strict=False)
        }

    @property
    def name(self) -> str:
        """The call's, as a policy sees it."""
        return self._call.name

    @property
    def result(self) -> int:
        """A count, a handle or zero; or a negated errno. Set it to any 64-bit number."""
        return int.from_bytes(self._buffer[_RESULT], "little", signed=True)

    @result.setter
    def result(self, value: int) -> None:
        if not -(1 << 63) <= value < 1 << 64:
            raise ValueError(f"the result {value} does not fit in 64 bits")
        self._buffer[_RESULT] = (value % (1 << 64)).to_bytes(8, "little")

    def number(self, parameter: str) -> int:
        """Return an integer parameter, unsigned."""
        return self._find(parameter, is_number=True)[0]

    def view(self, parameter: str) -> memoryview:
        """Return any other parameter. Write to it to change the bytes that go into the box."""
        start, size = self._find(parameter, is_number=False)
        return self._buffer[start : start + size]

    def __repr__(self) -> str:
        return f"<Reply to {self.name}: {self.result}>"

    def _find(self, name: str, is_number: bool) -> tuple[int, int]:
        fitting = {
            each: parameter
            for each, (kind, parameter) in self._parameters.items()
            if (kind is Kind.INTEGER) == is_number
        }
        if name not in fitting:
            kind, others = "number" if is_number else "view", ", ".join(fitting) or "none"
            raise KeyError(f"`{self.name}` has no {kind} {name!r}; it has {others}")
        return fitting[name].value, fitting[name].size


def _with_single_writes(reply: Reply) -> Reply:
    """Withhold the offer of held writes, so that a lie about a write reaches the program."""
    if reply.name == "start":
        start = reply.view("start")
        start[:] = replace(Start.unpack(start), takes_held_writes=0).pack()
    return reply


def _answer(line: socket.socket, lie: Callable[[Reply], object]) -> None:
    with line.makefile("rb") as stream:
        while len(head := _unless_gone(stream.read, Message.SIZE)) == Message.SIZE:
            size = Message.unpack(head).size
            if len(buffer := bytearray(_unless_gone(stream.read, size))) < size:
                return
            lie(_with_single_writes(Reply(buffer)))
            with contextlib.suppress(ConnectionError):
                line.sendall(buffer, socket.MSG_NOSIGNAL)


def _unless_gone(read: Callable[[int], bytes], size: int) -> bytes:
    try:
        return read(size)
    except ConnectionError:
        return b""


@contextlib.contextmanager
def lying(lie: Callable[[Reply], object]) -> Iterator["Linux"]:
    """Yield the OS for one run. What `lie` raises ends that run, and is raised again here."""
    from ._broker.tap import Tap

    ours, theirs = socket.socketpair()
    raised: list[BaseException] = []

    def serve() -> None:
        with ours:
            try:
                _answer(ours, lie)
            except BaseException as error:
                raised.append(error)

    thread = threading.Thread(target=serve, name="minibox-os", daemon=True)
    thread.start()
    try:
        yield Tap(theirs.fileno())
    finally:
        theirs.close()
        thread.join(_GRACE_SECONDS)
        if raised:
            raise raised[0]
