"""What the guest asks of a machine: a way to boot a kernel under a monitor, and one byte stream."""

import abc
import contextlib
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .._backends.child import memory_file
from .._setup import kernel


class Files(contextlib.ExitStack):
    """What an emulator inherits. This process lets go of it once the emulator has started."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def inherit(self, descriptor: int) -> int:
        self.descriptors.append(descriptor)
        return descriptor

    def path(self, contents: bytes) -> Path:
        """Return the emulator's name for a file that is never on a disk."""
        return Path(f"/dev/fd/{self.inherit(self.enter_context(memory_file(contents)))}")


@dataclass(frozen=True)
class Boot:
    kernel: Path
    initramfs: Path
    command_line: str
    memory: int
    """Bytes of RAM, in whole MiB."""
    root: bytes | None
    """The platform's root secret, for a monitor that has no TPM."""
    link: socket.socket
    """The machine's end of the link. The emulator inherits it."""
    console: int | None = None
    """The same of the trusted console's line, if the machine has one."""


@dataclass(frozen=True, kw_only=True)
class Machine(abc.ABC):
    name: str
    """The backend that it serves."""
    link_device: str
    """The guest's end of the link: a character device that loses no byte."""
    kernel_package: str = kernel.GENERIC
    kernel_options: str = ""
    modules: tuple[str, ...] = ()
    """The drivers that the guest needs, whether its kernel has them built in or not."""
    memory_limit: int = 32 << 30
    """The most for `--memory`. One io_uring can pin no more than this default."""
    boot_seconds: float = 180
    """How long a boot may take before it counts as hung."""
    has_console: bool = False
    """Whether its monitor gets a line for the trusted console."""

    @abc.abstractmethod
    def command(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        """Return the emulator's command, first building what is missing.

        The guest's first serial port must go to the emulator's standard output, and the emulator
        must exit when the guest restarts.
        """

    def console_line(self) -> tuple[int, int]:
        """Return two new descriptors: this process's end of that line, and the emulator's."""
        ours, theirs = socket.socketpair()
        return ours.detach(), theirs.detach()

    def with_root(self, state: Path) -> Self:
        """Return the machine to boot when a run needs a root secret."""
        return self

    def attached(self, stack: contextlib.ExitStack) -> Self:
        """Start what must run beside the emulator until the stack ends. Return what to boot."""
        return self

    def note_boot(self, proof: bytes) -> None:  # noqa: B027
        """Learn that the guest is up, and what its monitor has told it."""

    def anchors_copy(self) -> Path | None:
        """Return the file in which the guest's OS stores its monitor's anchors, if it does."""
        return None

    def prepare(self) -> None:
        """Download and build all that a boot needs."""
        kernel.ensure(self.kernel_package)

    def check(self) -> None:
        """Raise `MiniBoxError` if `prepare` is bound to fail. This builds and fetches nothing."""
        kernel.ready(self.kernel_package)
