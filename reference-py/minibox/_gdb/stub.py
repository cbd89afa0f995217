"""Answers gdb's packets by giving the runtime orders.

The runtime asks and the launcher replies, so this is a generator: it yields an order, and is sent
the answer. gdb sets its breakpoints itself, by writing to memory.
"""

import contextlib
import struct
from collections.abc import Generator
from typing import TypeVar

from .._abi.channel import Stopped
from .._abi.debugger import DEBUG_DATA_SIZE, DebugHalt, DebugOrder, DebugThread, DebugVerb
from .._abi.osrecords import ENDING_SHIFT, Ending
from . import registers
from .link import PACKET_SIZE, Link

_Result = TypeVar("_Result")
_Orders = Generator[DebugOrder, bytes, _Result]

_OK, _FAILED, _UNSUPPORTED = b"OK", b"E01", b""
_FEATURES = b"PacketSize=%x;qXfer:features:read+;qXfer:auxv:read+" % PACKET_SIZE
_WORD = struct.Struct("<Q")
_ADDRESS_END = 1 << 64


def _read(address: int, size: int) -> _Orders[bytes]:
    data = b""
    while wanted := min(size - len(data), DEBUG_DATA_SIZE, _ADDRESS_END - address - len(data)):
        part = yield DebugOrder(DebugVerb.READ, address=address + len(data), size=wanted)
        data += part
        if len(part) < wanted:
            break
    return data


def _write(address: int, data: bytes) -> _Orders[bool]:
    for at in range(0, len(data), DEBUG_DATA_SIZE):
        part = data[at : at + DEBUG_DATA_SIZE]
        if (yield DebugOrder(DebugVerb.WRITE, 0, address + at, len(part), part)) == part:
            continue
        # Reading brings the pages in, which the broker cannot.
        if len((yield from _read(address + at, len(part)))) < len(part):
            return False
        if (yield DebugOrder(DebugVerb.PATCH, 0, address + at, len(part), part)) != part:
            return False
    return True


def _thread_from(least_id: int) -> _Orders[DebugThread | None]:
    answer = yield DebugOrder(DebugVerb.THREAD, least_id)
    return DebugThread.unpack(answer) if len(answer) == DebugThread.SIZE else None


def _auxiliary_vector(stack: int) -> _Orders[bytes]:
    """It follows the count of arguments, and two lists that end with zero."""
    words: list[int] = []
    while data := (yield from _read(stack + len(words) * _WORD.size, DEBUG_DATA_SIZE)):
        words += (word for (word,) in _WORD.iter_unpack(data[: len(data) & -_WORD.size]))
        with contextlib.suppress(ValueError):
            pairs = words[words.index(0, words[0] + 2) + 1 :]
            return b"".join(map(_WORD.pack, pairs[: 2 * pairs[::2].index(0) + 2]))
    return b""


def _numbers(text: bytes) -> list[int]:
    numbers = [int(each, 16) for each in text.split(b",")]
    if not all(0 <= number < _ADDRESS_END for number in numbers):
        raise ValueError("out of range")
    return numbers


class Stub:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._halt = DebugHalt()
        self._selected = self._listed = 0
        self._objects = {b"features": registers.TARGET}
        self._is_awaited = False
        self._orders = self._serve()
        next(self._orders)

    def order(self, answer: bytes) -> bytes:
        """Take what the runtime says, and return its next order. It waits for gdb."""
        return self._orders.send(answer).pack()

    def finish(self, status: int, ending: object) -> None:
        """Tell gdb how the run ended, if it is waiting to hear."""
        by_signal = isinstance(ending, Stopped) and ending.value >> ENDING_SHIFT == Ending.SIGNAL
        if self._is_awaited and by_signal:
            self.link.send(b"X%02x" % registers.signal_number(status - 128))
        elif self._is_awaited:
            self.link.send(b"W%02x" % status)

    def _serve(self) -> _Orders[None]:
        last = DebugOrder()
        while last.verb in (DebugVerb.GO, DebugVerb.PASS):
            self._halt = DebugHalt.unpack((yield last).ljust(DebugHalt.SIZE, b"\0"))
            self._selected = self._halt.thread
            if self._is_awaited:
                self.link.send(self._stop_reply())
            elif first := (yield from _thread_from(0)):
                self._objects[b"auxv"] = yield from _auxiliary_vector(first.registers.rsp)
            self._is_awaited = False
            last = yield from self._until_told_to_go()
        while True:
            yield last

    def _until_told_to_go(self) -> _Orders[DebugOrder]:
        while (packet := self.link.receive()) is not None:
            try:
                reply = self._going(packet) or (yield from self._answer(packet))
            except (ValueError, IndexError, struct.error):
                reply = _FAILED
            if isinstance(reply, DebugOrder):
                return reply
            self.link.send(reply)
        return DebugOrder(DebugVerb.DETACH)

    def _stop_reply(self) -> bytes:
        return b"T%02xthread:%x;" % (registers.signal_number(self._halt.signal), self._halt.thread)

    def _going(self, packet: bytes) -> DebugOrder | None:
        if packet.startswith((b"D", b"vKill")):
            self.link.send(_OK)
        if packet.startswith((b"D", b"k", b"vKill")):
            return DebugOrder(DebugVerb.DETACH if packet[:1] == b"D" else DebugVerb.KILL)
        if not packet.startswith(b"vCont;"):
            return None
        actions = [each.partition(b":") for each in packet.split(b";")[1:]]
        stepped = [thread for action, _, thread in actions if action[:1] in b"sS"]
        thread = max(int(stepped[0] or b"0", 16), 0) or self._halt.thread if stepped else 0
        passes = any(action[:1] in b"CS" for action, _, _ in actions)
        order = DebugOrder(DebugVerb.PASS if passes else DebugVerb.GO, thread & 0xFFFF_FFFF)
        self._is_awaited = True
        return order

    def _thread(self, number: int) -> _Orders[DebugThread]:
        thread = yield from _thread_from(number & 0xFFFF_FFFF)
        if thread is None or thread.id != number:
            raise ValueError("no such thread")
        return thread

    def _answer(self, packet: bytes) -> _Orders[bytes]:
        kind, rest = packet[:1], packet[1:]
        match kind:
            case b"?":
                return self._stop_reply()
            case b"H":
                if rest[:1] == b"g":
                    self._selected = max(int(rest[1:], 16), 0) or self._halt.thread
                return _OK
            case b"T":
                yield from self._thread(int(rest, 16))
                return _OK
            case b"g":
                return registers.pack((yield from self._thread(self._selected))).hex().encode()
            case b"G":
                old = yield from self._thread(self._selected)
                new = registers.changed(old, bytes.fromhex(rest.decode())).pack()
                yield DebugOrder(DebugVerb.SET_THREAD, size=len(new), data=new)
                return _OK
            case b"m":
                address, size = _numbers(rest)
                return (yield from _read(address, min(size, PACKET_SIZE))).hex().encode() or _FAILED
            case b"M":
                place, _, digits = rest.partition(b":")
                done = yield from _write(_numbers(place)[0], bytes.fromhex(digits.decode()))
                return _OK if done else _FAILED
        return (yield from self._answer_query(packet))

    def _answer_query(self, packet: bytes) -> _Orders[bytes]:
        match packet.replace(b",", b":").split(b":"):
            case [b"qSupported", *_]:
                return _FEATURES
            case [b"vCont?"]:
                return b"vCont;c;C;s;S"
            case [b"qAttached", *_]:
                return b"0"
            case [b"qC"]:
                return b"QC%x" % self._halt.thread
            case [b"qfThreadInfo" | b"qsThreadInfo" as query]:
                self._listed = 0 if query == b"qfThreadInfo" else self._listed
                thread = yield from _thread_from(self._listed + 1 & 0xFFFF_FFFF)
                self._listed = thread.id if thread else self._listed
                return b"m%x" % thread.id if thread else b"l"
            case [b"qThreadExtraInfo", number]:
                return (yield from self._thread(int(number, 16))).name.rstrip(b"\0").hex().encode()
            case [b"qXfer", name, b"read", _, offset, size] if name in self._objects:
                part = self._objects[name][int(offset, 16) :][: int(size, 16)]
                return b"m" + part if part else b"l"
        return _UNSUPPORTED
