"""Requests for every OS call: mostly plausible, so that they get far, and some misshapen."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from conformance.brokers import wire
from conformance.brokers.rig import BUFFER_SIZE, Rig
from conformance.brokers.samples import NAMES, held, some_open_flags, some_path
from conformance.brokers.sockets import LOCAL, NOWHERE, at, unix
from conformance.brokers.twins import HERE, localized, lock
from minibox._abi.monitor import PARAMETERS, CallRecord, Kind, Parameter
from minibox._abi.oscalls import BY_NAME, OS_CALLS, Argument, OsCall
from minibox._abi.osrecords import (
    HANDLES,
    HELD_WRITES,
    IO_SIZE,
    NO_OFFSET,
    Report,
    Time,
    Times,
    WaitItem,
)
from minibox._abi.sockets import Address, OptionValue, SocketOperation, SocketOption
from minibox._broker.dispatch import SOCKET_CALLS

_EDGES = [-1, 1 << 31, 1 << 32, (1 << 32) + 4, 1 << 62, (1 << 63) - 1, 1 << 63, HANDLES]
_UTIME_OMIT = (1 << 30) - 2
_MAPPED = f"::ffff:{LOCAL}"
# A peer's process id is not the same for both brokers.
_OPTIONS = [each for each in SocketOption if each is not SocketOption.SO_PEERCRED]
_STANDARD_ERROR = 2
_ON_FILES = [*OS_CALLS, *[BY_NAME[name] for name in ("open", "rename")] * 4]
_ON_SOCKETS = [*SOCKET_CALLS * 2, *(BY_NAME[name] for name in ("close", "read", "write", "wait"))]

_CHOICES: dict[str, Sequence[wire.Argument]] = {
    "directory": [HERE] * 12 + list(range(10)),
    "handle": [0, 1, *range(4, 12), *range(4, 7)],
    "flags": [0] * 8 + [1, 2, 3, 4, 0x100, 0x200, 0x400, 0x1000],
    "mode": [0o755, 0o700, 0o4755, 0o2700, 0o60700],
    "uid": [-1, -1, -1, 0],
    "gid": [-1, -1, -1, 0],
    "offset": [0, 3, NO_OFFSET, NO_OFFSET],
    "nanoseconds": [0, 1],
    "pages": [0, 1, 600],
    "data": [b"", b"data", b"d" * IO_SIZE],
    "times": [Times(Time(5), Time(-6, n)).pack() for n in (7, 10**9, _UTIME_OMIT)],
    "lock": [lock(kind, start, 2) for kind in range(4) for start in (-1, 0, 1)],
    "report": [Report(1).pack()],
}
_SOCKET_CHOICES: dict[str, Sequence[wire.Argument]] = {
    "handle": [*range(4, 14), *list(range(7, 11)) * 5],
    "family": [socket.AF_UNIX, socket.AF_INET, socket.AF_INET6] * 3 + [0, socket.AF_NETLINK],
    "type": [socket.SOCK_STREAM, socket.SOCK_DGRAM] * 3 + [socket.SOCK_RAW, socket.SOCK_SEQPACKET],
    "flags": [0] * 8 + [1, 2, 4, socket.MSG_MORE, socket.MSG_FASTOPEN],
    "operation": [*SocketOperation, len(SocketOperation)],
    "argument": [*range(4), *range(4), *_OPTIONS],
    "value": [OptionValue((n, n)).pack() for n in (0, 1, 64, (1 << 32) - 1)],
    # How much of a large message a socket takes depends on the moment.
    "data": [b"", b"data"],
}


class Requests:
    """`ports` are those of the trial's own sockets on loopback. No other is ever named."""

    def __init__(self, random: Random, ports: Sequence[int]) -> None:
        self._random, self._ports = random, ports
        self._calls = random.choice([_ON_FILES, _ON_FILES, _ON_FILES, _ON_SOCKETS])

    def next(self) -> tuple[OsCall, Callable[[Rig], wire.Request]]:
        random = self._random
        call = random.choice(self._calls)
        given = [each for each in call.arguments if each.kind is not Kind.IN or each.limit]
        values = {each.name: self._value(call, each) for each in given}
        if "address" in values:
            values["address"], values["path"] = self._address()
        if call.name == "write" and random.random() < 0.4:
            values["handle"], values["data"] = HELD_WRITES, self._held_writes()
        # Standard error stays open for what a sanitizer may have to say, and holds nothing else.
        for name in values.keys() & {"handle", "directory"}:
            values[name] = 0 if values[name] == _STANDARD_ERROR else values[name]
        misshape = self._misshaping() if random.random() < 0.1 else None

        def build(rig: Rig) -> wire.Request:
            request = wire.request(call.name, *localized(values.values(), rig.top))
            return misshape(request) if misshape else request

        return call, build

    def _held_writes(self) -> bytes:
        random = self._random
        handles, offsets = [0, 1, *range(4, 12), *[6] * 12], [0, 3, NO_OFFSET, 1 << 63]
        data = b"".join(
            held(random.choice(handles), b"held"[: random.randrange(5)], random.choice(offsets))
            for _ in range(random.randrange(4))
        )
        return data[: random.choice([None, None, None, -1, -8])]

    def _misshaping(self) -> Callable[[wire.Request], wire.Request]:
        random = self._random
        index, field = random.randrange(PARAMETERS), random.choice(["kind", "size", "value"])
        wrong = random.choice([0, 1, 3, 8, 4096, BUFFER_SIZE - 8, BUFFER_SIZE, (1 << 32) - 8])
        number = random.choice([None] * 9 + [len(OS_CALLS), 1 << 32, (1 << 64) - 1])

        def misshape(request: wire.Request) -> wire.Request:
            parameters = [*request.parameters, *[Parameter()] * PARAMETERS][:PARAMETERS]
            if (parameters[index].kind, field) != (Kind.INTEGER, "value"):
                parameters[index] = replace(parameters[index], **{field: wrong})
            # What is left in the buffer differs between the brokers, and a wrong size may show it.
            body = request.body.ljust(BUFFER_SIZE - CallRecord.SIZE, b"\0")
            return wire.Request(number or request.number, tuple(parameters), body)

        return misshape

    def _value(self, call: OsCall, argument: Argument) -> wire.Argument:
        random, name = self._random, argument.name.removeprefix("new_")
        if argument.kind is Kind.INTEGER and name != "nanoseconds" and random.random() < 0.04:
            return random.choice(_EDGES)
        if argument.kind is Kind.IN:
            assert argument.limit
            return random.choice([0, 1, 36, min(4095, argument.limit), argument.limit])
        if call in SOCKET_CALLS and name in _SOCKET_CHOICES:
            return random.choice(_SOCKET_CHOICES[name])
        if name == "path" and random.random() < 0.3:
            return f"rw/{random.choice(['e', 'f', 'f', 'to-f', 'new', 'newer'])}"
        if name in ("path", "target"):
            top = random.choice(["rw/", "rw/", "rw/", "ro/", "", "", "@/home/", "../", "rw/../"])
            return top + some_path(random, [*NAMES, "rw", "ro", "out", "fifo", "tool", "x" * 256])
        if (call.name, name) == ("open", "flags"):
            return some_open_flags(random)
        if (call.name, name) == ("access", "mode"):
            return random.choice([0, 2, 4])
        if name == "items":
            item = WaitItem(random.randrange(12), random.choice([1, 4, 0xFFFF_FFFF]))
            return item.pack() * random.choice([0, 1, 3])
        return random.choice(_CHOICES.get(name, range(6)))

    def _address(self) -> tuple[bytes, str]:
        random = self._random
        port = random.choice([0, 0, *self._ports])
        name = random.choice(["own", "own", "own", "to-own", "stranger", "rw/to-stranger", "no"])
        family = random.choice([0, 1, 2, 10, socket.AF_NETLINK, 1 << 16 | 2])
        odd = replace(Address.unpack(at(0)[0]), family=family, port=random.choice([0, 1 << 16]))
        odd = replace(odd, scope=random.randrange(2), size=random.randrange(200))
        return random.choice(
            [
                *[at(port), unix(f"@/home/{name}")] * 4,
                *[NOWHERE] * 3,
                at(port, _MAPPED),
                at(0, "::1"),
                (odd.pack(), random.choice(["", "", "own", "@/home/own\0"])),
            ]
        )
