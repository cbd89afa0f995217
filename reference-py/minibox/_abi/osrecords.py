"""Constants and layouts that the service runtime shares with the brokers.

Flags, modes, poll events, signals and errno values are those of x86-64 Linux.
"""

import signal

from .attest import NONCE_SIZE, QUOTE_SIZE, Outcome
from .schema import Constant, Described, Record, i64, nested, octets, u32, u64

IO_SIZE = Constant(128 * 1024, "The most bytes that one call reads or writes.")
PATH_SIZE = Constant(4095, "The longest path. Paths cross with no terminator and hold no NUL.")
OS_BUFFER_PAGES = Constant(33, "Pages in the brokers' parameter buffer; every OS call fits.")
HANDLES = Constant(65536, "Handles are below this.")
STREAMS = Constant(3, "Handles 0, 1 and 2 start as the standard streams.")
START_DIRECTORY = Constant(3, "The handle that starts as the caller's directory, as by `O_PATH`.")
GROUPS = Constant(64, "The most supplementary groups that the program is told of.")
NO_OFFSET = Constant((1 << 64) - 1, "As an offset: use and move the handle's own position.")
HELD_WRITES = Constant(
    (1 << 64) - 2, "As the handle of `write`: the data is a series of `HeldWrite`."
)
NO_TIMEOUT = Constant((1 << 64) - 1, "As a timeout: wait for as long as it takes.")
CODE_SIZE = Constant(16, "Bytes of code in a report.")
OUTSIDE_SIGNALS = Constant(
    sum(
        1 << signal.Signals[f"SIG{name}"] - 1
        for name in ("HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "CONT", "WINCH")
    ),
    "The signals that can come from outside, with bit n - 1 for signal n. None is a fault.",
)

_I63 = (1 << 63) - 1


class HandleClass(Described):
    """How the runtime must treat a handle."""

    CLOSED = 0, "There is no such handle: the caller had closed this standard stream."
    FILE = 1, "A regular file that the box opened. The runtime may keep the position."
    DIRECTORY = 2, "A directory, open for listing."
    PATH = 3, "Only a place in the tree (`O_PATH`)."
    STREAM = 4, "Anything else, and every standard stream. The OS keeps the position."


class Opened(Record):
    """What a new handle leads to."""

    handle_class: int = u32("A `HandleClass`.", maximum=max(HandleClass))
    flags: int = u32("The access mode and status flags, as `F_GETFL` gives them.")
    device: int = u64("With `inode`, tells which handles share a file.")
    inode: int = u64()


class Start(Record):
    """What the program inherits from the caller. None of it is measured."""

    uid: int = u32()
    euid: int = u32()
    gid: int = u32()
    egid: int = u32()
    umask: int = u32("The runtime applies it; the broker creates with exact modes.", maximum=0o777)
    group_count: int = u32(maximum=GROUPS)
    groups: tuple[int, ...] = u32(length=GROUPS)
    memory_limit: int = u64("The bytes that the box may hold.", maximum=_I63)
    reserve_limit: int = u64(
        "The larger of that and the host's memory. Linux refuses one larger allocation at once.",
        maximum=_I63,
    )
    streams: tuple[Opened, ...] = nested(Opened, length=STREAMS)
    nonce_size: int = u64("Zero if no evidence is wanted.", maximum=NONCE_SIZE)
    nonce: bytes = octets(NONCE_SIZE)
    takes_held_writes: int = u32("Zero if anyone looks at single writes.", maximum=1)
    limits_file_size: int = u32("The broker has an `RLIMIT_FSIZE`.", maximum=1)
    spare: tuple[int, ...] = u64("Zero, and ignored: room for later offers.", length=7)


class HeldWrite(Record):
    """A write that the program was told had succeeded. Its bytes follow, with no padding."""

    handle: int = u32("Of the class `FILE`.")
    size: int = u32()
    offset: int = u64("Or `NO_OFFSET`.")


class Time(Record):
    """As `struct timespec`."""

    seconds: int = i64()
    nanoseconds: int = u64("In a request, `UTIME_NOW` or `UTIME_OMIT` too.", maximum=999_999_999)


class Times(Record):
    """The times to give a file."""

    accessed: Time = nested(Time)
    modified: Time = nested(Time)


class Stat(Record):
    """The fields of `struct stat`."""

    device: int = u64()
    inode: int = u64()
    links: int = u64()
    mode: int = u32(maximum=0o177777)
    uid: int = u32()
    gid: int = u32()
    block_size: int = u32(maximum=1 << 30)
    special_device: int = u64()
    size: int = u64(maximum=_I63)
    blocks: int = u64(maximum=_I63)
    accessed: Time = nested(Time)
    modified: Time = nested(Time)
    changed: Time = nested(Time)


class StatFs(Record):
    """The fields of `struct statfs`."""

    type: int = u64()
    block_size: int = u64(maximum=1 << 30)
    blocks: int = u64()
    free_blocks: int = u64()
    available_blocks: int = u64()
    files: int = u64()
    free_files: int = u64()
    id: int = u64()
    name_size: int = u64(maximum=PATH_SIZE)
    fragment_size: int = u64(maximum=1 << 30)
    flags: int = u64()


class WaitItem(Record):
    """One handle to wait for."""

    handle: int = u32("The reply leaves it unchanged.")
    events: int = u32("The reply leaves them unchanged.")
    ready: int = u32("In the reply: some of `events`, `POLLERR`, `POLLHUP` and `POLLNVAL`.")


class LockOperation(Described):
    """What `lock` does. None waits: a lock that another holds gives `EAGAIN`."""

    WHOLE = 0, "As `flock`, with the type of the `Lock`."
    SET = 1, "As `F_SETLK`."
    TEST = 2, "As `F_GETLK`."
    SET_OWN = 3, "As `F_OFD_SETLK`."
    TEST_OWN = 4, "As `F_OFD_GETLK`."


class Lock(Record):
    """A lock on a range of a file."""

    type: int = u32("`F_RDLCK`, `F_WRLCK` or `F_UNLCK`.", maximum=2)
    whence: int = u32("`SEEK_SET`, `SEEK_CUR` or `SEEK_END`.", maximum=2)
    start: int = i64()
    length: int = i64()
    pid: int = i64("In the reply to a test, the holder.")


class ControlOperation(Described):
    """What `control` does. Each query has the size of Linux's answer."""

    SET_APPEND = 0, "Set `O_APPEND` if the argument is not zero, else clear it. No bytes."
    TERMINAL = 1, "As `TCGETS`: 36 bytes."
    WINDOW = 2, "As `TIOCGWINSZ`: 8 bytes."
    UNREAD = 3, "As `FIONREAD`: 4 bytes."


class ReportKind(Described):
    """What a report is about."""

    FAULT = 1, "A fault is about to end the program. `number` is its `Vector`."
    STACK = 2, "As `FAULT`, just below the stack's limit."
    UNSUPPORTED = 3, "The program tried to start a process."
    UNTRUSTED_CODE = 4, "The program tried to load a library that is not trusted."
    EVIDENCE = 5, "The program has ended. Only this kind has an `outcome` and a `quote`."
    ANCHOR = 6, "A protected folder is about to end the run. `registers` start with its anchor."


class Report(Record):
    """Something that the user should be told. Outside debug mode it holds no data."""

    kind: int = u32("A `ReportKind`.")
    number: int = u32()
    instruction: int = u64("RIP if it is in measured code or in debug mode, else zero.")
    address: int = u64("In debug mode, the address of a page fault.")
    registers: tuple[int, ...] = u64("In debug mode, as `Registers`.", length=18)
    code_size: int = u64(maximum=CODE_SIZE)
    code: bytes = octets(CODE_SIZE, "In debug mode, what can be read from RIP on.")
    outcome: Outcome = nested(Outcome)
    quote: bytes = octets(QUOTE_SIZE)


ENDING_SHIFT = Constant(32, "The runtime exits with an `Ending` shifted by this, plus its detail.")


class Ending(Described):
    """How the program ended."""

    STATUS = 0, "It exited. The detail is its status."
    SIGNAL = 1, "A signal ended it. The detail is the signal."
    OUT_OF_MEMORY = 2, "It touched more memory than the box may hold."
    BAD_ERRNO = 3, "A reply's errno is not on the call's list. The detail is the call."
    BAD_RESULT = 4, "A reply's count, offset or handle is impossible. The detail is the call."
    BAD_CONTENTS = 5, "A reply's bytes break the call's rules. The detail is the call."
    BUG = 6, "The runtime found a fault in itself, or the program overwrote it."
    TAMPERED = 7, "A trusted file is not what was measured. The detail is its node."
    NO_ROOT = 8, "The run needs a root secret, and the monitor has none."
    FOLDER = 9, "A protected folder cannot be used: see `FOLDER_PROBLEM_BITS`."
    WITHHELD = 10, "The OS would not serve a trusted file. The detail is its node."
    WRITE_LOST = 11, "A `HeldWrite` failed. The detail is the errno."
    NO_CONSOLE = 20, "A route leads to the console. The detail is the `Status` that refused it."
