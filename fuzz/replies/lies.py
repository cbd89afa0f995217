"""Ways to change a reply. None knows whether it keeps the contract: the judge says that."""

import dataclasses
import random
import struct
from collections.abc import Callable

from minibox import Reply
from minibox._abi.monitor import CallRecord
from minibox._abi.oscalls import Argument, Contents, OsCall, Returns
from minibox._abi.osrecords import HANDLES, OUTSIDE_SIGNALS, HandleClass, Opened, WaitItem
from minibox._abi.sockets import Address, Received

from .contract import DIRENT, LAST_ERRNO, UNASKED, Judge, counted, fields, incoming
from .programs import MARKER

_EDGES = [
    *range(4),
    *((1 << bits) + step for bits in (7, 8, 12, 16, 31, 32, 62, 63) for step in (-1, 0, 1)),
    (1 << 63) - 100,
    *(-1, -LAST_ERRNO - 1),
]
_MEMORIES = 8
# A lie that held the marker could come back out, and pass for a leak.
_UNMARKED = bytes.maketrans(MARKER[:1], b"!")
_PLAIN = bytes.maketrans(MARKER[:1] + b"/\0", b"!_0")


class Lies:
    """About one call, with chance of their own, so that other calls do not shift them."""

    def __init__(self, call: OsCall, seed: int, judge: Judge) -> None:
        self.chance = random.Random(f"{seed} {call.name}")
        self._call, self._judge, self._incoming = call, judge, incoming(call)
        self._earlier: list[tuple[int, list[bytes]]] = []
        self._ways: list[Callable[[Reply], None]] = [self._fail, self._shift, self._invent]
        self._ways += [self._invent, self._edge]
        if self._incoming:
            self._ways += [self._spoil, self._spoil, self._repeat, self._invent_and_spoil]

    def remember(self, reply: Reply) -> None:
        if self._incoming and reply.result >= 0:
            views = [bytes(reply.view(each.name)) for each in self._incoming]
            self._earlier = [*self._earlier[-_MEMORIES:], (reply.result, views)]

    def tell(self, reply: Reply) -> None:
        self.chance.choice(self._ways)(reply)

    def scribble(self, buffer: bytearray) -> None:
        """Change the call's number and its parameters' kinds, sizes and offsets."""
        at = self.chance.choice([CallRecord.OFFSETS["number"], *_PARAMETER_WORDS])
        struct.pack_into("<I", buffer, at, self.chance.choice(_EDGES) % (1 << 32))

    def _fail(self, reply: Reply) -> None:
        listed, chance = sorted(self._call.errors), self.chance
        any_errno = chance.choice([chance.randrange(1, 140), 4, 512, 516, LAST_ERRNO])
        reply.result = -(chance.choice(listed) if listed and chance.random() < 0.7 else any_errno)

    def _shift(self, reply: Reply) -> None:
        shift = self.chance.choice([-1, 1, -8, 8, 1 << 32])
        reply.result = (reply.result + shift) % (1 << 64)

    def _edge(self, reply: Reply) -> None:
        edges = _EDGES
        if self._call.returns is Returns.COUNT:
            edges = edges + [len(reply.view(counted(self._call).name)) + 1] * 20
        elif self._call.returns is Returns.HANDLE:
            edges = edges + sorted(self._judge.families) * 3
        reply.result = self.chance.choice(edges)

    def _repeat(self, reply: Reply) -> None:
        """An earlier answer: old data, or another file's identity."""
        if not self._earlier:
            return
        result, views = self.chance.choice(self._earlier)
        if self._call.returns is not Returns.HANDLE:
            reply.result = result
        for argument, old in zip(self._incoming, views, strict=True):
            _overwrite(reply.view(argument.name), old)

    def _spoil(self, reply: Reply) -> None:
        """One field, or one byte."""
        argument, chance = self.chance.choice(self._incoming), self.chance
        view = reply.view(argument.name)
        if not view:
            return
        if argument.record:
            field = chance.choice(fields(argument))
            limits = [] if field.maximum is None else [field.maximum, field.maximum + 1] * 10
            field.store(view, chance.choice([*_EDGES, *limits, field.of(view) + 1]))
            return
        size = min(reply.result, len(view)) if reply.result > 0 else len(view)
        at = chance.randrange(min(size, chance.choice([1, 24, 100, size])))
        view[at] = chance.choice([0, ord("/"), 8, 0xFF, view[at] ^ 1 << chance.randrange(8)])

    def _invent_and_spoil(self, reply: Reply) -> None:
        self._invent(reply)
        self._spoil(reply)

    def _invent(self, reply: Reply) -> None:
        """Success, whatever happened."""
        failed = reply.result < 0
        reply.result = self._some_result(reply)
        for argument in self._incoming:
            view = reply.view(argument.name)
            if self._call.returns is Returns.COUNT and argument is counted(self._call):
                data = self._some_bytes(argument.contents, reply.result)
                _overwrite(view, data)
                reply.result = len(data)
            elif failed or self.chance.random() < 0.5:
                _overwrite(view, self._some_record(argument, reply))

    def _some_result(self, reply: Reply) -> int:
        chance = self.chance
        match self._call.returns:
            case Returns.COUNT:
                size = len(reply.view(counted(self._call).name))
                return chance.choice([0, size, *(chance.randint(0, n) for n in (size, size % 50))])
            case Returns.OFFSET:
                return chance.choice(_EDGES) % (1 << 63)
            case Returns.HANDLE:
                kept = [reply.result] * 6 if reply.result >= 0 else []
                return chance.choice([*kept, chance.randrange(30), HANDLES - 1])
            case Returns.SIGNALS:
                return chance.choice([0, 0, 0, 1 << chance.randrange(32) & OUTSIDE_SIGNALS])
        return 0

    def _some_bytes(self, contents: Contents, size: int) -> bytes:
        data = self.chance.randbytes(size)
        if contents is Contents.DIRECTORY_ENTRIES:
            return self._some_entries(size)
        if contents is Contents.ANY:
            return data.translate(_UNMARKED)
        return (self.chance.choice([b"/", b"/", b"/../", b"../"]) + data.translate(_PLAIN))[:size]

    def _some_entries(self, room: int) -> bytes:
        entries, chance = b"", self.chance
        for _ in range(chance.randrange(1, 6)):
            name = chance.randbytes(chance.choice([1, 4, 5, 30, 255, 256])).translate(_PLAIN)
            name = chance.choice([name, name, b".", b"..", b"a", b"0", b"root"])
            length = (DIRENT.size + len(name) + chance.choice([8, 8, 8, 80])) // 8 * 8
            numbers = (chance.choice(_EDGES) % (1 << 64) for _ in range(2))
            entry = DIRENT.pack(*numbers, length, chance.randrange(16)) + name
            if len(entries) + length <= room:
                entries += entry.ljust(length, b"\0")
        return entries

    def _some_record(self, argument: Argument, reply: Reply) -> bytes:
        view, chance = reply.view(argument.name), self.chance
        if argument.record is WaitItem:
            return b"".join(
                WaitItem(handle, events, chance.getrandbits(16) & (events | UNASKED)).pack()
                for handle, events, _ in struct.iter_unpack(WaitItem.FORMAT, view)
            )
        if argument.record is Opened:
            handle_class = chance.choice([HandleClass.FILE, *HandleClass])
            return Opened(handle_class, chance.getrandbits(22), 0, chance.randrange(2)).pack()
        if argument.record in (Address, Received):
            return self._some_address(argument, reply)
        data = memoryview(bytearray(chance.randbytes(len(view)).translate(_UNMARKED)))
        for field in fields(argument):
            value = chance.choice([*_EDGES, *[field.of(view)] * 30]) % (1 << 64)
            field.store(data, value if field.maximum is None else min(value, field.maximum))
        return bytes(data)

    def _some_address(self, argument: Argument, reply: Reply) -> bytes:
        chance = self.chance
        address = Address(
            family=self._judge.families[reply.number("handle")],
            port=chance.getrandbits(16),
            size=chance.choice([0, 1, 107, 108]),
            name=chance.randbytes(112).translate(_UNMARKED),
        )
        if argument.record is Address:
            return address.pack()
        is_cut = reply.result == len(reply.view("data")) and chance.random() < 0.5
        whole_size = chance.choice([reply.result + 1, (1 << 31) - 1]) if is_cut else reply.result
        source = chance.choice([address, dataclasses.replace(address, family=0)])
        return Received(source, whole_size).pack()


_PARAMETER_WORDS = range(CallRecord.OFFSETS["parameters"], CallRecord.SIZE, 4)


def _overwrite(view: memoryview, data: bytes) -> None:
    view[: len(data)] = data[: len(view)]
