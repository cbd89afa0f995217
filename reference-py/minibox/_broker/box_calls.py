"""The OS calls that concern no one file."""

import errno
import select
import struct

from .._abi.channel import MessageKind
from .._abi.debugger import DebugVerb
from .._abi.osrecords import NO_TIMEOUT, Time, WaitItem
from .errors import error
from .session import Session

_WAIT_ITEM = struct.Struct("<" + WaitItem.FORMAT)


def start(session: Session, answer: memoryview) -> None:
    answer[:] = session.start.pack()


def memory(session: Session, pages: int) -> None:
    if pages:
        session.memory.donate(pages)
    else:
        session.memory.reclaim()


def report(session: Session, record: bytes) -> None:
    session.channel.send(MessageKind.REPORT, record)


def unpinned(session: Session, answer: memoryview, offset: int) -> int:
    data = session.unpinned[offset : offset + len(answer)]
    answer[: len(data)] = data
    return len(data)


def anchors(session: Session) -> None:
    """The monitor under this broker stores its own, so there is no copy to load or save."""
    raise error(errno.EIO)


def debug(session: Session, answer: bytes, reply: memoryview) -> None:
    order = session.channel.await_order(answer) if session.options.debugger else None
    if order is None:
        raise error(errno.ENODEV)
    if order.verb == DebugVerb.PATCH:
        session.memory.patch(order.address, order.data[: order.size])
    reply[:] = order.pack()


def clock(session: Session, answer: memoryview) -> None:
    answer[:] = Time(*divmod(session.linux.clock(), 10**9)).pack()


def wait(session: Session, items: memoryview, nanoseconds: int) -> int:
    asked = [(number, events) for number, events, _ in _WAIT_ITEM.iter_unpack(bytes(items))]
    watched = []
    for number, events in asked:
        handle = session.handles.get(number)
        watched.append((handle.fd if handle else -1, events & 0xFFFF))
        if handle is None:
            nanoseconds = 0
    if session.channel.signals:
        nanoseconds = 0
    *found, spoken = session.linux.poll(
        [*watched, (session.channel.fd, select.POLLIN)],
        None if nanoseconds == NO_TIMEOUT else nanoseconds,
    )
    if spoken:
        session.channel.check()
    items[:] = b"".join(
        _WAIT_ITEM.pack(number, events, select.POLLNVAL if fd < 0 else ready)
        for (number, events), (fd, _), ready in zip(asked, watched, found, strict=True)
    )
    return session.channel.take_signals()
