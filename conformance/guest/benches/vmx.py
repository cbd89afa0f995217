"""The hypervisor on Intel's VMX, under Bochs."""

import dataclasses
from pathlib import Path

from minibox._backends import vmx
from minibox._guest.bochs.machine import BochsMachine
from minibox._guest.machine import Machine

from ..bench import Bench


def _with_disk(machine: Machine, image: Path) -> Machine:
    assert isinstance(machine, BochsMachine)
    return dataclasses.replace(machine, second_disk=image, modules=("sd_mod", "ata_piix"))


BENCH = Bench(
    machine=dataclasses.replace(vmx.MACHINE, cpus=2),
    description="The hypervisor on VMX with no IOMMU, under Debian's Linux on two emulated CPUs.",
    dma=False,
    knows_root=False,
    # Where Multiboot puts the image.
    monitor_address="echo 0x800000",
    with_disk=_with_disk,
    disk="/dev/sdb",
    # `make test` plays the whole suite on the bare kernel, where a step costs less.
    stride=0,
    deputies=("vmx:bare", "vmx:stand-ins"),
    only_tests=(
        "test_proc_shows_a_plain_process_and_not_the_box",
        "test_granted_files_cross_whole_and_others_are_refused",
        "test_the_status_is_the_program_s",
        "test_a_password_from_the_console_is_nowhere_in_the_os",
    ),
)
