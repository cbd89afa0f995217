"""The OS calls: all that the service runtime can ask of a broker, and what it accepts back.

A result is a negated errno from the call's list, or what the call's rule allows. A reply with an
errno carries nothing else. A broker turns an errno that is not on the list into `EIO`, answers a
request of the wrong shape with `EINVAL`, and an unknown number with `ENOSYS`.

A call that takes a `directory` and a `path` starts a relative path at that handle. An empty path
means the handle itself, whatever it leads to; a call that makes or removes a name gives `ENOENT`.
Only `wait` blocks for long: a call that would gives `EAGAIN`.

A socket's handle is good for `close`, `wait` and the calls from `bind` on; to the others it is no
handle. Those calls give `ENOTSOCK` for any other handle, the standard streams included.
"""

import enum
import errno
from typing import NamedTuple

from .debugger import DEBUG_DATA_SIZE, DebugOrder
from .monitor import Kind
from .osrecords import (
    IO_SIZE,
    PATH_SIZE,
    Lock,
    Opened,
    Report,
    Start,
    Stat,
    StatFs,
    Time,
    Times,
    WaitItem,
)
from .schema import Constant, Described, Record
from .sockets import SOCKET_IO_SIZE, Address, OptionValue, Received

OS_CALL_LIMIT = Constant(42, "The set of OS calls is closed, and never larger than this.")


class Returns(Described):
    """What a result may be, besides an errno."""

    ZERO = 0, "Zero."
    COUNT = 1, "At most the size of the call's first bytes. Only that many are taken."
    OFFSET = 2, "Any number that is not negative."
    HANDLE = 3, "A handle below `HANDLES` that is not in use."
    SIGNALS = 4, "Some of `OUTSIDE_SIGNALS`."


class Contents(Described):
    """A rule for the bytes that come in, beyond the limits of their record's fields."""

    ANY = 0, "None."
    TEXT = 1, "At least one byte, and no NUL."
    ABSOLUTE_PATH = 2, "As `TEXT`, starting with a slash."
    DIRECTORY_ENTRIES = (
        3,
        "Whole `linux_dirent64` records, aligned to 8, each with a terminated name of 1 to 255 "
        "bytes and no slash.",
    )
    WAIT_ITEMS = 4, "As `WaitItem` says."
    OPENED = 5, "The class is not `CLOSED`."


class Audience(enum.Enum):
    """Whether policies and traces see a call."""

    POLICY = "It is made for the program: policies are asked, and it is traced."
    BOX = "It keeps the box itself going: policies and traces do not see it."


class Argument(NamedTuple):
    """A parameter. Bytes are one `record`, or any whole number of them up to `limit` bytes."""

    name: str
    kind: Kind
    record: type[Record] | None = None
    limit: int | None = None
    contents: Contents = Contents.ANY

    @property
    def unit(self) -> int:
        """The size must be a multiple of this."""
        return self.record.SIZE if self.record else 1

    @property
    def sizes(self) -> range:
        """Every size that is valid."""
        if self.kind is Kind.INTEGER:
            return range(1)
        if self.limit is None:
            return range(self.unit, self.unit + 1)
        return range(0, self.limit + 1, self.unit)


class OsCall(NamedTuple):
    number: int
    name: str
    arguments: tuple[Argument, ...]
    errors: frozenset[int]
    doc: str
    returns: Returns = Returns.ZERO
    audience: Audience = Audience.POLICY


def _integers(names: str) -> tuple[Argument, ...]:
    return tuple(Argument(name, Kind.INTEGER) for name in names.split())


def _place(prefix: str = "") -> tuple[Argument, ...]:
    path = Argument(f"{prefix}path", Kind.OUT, limit=PATH_SIZE)
    return (*_integers(f"{prefix}directory"), path)


def _address() -> tuple[Argument, ...]:
    return Argument("address", Kind.OUT, Address), Argument("path", Kind.OUT, limit=PATH_SIZE)


def _errors(names: str = "") -> frozenset[int]:
    return frozenset(getattr(errno, name) for name in f"EACCES EINVAL EIO ENOMEM {names}".split())


_LOOKUP = "EBADF ENOENT ENOTDIR ELOOP ENAMETOOLONG EMFILE ENFILE ESTALE EPERM"
_CHANGE = f"{_LOOKUP} EROFS ENOSPC EDQUOT EBUSY EOPNOTSUPP"
_CREATE = f"{_CHANGE} EEXIST EMLINK"
_STORE = "EBADF ENOSPC EDQUOT EFBIG EROFS EPERM ESTALE"
_SOCKET = "EBADF ENOTSOCK EOPNOTSUPP ENOBUFS EPERM"
# What the network can do to a socket at any time. The next call on it is told.
_NETWORK = (
    f"{_SOCKET} ECONNREFUSED ECONNRESET ECONNABORTED ETIMEDOUT EPIPE ENETDOWN ENETUNREACH "
    "ENETRESET EHOSTDOWN EHOSTUNREACH ENONET EPROTO ENOPROTOOPT EMSGSIZE ENOTCONN"
)
_REACH = f"{_NETWORK} {_LOOKUP} EAGAIN EAFNOSUPPORT EADDRNOTAVAIL EISCONN EPROTOTYPE"

OS_CALLS = (
    OsCall(
        0,
        "start",
        (Argument("start", Kind.IN, Start),),
        frozenset(),
        "Learn what the program inherits.",
        audience=Audience.BOX,
    ),
    OsCall(
        1,
        "memory",
        _integers("pages"),
        frozenset({errno.ENOMEM}),
        "Ask the broker to donate at least this many pages. Zero invites it to reclaim spare ones.",
        audience=Audience.BOX,
    ),
    OsCall(
        2,
        "report",
        (Argument("report", Kind.OUT, Report),),
        frozenset(),
        "Tell the user something.",
        audience=Audience.BOX,
    ),
    OsCall(3, "clock", (Argument("time", Kind.IN, Time),), _errors(), "Read the wall clock."),
    OsCall(
        4,
        "wait",
        (
            Argument("items", Kind.OUT_IN, WaitItem, IO_SIZE, Contents.WAIT_ITEMS),
            *_integers("nanoseconds"),
        ),
        _errors("EBADF"),
        "Wait until a handle is ready, a signal has come or the time has passed, and take the "
        "signals. It may return early for no reason. With no items and no time it only takes the "
        "signals, and policies and traces do not see it.",
        Returns.SIGNALS,
    ),
    OsCall(
        5,
        "open",
        (
            *_place(),
            *_integers("flags mode"),
            Argument("opened", Kind.IN, Opened, contents=Contents.OPENED),
        ),
        _errors(f"{_CREATE} EISDIR ENXIO ENODEV ETXTBSY EFBIG EOVERFLOW EAGAIN"),
        "As `openat`. Opening a FIFO that has no reader, to write, gives `EAGAIN`.",
        Returns.HANDLE,
    ),
    OsCall(6, "close", _integers("handle"), _errors(_STORE), "Give up a handle."),
    OsCall(
        7,
        "read",
        (*_integers("handle"), Argument("data", Kind.IN, limit=IO_SIZE), *_integers("offset")),
        _errors("EBADF EAGAIN EISDIR ESPIPE ESTALE ECONNRESET ENOTCONN ENXIO EOVERFLOW"),
        "As `pread`, or as `read` with `NO_OFFSET`.",
        Returns.COUNT,
    ),
    OsCall(
        8,
        "write",
        (*_integers("handle"), Argument("data", Kind.OUT, limit=IO_SIZE), *_integers("offset")),
        _errors(f"{_STORE} EAGAIN EPIPE ESPIPE ECONNRESET ENOTCONN ENXIO"),
        "As `pwrite`, or as `write` with `NO_OFFSET`. With `HELD_WRITES`, make each write whole "
        "and in order, and stop at the first error.",
        Returns.COUNT,
    ),
    OsCall(
        9,
        "seek",
        _integers("handle offset whence"),
        _errors("EBADF ESPIPE ENXIO EOVERFLOW"),
        "As `lseek`.",
        Returns.OFFSET,
    ),
    OsCall(
        10,
        "stat",
        (*_place(), *_integers("flags"), Argument("stat", Kind.IN, Stat)),
        _errors(f"{_LOOKUP} EOVERFLOW"),
        "As `fstatat`. The one flag is `AT_SYMLINK_NOFOLLOW`.",
    ),
    OsCall(
        11,
        "statfs",
        (*_place(), Argument("statfs", Kind.IN, StatFs)),
        _errors(f"{_LOOKUP} EOVERFLOW"),
        "As `statfs`.",
    ),
    OsCall(
        12,
        "access",
        (*_place(), *_integers("mode flags")),
        _errors(f"{_LOOKUP} EROFS ETXTBSY"),
        "As `faccessat2`, for what both Linux and the grants allow.",
    ),
    OsCall(
        13,
        "readdir",
        (
            *_integers("handle"),
            Argument("entries", Kind.IN, limit=IO_SIZE, contents=Contents.DIRECTORY_ENTRIES),
        ),
        _errors("EBADF ENOENT ENOTDIR ESTALE"),
        "As `getdents64`.",
        Returns.COUNT,
    ),
    OsCall(
        14,
        "readlink",
        (Argument("target", Kind.IN, limit=PATH_SIZE, contents=Contents.TEXT), *_place()),
        _errors(_LOOKUP),
        "As `readlinkat`.",
        Returns.COUNT,
    ),
    OsCall(
        15,
        "locate",
        (
            *_integers("handle"),
            Argument("path", Kind.IN, limit=PATH_SIZE, contents=Contents.ABSOLUTE_PATH),
        ),
        _errors("EBADF ENOENT ENAMETOOLONG"),
        "Return the resolved path of a handle, as `getcwd` needs it.",
        Returns.COUNT,
    ),
    OsCall(16, "mkdir", (*_place(), *_integers("mode")), _errors(_CREATE), "As `mkdirat`."),
    OsCall(17, "mkfifo", (*_place(), *_integers("mode")), _errors(_CREATE), "As `mkfifoat`."),
    OsCall(18, "unlink", _place(), _errors(f"{_CHANGE} EISDIR"), "As `unlinkat`."),
    OsCall(
        19,
        "rmdir",
        _place(),
        _errors(f"{_CHANGE} ENOTEMPTY EEXIST"),
        "As `unlinkat` with `AT_REMOVEDIR`.",
    ),
    OsCall(
        20,
        "rename",
        (*_place(), *_place("new_"), *_integers("flags")),
        _errors(f"{_CREATE} EISDIR ENOTEMPTY EXDEV"),
        "As `renameat2`. The flags are `RENAME_NOREPLACE` and `RENAME_EXCHANGE`.",
    ),
    OsCall(
        21,
        "link",
        (*_place(), *_place("new_"), *_integers("flags")),
        _errors(f"{_CREATE} EXDEV"),
        "As `linkat`. The one flag is `AT_SYMLINK_FOLLOW`.",
    ),
    OsCall(
        22,
        "symlink",
        (*_place(), Argument("target", Kind.OUT, limit=PATH_SIZE)),
        _errors(_CREATE),
        "As `symlinkat`.",
    ),
    OsCall(
        23,
        "chmod",
        (*_place(), *_integers("mode flags")),
        _errors(_CHANGE),
        "As `fchmodat`. The one flag is `AT_SYMLINK_NOFOLLOW`.",
    ),
    OsCall(
        24,
        "chown",
        (*_place(), *_integers("uid gid flags")),
        _errors(_CHANGE),
        "As `fchownat`. The one flag is `AT_SYMLINK_NOFOLLOW`.",
    ),
    OsCall(
        25,
        "utimes",
        (*_place(), Argument("times", Kind.OUT, Times), *_integers("flags")),
        _errors(_CHANGE),
        "As `utimensat`. The one flag is `AT_SYMLINK_NOFOLLOW`.",
    ),
    OsCall(
        26,
        "truncate",
        (*_place(), *_integers("size")),
        _errors(f"{_CHANGE} EFBIG EISDIR ETXTBSY"),
        "As `truncate`, or as `ftruncate` with an empty path.",
    ),
    OsCall(
        27,
        "allocate",
        _integers("handle flags offset size"),
        _errors(f"{_STORE} EOPNOTSUPP ENODEV ESPIPE EISDIR ETXTBSY"),
        "As `fallocate`.",
    ),
    OsCall(
        28,
        "sync",
        _integers("handle data_only"),
        _errors(_STORE),
        "As `fsync`, or as `fdatasync`.",
    ),
    OsCall(
        29,
        "lock",
        (*_integers("handle operation"), Argument("lock", Kind.OUT_IN, Lock)),
        _errors("EBADF EAGAIN ENOLCK EOVERFLOW"),
        "Do a `LockOperation`.",
    ),
    OsCall(
        30,
        "control",
        (*_integers("handle operation argument"), Argument("answer", Kind.IN, limit=64)),
        _errors("EBADF ENOTTY EPERM"),
        "Do a `ControlOperation`.",
    ),
    OsCall(
        31,
        "socket",
        _integers("family type"),
        _errors("EAFNOSUPPORT ESOCKTNOSUPPORT EPROTONOSUPPORT EMFILE ENFILE ENOBUFS EPERM"),
        "As `socket`, with the type's usual protocol.",
        Returns.HANDLE,
    ),
    OsCall(
        32,
        "bind",
        (*_integers("handle"), *_address(), *_integers("mode")),
        _errors(f"{_SOCKET} {_CHANGE} EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENODEV"),
        "As `bind`. A Unix socket's file gets the mode.",
    ),
    OsCall(
        33,
        "listen",
        _integers("handle backlog"),
        _errors(f"{_SOCKET} EADDRINUSE"),
        "As `listen`, on a socket that `bind` has given a granted address.",
    ),
    OsCall(
        34,
        "accept",
        (*_integers("handle"), Argument("peer", Kind.IN, Address)),
        _errors(f"{_NETWORK} EAGAIN EMFILE ENFILE"),
        "As `accept`.",
        Returns.HANDLE,
    ),
    OsCall(
        35,
        "connect",
        (*_integers("handle"), *_address()),
        _errors(f"{_REACH} EINPROGRESS EALREADY EADDRINUSE"),
        "As `connect` on a socket that does not block.",
    ),
    OsCall(
        36,
        "send",
        (
            *_integers("handle"),
            Argument("data", Kind.OUT, limit=SOCKET_IO_SIZE),
            *_address(),
            *_integers("flags"),
        ),
        _errors(f"{_REACH} EDESTADDRREQ"),
        "As `sendto`. Only a datagram takes an address. The flags are `MSG_OOB` and `MSG_MORE`.",
        Returns.COUNT,
    ),
    OsCall(
        37,
        "receive",
        (
            *_integers("handle"),
            Argument("data", Kind.IN, limit=SOCKET_IO_SIZE),
            *_integers("flags"),
            Argument("received", Kind.IN, Received),
        ),
        _errors(f"{_NETWORK} EAGAIN"),
        "As `recvfrom`. The flags are `MSG_OOB` and `MSG_PEEK`. Descriptors are dropped.",
        Returns.COUNT,
    ),
    OsCall(
        38,
        "socket_control",
        (
            *_integers("handle operation argument"),
            Argument("value", Kind.OUT_IN, OptionValue),
            Argument("name", Kind.IN, Address),
        ),
        _errors(f"{_NETWORK} EADDRNOTAVAIL"),
        "Do a `SocketOperation`.",
    ),
    OsCall(
        39,
        "unpinned",
        (Argument("data", Kind.IN, limit=IO_SIZE), *_integers("offset")),
        frozenset({errno.EIO}),
        "Read the image's `Unpinned` data, as `pread` would.",
        Returns.COUNT,
        Audience.BOX,
    ),
    OsCall(
        40,
        "anchors",
        (),
        _errors("EBADMSG"),
        "Load the table of anchors into the monitor, or else store its latest change, where the OS "
        "keeps that table. `EBADMSG` means that it is not the monitor's.",
        audience=Audience.BOX,
    ),
    OsCall(
        41,
        "debug",
        (
            Argument("answer", Kind.OUT, limit=DEBUG_DATA_SIZE),
            Argument("order", Kind.IN, DebugOrder),
        ),
        frozenset({errno.ENODEV}),
        "Wait for the [debugger](channel.md#a-debugger)'s next order. Only a `DEBUG` image makes "
        "this call. `ENODEV` means that there is no debugger.",
        audience=Audience.BOX,
    ),
)

BY_NAME = {call.name: call for call in OS_CALLS}
BY_NUMBER = {call.number: call for call in OS_CALLS}
