"""The `qemu` backend: the C broker in a Linux guest, over the C core as a QEMU device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._anchors import EMPTY_TABLE
from .._guest import backend
from .._guest.machine import Boot, Files
from .._guest.qemu_machine import QemuMachine
from .base import Launch
from .tables import table_for_run


@dataclass(frozen=True, kw_only=True)
class DeviceMachine(QemuMachine):
    device: str = "minibox"
    anchors: Path | None = None
    """The device's table. With none, as in tests, it has one that lasts as long as the guest."""

    def _anchors_option(self, files: Files) -> str:
        if not self.anchors:
            return f",anchors={files.path(EMPTY_TABLE)}"
        table = files.enter_context(table_for_run(self.anchors))
        return "" if table is None else f",anchors=/dev/fd/{files.inherit(table)}"

    def boot_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        root = f",root={files.path(boot.root)}{self._anchors_option(files)}" if boot.root else ""
        console = ",console=console" if self.has_console else ""
        return [
            *("-device", self.device + root + console),
            *("-kernel", boot.kernel, "-initrd", boot.initramfs, "-append", boot.command_line),
        ]


MACHINE = DeviceMachine(name="qemu")


def start(launch: Launch) -> backend.GuestBox:
    return backend.GuestBox(replace(MACHINE, anchors=launch.anchors), launch)


def problem() -> str | None:
    return backend.problem(MACHINE)


def prepare() -> None:
    MACHINE.prepare()
