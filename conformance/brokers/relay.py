"""Starting either broker in a child whose hypercalls come to the test.

The child sends seven words, a number and its arguments, and gets seven back: a status and the
results, or `PROBE` plus the number of a system call that it is to try from inside its confinement.
"""

import ctypes
import fcntl
import gc
import mmap
import os
import resource
import struct
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from minibox._abi.hypercalls import BY_NAME, Status
from minibox._abi.monitor import PAGE_SIZE
from minibox._broker import Linux, Options, arena_pages, run

CHANNEL_FD, LINK_FD, ARENA_FD, IMAGE_FD = 3, 4, 5, 6
OPENED, UNPINNED, PROBED, PROBE = 1, 2, 3, 1 << 16
WORDS = struct.Struct("<7Q")
FILE_SIZE_LIMIT = 1 << 20
NOBODY = 65534

C_BROKER = Path(__file__).parents[2] / os.environ.get("BUILD", "build") / "broker-relay"
# The leak checker needs ptrace, which the broker has denied itself.
C_ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0"}


def pack(*words: int) -> bytes:
    return WORDS.pack(*(word % (1 << 64) for word in (*words, *[0] * 7)[:7]))


class _Relay:
    """The Python twin of transport_relay.c."""

    def __init__(self, pages: int) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.arena = memoryview(mmap.mmap(ARENA_FD, pages * PAGE_SIZE))
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.arena))
        _, low, high, self.tag, *_ = self._exchange(OPENED, self.address, pages)
        self.token = low, high

    def hypercall(self, name: str, *words: int) -> tuple[Status, tuple[int, ...]]:
        status, *results = self._exchange(BY_NAME[name].number, *words)
        return Status(status), tuple(results)

    def patch(self, address: int, data: bytes) -> None:
        pass

    def unpin(self, chunk: int) -> None:
        self._exchange(UNPINNED, chunk)

    def _exchange(self, *words: int) -> tuple[int, ...]:
        while True:
            os.write(LINK_FD, pack(*words))
            words = WORDS.unpack(os.read(LINK_FD, WORDS.size))
            if words[0] < PROBE:
                return words
            result = self._libc.syscall(words[0] - PROBE, *map(ctypes.c_long, words[1:5]))
            words = PROBED, ctypes.get_errno() if result < 0 else 0


def python_broker(linux: Linux) -> Callable[[Options], None]:
    return lambda options: run(options, _Relay(arena_pages(options)), linux)


def c_broker(options: Options, *more: bytes) -> NoReturn:
    words = [
        b"minibox-broker",
        b"--image-fd",
        b"%d" % IMAGE_FD,
        b"--memory",
        b"%d" % options.memory,
        *more,
    ]
    if options.channel >= 0:
        words += [b"--channel-fd", b"%d" % options.channel]
    for flag in ("ask", "trace", "measure"):
        words += [b"--" + flag.encode()] * getattr(options, flag)
    words += [b"--dedicated-core"] * options.dedicated_core
    if options.unasked:
        words += [b"--unasked", b"%d" % options.unasked]
    if options.hosts:
        words += [b"--hosts", options.hosts]
    for flag in ("read", "write", "listen", "connect", "hide", "freeze"):
        for path in getattr(options, flag):
            words += [b"--" + flag.encode(), path]
    os.execve(IMAGE_FD + 1, words, C_ENVIRONMENT)


def spawn(
    broker: Callable[[Options], None],
    options: Options,
    fds: list[int | None],
    prepare: Callable[[], None],
) -> int:
    """Fork a broker whose descriptors from 0 to `IMAGE_FD` are these; None is closed."""
    assert C_BROKER.exists(), "run `make test-setup` first"
    if pid := os.fork():
        return pid
    status = 1
    try:
        gc.disable()  # The test's own garbage would close descriptors that are now the broker's.
        wanted = [*fds, os.open(C_BROKER, os.O_PATH)]
        moved = [fd if fd is None else fcntl.fcntl(fd, fcntl.F_DUPFD, 100) for fd in wanted]
        os.closerange(0, len(moved))
        for number, fd in enumerate(moved):
            if fd is not None:
                os.dup2(fd, number)
        os.closerange(len(moved), resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT, FILE_SIZE_LIMIT))
        os.umask(0o027)
        prepare()
        broker(replace(options, channel=-1 if fds[CHANNEL_FD] is None else CHANNEL_FD))
        status = 0
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)
