"""What the runtime must do with a reply, by the table of OS calls. It shares no code with it."""

import errno
import select
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from minibox import Reply
from minibox._abi.monitor import Kind
from minibox._abi.oscalls import (
    BY_NAME,
    OS_CALLS,
    Argument,
    Contents,
    OsCall,
    Returns,
)
from minibox._abi.osrecords import (
    HANDLES,
    HELD_WRITES,
    OUTSIDE_SIGNALS,
    START_DIRECTORY,
    Ending,
    HandleClass,
    Opened,
    Start,
    WaitItem,
)
from minibox._abi.schema import Record
from minibox._abi.sockets import Address, Received, SocketOperation

LAST_ERRNO = 4095
UNASKED = select.POLLERR | select.POLLHUP | select.POLLNVAL
DIRENT = struct.Struct("<QQHB")
_NAMES = (SocketOperation.NAME, SocketOperation.PEER)


class Field(NamedTuple):
    offset: int
    size: int
    maximum: int | None

    def of(self, data: bytes | memoryview) -> int:
        return int.from_bytes(data[self.offset : self.offset + self.size], "little")

    def store(self, data: memoryview, value: int) -> None:
        value %= 1 << 8 * self.size
        data[self.offset : self.offset + self.size] = value.to_bytes(self.size, "little")


def _fields(record: type[Record]) -> Iterator[Field]:
    for name, member in record.MEMBERS.items():
        for index in range(0 if member.type == "s" else min(member.length or 1, 3)):
            at = record.OFFSETS[name] + index * member.element_size
            if isinstance(member.type, str):
                yield Field(at, member.element_size, member.maximum)
            else:
                yield from (each._replace(offset=at + each.offset) for each in _fields(member.type))


_RECORDS = {each.record for call in OS_CALLS for each in call.arguments}
_FIELDS = {record: tuple(_fields(record)) if record else () for record in _RECORDS}


def fields(argument: Argument) -> tuple[Field, ...]:
    """The numbers of its record, with only the first three of an array."""
    return _FIELDS[argument.record]


def incoming(call: OsCall) -> list[Argument]:
    return [each for each in call.arguments if each.kind in (Kind.IN, Kind.OUT_IN)]


def counted(call: OsCall) -> Argument:
    """The parameter that a count is about."""
    return next(each for each in call.arguments if each.kind is not Kind.INTEGER)


def accepted(reply: Reply) -> Iterator[tuple[Argument, memoryview]]:
    """The bytes that a reply brings: none with an error, and none past its count."""
    call = BY_NAME[reply.name]
    for argument in incoming(call) if reply.result >= 0 else ():
        is_counted = call.returns is Returns.COUNT and argument is counted(call)
        yield argument, reply.view(argument.name)[: reply.result if is_counted else None]


def _are_entries(data: bytes) -> bool:
    while len(data) > DIRENT.size:
        length = DIRENT.unpack_from(data)[2]
        name, end, _ = data[DIRENT.size : length].partition(b"\0")
        if length > len(data) or length % 8 or not (end and 0 < len(name) < 256) or b"/" in name:
            return False
        data = data[length:]
    return not data


def _are_answers(data: bytes, asked: bytes) -> bool:
    pairs = zip(*(struct.iter_unpack(WaitItem.FORMAT, each) for each in (data, asked)), strict=True)
    return all(got[:2] == put[:2] and not got[2] & ~(put[1] | UNASKED) for got, put in pairs)


def _holds(argument: Argument, data: bytes, truth: Reply) -> bool:
    if any(each.maximum is not None and each.of(data) > each.maximum for each in fields(argument)):
        return False
    match argument.contents:
        case Contents.TEXT:
            return bool(data) and b"\0" not in data
        case Contents.ABSOLUTE_PATH:
            return data.startswith(b"/") and b"\0" not in data
        case Contents.DIRECTORY_ENTRIES:
            return _are_entries(data)
        case Contents.WAIT_ITEMS:
            return _are_answers(data, bytes(truth.view(argument.name)))
        case Contents.OPENED:
            return Opened.unpack(data).handle_class != HandleClass.CLOSED
    return True


class Judge:
    """Follows one run."""

    def __init__(self) -> None:
        self.families: dict[int, int] = {}
        """Each live handle, with its family if it is a socket's."""
        self.excused: set[tuple[Ending, int]] = set()
        """Breaches, by call, that the runtime may or may not come to notice; and lost writes."""

    def breach(self, reply: Reply, truth: Reply) -> Ending | None:
        """Return how the box must end on this reply, if it must."""
        call, result = BY_NAME[reply.name], reply.result
        if -LAST_ERRNO <= result < 0:
            return None if -result in call.errors else Ending.BAD_ERRNO
        if result < 0 or not self._is_possible(call, reply):
            return Ending.BAD_RESULT
        holds = all(_holds(argument, bytes(data), truth) for argument, data in accepted(reply))
        return None if holds and self._suits_its_socket(reply) else Ending.BAD_CONTENTS

    def follow(self, reply: Reply, truth: Reply, is_lie: bool) -> None:
        """Take note of a reply within its contract, which is about to be delivered."""
        call = BY_NAME[reply.name]
        if call.name == "start":
            streams = enumerate(Start.unpack(reply.view("start")).streams)
            self.families = {n: 0 for n, each in streams if each.handle_class != HandleClass.CLOSED}
            self.families[START_DIRECTORY] = 0
        elif call.name == "close":
            self.families.pop(reply.number("handle"), None)
        elif call.returns is Returns.HANDLE and reply.result >= 0:
            self.families[reply.result] = self._family_made(reply)
        elif call.name == "memory" and (reply.result, truth.result) == (0, -errno.ENOMEM):
            self.excused.add((Ending.BAD_RESULT, call.number))
        elif call.name == "write" and reply.number("handle") == HELD_WRITES:
            if reply.result != len(reply.view("data")):
                reason = -reply.result if reply.result < 0 else errno.EIO
                self.excused.add((Ending.WRITE_LOST, reason))
        elif (call.name == "unpinned" and is_lie) or self._has_unused_name(reply):
            self.excused.add((Ending.BAD_CONTENTS, call.number))

    def _is_possible(self, call: OsCall, reply: Reply) -> bool:
        match call.returns:
            case Returns.ZERO:
                return reply.result == 0
            case Returns.COUNT:
                return reply.result <= len(reply.view(counted(call).name))
            case Returns.HANDLE:
                return reply.result < HANDLES and reply.result not in self.families
            case Returns.SIGNALS:
                return not reply.result & ~OUTSIDE_SIGNALS
        return True

    def _family_made(self, reply: Reply) -> int:
        if reply.name == "accept":
            return self.families[reply.number("handle")]
        return reply.number("family") if reply.name == "socket" else 0

    def _suits_its_socket(self, reply: Reply) -> bool:
        if reply.name not in ("accept", "receive", "socket_control"):
            return True
        family = self.families[reply.number("handle")]
        if reply.name == "accept":
            return Address.unpack(reply.view("peer")).family == family
        if reply.name == "receive":
            received = Received.unpack(reply.view("received"))
            fitted = min(received.whole_size, len(reply.view("data")))
            return reply.result == fitted and received.source.family in (family, socket.AF_UNSPEC)
        named = reply.number("operation") in _NAMES and family != socket.AF_UNIX
        return not named or Address.unpack(reply.view("name")).family == family

    def _has_unused_name(self, reply: Reply) -> bool:
        """The runtime keeps the paths of some Unix sockets, and then ignores the OS's."""
        return (
            reply.name == "socket_control"
            and reply.result == 0
            and reply.number("operation") in _NAMES
            and Address.unpack(reply.view("name")).family != self.families[reply.number("handle")]
        )
