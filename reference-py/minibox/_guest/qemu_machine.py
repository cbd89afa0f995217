"""What all machines under QEMU share. QEMU gets no file, disk or network of the host's."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._setup import qemu, qemu_tree, system
from .machine import Boot, Files, Machine


@dataclass(frozen=True, kw_only=True)
class QemuMachine(Machine):
    link_device: str = "/dev/vport0p1"
    modules: tuple[str, ...] = ("virtio_pci", "virtio_console")
    # TCG can keep one CPU's translation of code that another is changing, and Linux patches itself
    # as it boots. So it boots on one CPU, and init starts the others.
    kernel_options: str = "no_timer_check tsc=reliable mitigations=off cryptomgr.notests maxcpus=1"
    board: str = "q35,smm=off,sata=off,smbus=off,i8042=off"
    accelerator: str = "tcg"
    cpu: str = "max"
    cpus: int = 2
    link_controller: str = "virtio-serial-pci,max_ports=2"
    arguments: tuple[str, ...] = ()
    """More of QEMU's command line."""
    testing: bool = False
    """Whether to use the QEMU that also has the faulty devices."""

    @abc.abstractmethod
    def boot_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        """Return the part of QEMU's command line that supplies a monitor and boots the kernel."""

    def command(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        built = qemu.ensure(testing=self.testing)
        return [
            built.binary,
            *(word for folder in built.firmware for word in ("-L", folder)),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
            *("-machine", self.board, "-accel", self.accelerator, "-cpu", self.cpu),
            *("-smp", str(self.cpus), "-m", f"{boot.memory >> 20}M"),
            *("-serial", "stdio"),
            *(("-chardev", f"socket,id=console,fd={boot.console}") if self.has_console else ()),
            # An IOMMU has to come before the devices behind it.
            *self.boot_arguments(boot, files),
            *("-chardev", f"socket,id=link,fd={boot.link.fileno()}"),
            *("-device", self.link_controller, "-device", "virtserialport,chardev=link,nr=1"),
            *self.arguments,
        ]

    def prepare(self) -> None:
        qemu.ensure(testing=self.testing)
        super().prepare()

    def check(self) -> None:
        if not qemu.ready():
            bearssl = system.header("bearssl.h", "libbearssl-dev")
            system.require("building QEMU", *qemu_tree.NEEDS, bearssl)
        super().check()
