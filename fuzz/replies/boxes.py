"""Starting boxes whose replies come to the campaign. A guest is booted once, for all of them."""

import contextlib
import functools
import select
import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from conformance.targets import built
from minibox._abi.channel import Message, MessageKind
from minibox._backends import kvm, model, qemu, svm
from minibox._backends.base import Box, Launch
from minibox._broker.tap import Tap
from minibox._guest import backend, initramfs
from minibox._guest.guest import Guest, memory_for

BACKENDS = ("model", "kvm", "qemu", "svm")
MEMORY = 64 << 20
ROOT = bytes(range(32))
_PATIENCE_SECONDS = 300
_LONGEST_WAIT_NANOSECONDS = 100_000


class Line:
    """To one box. `tap` may be its channel."""

    def __init__(self, box: Box, tap: socket.socket) -> None:
        self._box, self._tap = box, tap

    def receive(self) -> tuple[int, bytearray]:
        """Return the next message. A box that hangs or is gone seems to have sent `FAILED`."""
        ready = select.select([self._box.channel, self._tap], [], [], _PATIENCE_SECONDS)[0]
        if not ready:
            return MessageKind.FAILED, bytearray(b"the box hangs")
        try:
            head = Message.unpack(_read(ready[0], Message.SIZE))
            return head.kind, _read(ready[0], head.size)
        except (EOFError, ConnectionError):
            return MessageKind.FAILED, bytearray(self._box.wait().encode())

    def answer(self, buffer: bytearray) -> None:
        self._tap.sendall(buffer, socket.MSG_NOSIGNAL)

    def finish(self) -> None:
        """Wait for a box that has stopped, and for its output."""
        self._box.wait()


def _read(source: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := source.recv(size - len(data))):
            raise EOFError
        data += part
    return data


class _HastyTap(Tap):
    """As tap.c, it never waits for long."""

    def poll(self, watched: list[tuple[int, int]], nanoseconds: int | None) -> list[int]:
        longest = _LONGEST_WAIT_NANOSECONDS
        return super().poll(watched, longest if nanoseconds is None else min(nanoseconds, longest))


Starter = Callable[[Launch], contextlib.AbstractContextManager[Line]]


@contextlib.contextmanager
def _on_model(launch: Launch) -> Iterator[Line]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        box = model.start(replace(launch, linux=_HastyTap(theirs.fileno())))
        with contextlib.closing(box):
            yield Line(box, ours)


@contextlib.contextmanager
def _over_channel(start: Callable[[Launch], Box], launch: Launch) -> Iterator[Line]:
    with contextlib.closing(start(launch)) as box:
        yield Line(box, box.channel)


@contextlib.contextmanager
def opened(name: str, state: Path) -> Iterator[Starter]:
    """`state` is a new folder, for a hypervisor's TPM."""
    if name == "model":
        yield _on_model
    elif name == "kvm":
        start = functools.partial(kvm.start, broker=bytes(built("tapped-kvm")))
        yield functools.partial(_over_channel, start)
    else:
        machine, root = (qemu.MACHINE, ROOT) if name == "qemu" else (svm.MACHINE, None)
        # A second CPU would only spin for the first.
        machine = replace(machine, cpus=1).with_root(state)
        files = {initramfs.BROKER: built("tapped-guest").read_bytes()}
        # The pages of one box may not be free yet when the next starts.
        guest = Guest(machine, memory_for(2 * MEMORY), root, files)
        with guest, backend.sharing(name, guest):
            yield functools.partial(_over_channel, functools.partial(backend.GuestBox, machine))
