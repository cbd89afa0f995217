"""What the tests need to know of a machine with a Linux guest."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from minibox._guest.machine import Machine
from minibox._guest.qemu_machine import QemuMachine

EDU = ("-device", "edu,dma_mask=0xffffffffffffffff")


def with_arguments(machine: Machine, *arguments: str) -> QemuMachine:
    assert isinstance(machine, QemuMachine)
    return dataclasses.replace(machine, arguments=(*machine.arguments, *arguments))


def with_virtio_disk(machine: Machine, image: Path) -> Machine:
    drive = f"if=none,id=disk,format=raw,cache=unsafe,file={str(image).replace(',', ',,')}"
    machine = with_arguments(machine, "-drive", drive, "-device", "virtio-blk-pci,drive=disk")
    return dataclasses.replace(machine, modules=(*machine.modules, "virtio_blk"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bench:
    machine: Machine
    """A backend's machine, with two CPUs, and with `EDU` if it has `dma`."""
    description: str
    dma: bool = True
    """Whether it has a device that can be aimed at an MIEE."""
    knows_root: bool = True
    """Whether it is booted with a root secret, which its monitor takes."""
    monitor_address: str = ""
    """A command for the guest's shell that prints the address of a page of the monitor's."""
    with_disk: Callable[[Machine, Path], Machine] = with_virtio_disk
    """Adds a raw disk image, which the guest sees as `disk`."""
    disk: str = "/dev/vda"
    unprotected: Machine | None = None
    """The same machine with isolation switched off, if there is one."""
    plugin_options: tuple[str, ...] | None = None
    """If given, the TCG plugin watches the scenarios, and must see no violation."""
    stride: int = 1
    """`make test` plays one scenario in so many, and fuzzes that much less. Zero is for none."""
    deputies: tuple[str, ...] = ()
    """The targets on which `make conform` plays the scenarios that Linux cannot."""
    only_tests: tuple[str, ...] | None = None
    """If given, the guest tests of `make test`. `MINIBOX_EVERY_GUEST_TEST=1` brings the rest."""
