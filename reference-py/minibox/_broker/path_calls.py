"""The OS calls on a file that a path or a handle names.

Each holds the file first, and then checks and changes that very file.
"""

import errno
import os
import stat as modes
import struct

from .._abi.channel import Refusal
from .._abi.osrecords import Stat
from .errors import Refused, error
from .handle_calls import give
from .handles import describe
from .kernel import AT_EACCESS, AT_SYMLINK_NOFOLLOW, U32, signed
from .session import Session
from .tree import Descriptor, Place

SET_ID = modes.S_ISUID | modes.S_ISGID
O_UNNAMED = os.O_TMPFILE & ~os.O_DIRECTORY
O_CREATING = os.O_CREAT | O_UNNAMED

_STAT = struct.Struct("<" + Stat.FORMAT)
_PATH_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
# Linux ignores flags that it does not know. So does the box, and also O_ASYNC, which would signal
# the broker, and O_DIRECT, for which the parameter buffer is not aligned.
_OPEN_FLAGS = (
    os.O_ACCMODE | O_CREATING | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_NONBLOCK
    | os.O_SYNC | os.O_NOATIME | os.O_DIRECTORY | os.O_NOFOLLOW
)  # fmt: skip


def open_flags(flags: int) -> int:
    """The flags of `open` that count."""
    return flags & (_PATH_FLAGS if flags & os.O_PATH else _OPEN_FLAGS)


def check_flags(flags: int, known: int) -> None:
    # The complement of an `IntFlag` would leave out the bits above its last member.
    if flags & ~int(known):
        raise error(errno.EINVAL)


def refuse_set_id(mode: int) -> None:
    """Root's writes leave these bits in place, so a file that has them is not touched at all."""
    if mode & SET_ID and not modes.S_ISDIR(mode):
        raise Refused(Refusal.FORBIDDEN)


def _hold_visible(session: Session, place: Place) -> Descriptor:
    session.grants.find(place, Refusal.READ)
    return session.tree.hold(place)


def _hold_writable(session: Session, place: Place) -> Descriptor:
    session.grants.find(place, Refusal.WRITE)
    if not session.grants.is_own_socket(place):
        session.grants.allow(place, Refusal.WRITE)
    return session.tree.hold(place)


def _writes(flags: int) -> bool:
    return bool(flags & (os.O_ACCMODE | os.O_TRUNC))


def _check_open(session: Session, place: Place, flags: int, mode: int) -> int:
    """Apply Linux's rules and the grants, in Linux's order. Return the flags to open with."""
    if flags & os.O_CREAT and flags & (os.O_DIRECTORY | O_UNNAMED):
        raise error(errno.EINVAL)
    if flags & O_UNNAMED and not (flags & os.O_DIRECTORY and flags & os.O_ACCMODE):
        raise error(errno.EINVAL)
    need = Refusal.WRITE if _writes(flags) or flags & os.O_CREAT else Refusal.READ
    session.grants.reach(place, need)
    if flags & os.O_CREAT and place.slash and place.last not in (b".", b"..", b"/"):
        raise error(errno.EISDIR)
    if flags & os.O_CREAT and place.status is None:
        session.grants.allow(place, need)
        refuse_set_id(mode)
        return flags

    found = session.grants.find(place, need).st_mode
    if flags & os.O_CREAT and flags & os.O_EXCL:
        raise error(errno.EEXIST)
    if flags & os.O_DIRECTORY and not modes.S_ISDIR(found):
        raise error(errno.ENOTDIR)
    if flags & os.O_PATH and place.path:
        return flags
    if modes.S_ISLNK(found):
        raise error(errno.ELOOP)
    if modes.S_ISDIR(found) and need is Refusal.WRITE and not flags & O_UNNAMED:
        raise error(errno.EISDIR)
    if not _writes(flags):
        session.grants.allow(place, Refusal.READ)
        return flags & ~os.O_CREAT
    session.grants.allow(place, Refusal.WRITE)
    refuse_set_id(found)
    refuse_set_id(mode if flags & O_CREATING else 0)
    return flags


def _open_place(session: Session, place: Place, flags: int, mode: int) -> int:
    if not flags & os.O_PATH:
        flags |= os.O_NONBLOCK | os.O_NOCTTY
    mode = mode if flags & O_CREATING else 0
    try:
        if place.handle:
            return session.linux.reopen(place.handle.fd, flags, mode)
        return session.linux.open(*session.tree.beneath(place.path), flags, mode)
    except OSError as failure:
        is_fifo = place.status is not None and modes.S_ISFIFO(place.status.st_mode)
        if failure.errno == errno.ENXIO and is_fifo:
            raise error(errno.EAGAIN) from None
        raise


def open(session: Session, place: Place, flags: int, mode: int, answer: memoryview) -> int:
    mode = modes.S_IMODE(mode)
    flags = _check_open(session, place, open_flags(flags), mode)
    session.handles.check_room()
    fd = _open_place(session, place, flags, mode)
    try:
        status = session.tree.status(fd)
        if _writes(flags):
            refuse_set_id(status.st_mode)  # Another file may have taken the name.
        handle = describe(fd, place.path, flags, status)
    except OSError:
        session.linux.close(fd)
        raise
    handle.removed = bool(flags & O_UNNAMED or (place.handle and place.handle.removed))
    answer[:] = handle.opened.pack()
    return session.handles.add(handle)


def stat(session: Session, place: Place, flags: int, answer: memoryview) -> None:
    check_flags(flags, AT_SYMLINK_NOFOLLOW)
    with _hold_visible(session, place) as fd:
        found = session.linux.stat(fd)
    answer[:] = _STAT.pack(
        found.st_dev,
        found.st_ino,
        found.st_nlink,
        found.st_mode,
        found.st_uid,
        found.st_gid,
        found.st_blksize,
        found.st_rdev,
        found.st_size,
        found.st_blocks,
        *divmod(found.st_atime_ns, 10**9),
        *divmod(found.st_mtime_ns, 10**9),
        *divmod(found.st_ctime_ns, 10**9),
    )


def statfs(session: Session, place: Place, answer: memoryview) -> None:
    with _hold_visible(session, place) as fd:
        answer[:] = session.linux.statfs(fd).pack()


def access(session: Session, place: Place, mode: int, flags: int) -> None:
    check_flags(mode, os.R_OK | os.W_OK | os.X_OK)
    check_flags(flags, AT_SYMLINK_NOFOLLOW | AT_EACCESS)
    need = Refusal.WRITE if mode & os.W_OK else Refusal.READ
    found = session.grants.find(place, need).st_mode
    if mode & (os.R_OK | os.W_OK):
        session.grants.allow(place, need)
    if mode & os.W_OK:
        refuse_set_id(found)
    with session.tree.hold(place) as fd:
        session.linux.access(fd, mode, flags & AT_EACCESS)


def readlink(session: Session, target: memoryview, place: Place) -> int:
    if not target:
        raise error(errno.EINVAL)
    if not modes.S_ISLNK(session.grants.find(place, Refusal.READ).st_mode) and place.last:
        raise error(errno.EINVAL)
    with session.tree.hold(place) as fd:
        return give(target, session.linux.readlink(fd, len(target)))


def chmod(session: Session, place: Place, mode: int, flags: int) -> None:
    check_flags(flags, AT_SYMLINK_NOFOLLOW)
    with _hold_writable(session, place) as fd:
        kind = modes.S_IFMT(os.fstat(fd).st_mode)
        if modes.S_ISLNK(kind):
            raise error(errno.EOPNOTSUPP)
        refuse_set_id(kind | modes.S_IMODE(mode))
        session.linux.chmod(fd, modes.S_IMODE(mode))


def chown(session: Session, place: Place, uid: int, gid: int, flags: int) -> None:
    check_flags(flags, AT_SYMLINK_NOFOLLOW)
    with _hold_writable(session, place) as fd:
        session.linux.chown(fd, uid & U32, gid & U32)


def utimes(session: Session, place: Place, times: bytes, flags: int) -> None:
    check_flags(flags, AT_SYMLINK_NOFOLLOW)
    with _hold_writable(session, place) as fd:
        session.linux.utimes(fd, times)


def truncate(session: Session, place: Place, size: int) -> None:
    if signed(size) < 0:
        raise error(errno.EINVAL)
    if place.handle and not place.last:
        session.linux.ftruncate(place.handle.fd, size)  # Linux checks that it is open to write.
        return
    with _hold_writable(session, place) as fd:
        refuse_set_id(session.tree.status(fd).st_mode)
        session.linux.truncate(fd, size)
