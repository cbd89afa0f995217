"""A broker that is a child of the launcher."""

import contextlib
import fcntl
import gc
import os
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from .._abi.channel import Message, MessageKind
from .._errors import MiniBoxError
from .base import Streams

CHANNEL_DESCRIPTOR = 3


@contextlib.contextmanager
def memory_file(contents: bytes = b"") -> Iterator[int]:
    """Yield the descriptor of a nameless file, at its start."""
    with open(os.memfd_create("minibox"), "r+b") as file:
        file.write(contents)
        file.seek(0)
        file.flush()
        yield file.fileno()


def inherited(descriptor: int) -> int | None:
    """Return one of this process's standard streams, or None if it is closed."""
    try:
        os.fstat(descriptor)
    except OSError:
        return None
    return descriptor


class Child:
    """The child gets the streams, then the channel, then the extra descriptors, from 0 up.

    `spawn` starts it and returns its id. Its argument lists the descriptor to put at each number;
    all lie above those numbers, so they can be moved in any order.
    """

    boot_proof = b""

    def __init__(
        self,
        spawn: Callable[[Sequence[int | None]], int],
        streams: Streams,
        extra: Sequence[int] = (),
    ) -> None:
        self.channel, far_end = socket.socketpair()
        self._status: int | None = None
        wanted = [*streams, far_end.fileno(), *extra]
        with far_end, contextlib.ExitStack() as stack:

            def lifted(descriptor: int) -> int:
                copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, len(wanted))
                stack.callback(os.close, copy)
                return copy

            try:
                self._pid = spawn([None if source is None else lifted(source) for source in wanted])
            except OSError as error:
                self.channel.close()
                raise MiniBoxError(f"cannot start the broker: {error.strerror}") from None

    def wait(self) -> str:
        if self._status is None:
            try:
                self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            except ChildProcessError:  # The caller ignores SIGCHLD, so Linux has reaped it.
                self._status = 0
        if self._status < 0:
            return f"the broker was ended by a signal: {signal.strsignal(-self._status)}"
        return f"the broker ended unexpectedly, with status {self._status}"

    def kill(self) -> None:
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self.wait()

    def close(self) -> None:
        self.kill()
        self.channel.close()


def _take_descriptors(sources: Sequence[int | None]) -> None:
    for number, source in enumerate(sources):
        if source is None:
            os.closerange(number, number + 1)
        else:
            os.dup2(source, number)
    os.closerange(len(sources), os.sysconf("SC_OPEN_MAX"))


def _in_child(serve: Callable[[], None], sources: Sequence[int | None]) -> NoReturn:
    try:
        # The parent's objects must not be finalized here, where their descriptors mean other files.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        _take_descriptors(sources)
        serve()
    except Exception as error:
        text = str(error) if isinstance(error, MiniBoxError) else f"the broker failed: {error!r}"
        line = text.encode(errors="replace")[:1000]
        os.write(CHANNEL_DESCRIPTOR, Message(MessageKind.FAILED, len(line)).pack() + line)
    finally:
        os._exit(0)


def forked(serve: Callable[[], None], streams: Streams, extra: Sequence[int] = ()) -> Child:
    """Run a function in a copy of this process. What it raises goes over the channel."""
    return Child(lambda sources: os.fork() or _in_child(serve, sources), streams, extra)
