"""The OS calls on an open handle. The grants were applied when it was opened.

A standard stream shares its flags with the caller, so it is never made non-blocking. Instead it is
read only when `poll` allows, and written in pieces that a writable pipe always has room for.
"""

import errno
import fcntl
import os
import select
import struct
import termios

from .._abi.osrecords import (
    NO_OFFSET,
    STREAMS,
    ControlOperation,
    HandleClass,
    HeldWrite,
    Lock,
    LockOperation,
)
from .errors import error
from .handles import Handle
from .kernel import signed
from .session import Session, plug_streams

FLOCK = struct.Struct("<hh4xqqi4x")
_WHOLE_LOCKS = {
    fcntl.F_RDLCK: fcntl.LOCK_SH,
    fcntl.F_WRLCK: fcntl.LOCK_EX,
    fcntl.F_UNLCK: fcntl.LOCK_UN,
}
_RANGE_LOCKS: dict[int, int] = {
    LockOperation.SET: fcntl.F_SETLK,
    LockOperation.TEST: fcntl.F_GETLK,
    LockOperation.SET_OWN: fcntl.F_OFD_SETLK,
    LockOperation.TEST_OWN: fcntl.F_OFD_GETLK,
}
_QUERIES: dict[int, tuple[int, int]] = {
    ControlOperation.TERMINAL: (termios.TCGETS, 36),
    ControlOperation.WINDOW: (termios.TIOCGWINSZ, 8),
    ControlOperation.UNREAD: (termios.FIONREAD, 4),
}


def give(answer: memoryview, data: bytes) -> int:
    """Store what fits, but report the whole count: only an OS that lies gives too much."""
    fitting = data[: len(answer)]
    answer[: len(fitting)] = fitting
    return len(data)


def _is_ready(handle: Handle, events: int) -> bool:
    poller = select.poll()
    poller.register(handle.fd, events)
    return bool(poller.poll(0))


def _could_block(handle: Handle, size: int, offset: int, wrong_access: int) -> bool:
    """Calls that Linux refuses or finishes at once need no `poll`, which might never allow them."""
    right_way = handle.opened.flags & os.O_ACCMODE != wrong_access
    return handle.may_block and right_way and size > 0 and offset == NO_OFFSET


def _position(offset: int) -> int | None:
    return None if offset == NO_OFFSET else signed(offset)


def close(session: Session, handle: Handle) -> None:
    session.handles.remove(handle.number)
    try:
        session.linux.close(handle.fd)
    finally:
        if handle.fd < STREAMS:
            plug_streams()


def read(session: Session, handle: Handle, data: memoryview, offset: int) -> int:
    waits = _could_block(handle, len(data), offset, os.O_WRONLY)
    if waits and not _is_ready(handle, select.POLLIN):
        raise error(errno.EAGAIN)
    return give(data, session.linux.read(handle.fd, len(data), _position(offset)))


def write(session: Session, handle: Handle, data: bytes, offset: int) -> int:
    # What the box opened itself is non-blocking, and takes as much as it has room for.
    if handle.path or not _could_block(handle, len(data), offset, os.O_RDONLY):
        return session.linux.write(handle.fd, data, _position(offset))
    done = 0
    while done < len(data):
        piece = data[done : done + select.PIPE_BUF]
        try:
            if not _is_ready(handle, select.POLLOUT):
                raise error(errno.EAGAIN)
            written = session.linux.write(handle.fd, piece, None)
        except OSError:
            if done:
                break
            raise
        done += written
        if written != len(piece):
            break
    return done


def _write_whole(session: Session, handle: Handle, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        position = _position(offset if offset == NO_OFFSET else offset + done)
        if not (written := session.linux.write(handle.fd, data[done:], position)):
            raise error(errno.EIO)
        done += written


def held_writes(session: Session, data: bytes) -> int:
    """`write` with `HELD_WRITES` for a handle."""
    end = 0
    while end < len(data):
        start = end + HeldWrite.SIZE
        if start > len(data):
            raise error(errno.EINVAL)
        held = HeldWrite.unpack(data[end:start])
        end = start + held.size
        if end > len(data):
            raise error(errno.EINVAL)
        handle = session.handles.get(held.handle)
        if not handle or handle.opened.handle_class != HandleClass.FILE:
            raise error(errno.EBADF)
        _write_whole(session, handle, data[start:end], held.offset)
    return end


def seek(session: Session, handle: Handle, offset: int, whence: int) -> int:
    return session.linux.seek(handle.fd, signed(offset), signed(whence, 32))


def readdir(session: Session, handle: Handle, entries: memoryview) -> int:
    return give(entries, session.linux.getdents(handle.fd, len(entries)))


def locate(session: Session, handle: Handle, path: memoryview) -> int:
    if handle.removed or not handle.path:
        raise error(errno.ENOENT)
    if len(handle.path) > len(path):
        raise error(errno.ENAMETOOLONG)
    return give(path, handle.path)


def allocate(session: Session, handle: Handle, flags: int, offset: int, size: int) -> None:
    session.linux.allocate(handle.fd, flags, signed(offset), signed(size))


def sync(session: Session, handle: Handle, data_only: int) -> None:
    session.linux.sync(handle.fd, bool(data_only))


def lock(session: Session, handle: Handle, operation: int, record: memoryview) -> None:
    asked = Lock.unpack(bytes(record))
    if operation > max(LockOperation) or asked.type > fcntl.F_UNLCK or asked.whence > os.SEEK_END:
        raise error(errno.EINVAL)
    if operation == LockOperation.WHOLE:
        session.linux.flock(handle.fd, _WHOLE_LOCKS[asked.type] | fcntl.LOCK_NB)
        return
    packed = FLOCK.pack(asked.type, asked.whence, asked.start, asked.length, signed(asked.pid, 32))
    found = session.linux.lock(handle.fd, _RANGE_LOCKS[operation], packed)
    record[:] = Lock(*FLOCK.unpack(found)).pack()


def control(
    session: Session, handle: Handle, operation: int, argument: int, answer: memoryview
) -> None:
    found = b""
    if operation == ControlOperation.SET_APPEND:
        session.linux.set_append(handle.fd, bool(argument))
    elif operation in _QUERIES and len(answer) >= _QUERIES[operation][1]:
        found = session.linux.query(handle.fd, *_QUERIES[operation])
    else:
        raise error(errno.EINVAL)
    give(answer, found.ljust(len(answer), b"\0"))
