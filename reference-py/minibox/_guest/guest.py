"""One boot of a machine."""

import contextlib
import os
import socket
import time
from collections.abc import Mapping
from typing import Self

from .._errors import MiniBoxError
from .._setup import kernel
from . import initramfs
from .emulator import Emulator
from .link import Link
from .machine import Boot, Files, Machine
from .wire import GuestClock, GuestKind

_KERNEL_OPTIONS = "console=ttyS0,115200 quiet panic=-1 oops=panic"
_LINUX_BYTES = 192 << 20


def memory_for(boxes: int) -> int:
    """Return the RAM with which Linux can give boxes so many bytes, and keep track of them."""
    return (boxes + boxes // 16 + _LINUX_BYTES) >> 21 << 21


class Guest:
    """Making one boots it and waits for its init. It then runs any number of jobs on its `link`."""

    def __init__(
        self,
        machine: Machine,
        memory: int,
        root: bytes | None = None,
        extra_files: Mapping[str, bytes] | None = None,
    ) -> None:
        self.machine, self.memory = machine, memory
        self.console: int | None = None
        """The line of the trusted console, if the machine has one."""
        linux = kernel.ensure(machine.kernel_package)
        archive = initramfs.build(linux.modules(("fuse", *machine.modules)), extra_files or {})
        options = f"{_KERNEL_OPTIONS} {machine.kernel_options} minibox_link={machine.link_device}"
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as undo:
            self.link = undo.enter_context(contextlib.closing(Link(ours)))
            with theirs, Files() as files:
                machine = machine.attached(undo)
                files.inherit(theirs.fileno())
                console = None
                if machine.has_console:
                    self.console, console = machine.console_line()
                    undo.callback(os.close, self.console)
                    files.callback(os.close, files.inherit(console))
                boot = Boot(
                    linux.image, files.path(archive), options, memory, root, theirs, console
                )
                self.emulator = Emulator(machine.command(boot, files), files.descriptors)
                undo.callback(self.emulator.stop)
            if not self.link.answered.wait(machine.boot_seconds):
                hung = f"the guest did not boot within {machine.boot_seconds:g} s"
                raise MiniBoxError(self.emulator.explain(hung))
            if failure := self.failure("while it was booting"):
                raise MiniBoxError(failure)
            now = GuestClock(*divmod(time.time_ns(), 10**9))
            self.link.send(GuestKind.CLOCK, data=now.pack())
            machine.note_boot(self.link.boot_proof)
            self._resources = undo.pop_all()

    def failure(self, when: str = "unexpectedly") -> str | None:
        """If the guest is gone, say so, with the tail of its console."""
        if not self.link.failure:
            return None
        self.emulator.stop()
        return self.emulator.explain(f"the guest {self.link.failure} {when}")

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
