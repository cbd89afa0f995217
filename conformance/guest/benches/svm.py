"""The hypervisor on AMD's SVM, under QEMU."""

import dataclasses
import itertools
from pathlib import Path

from minibox._backends import svm

from ..bench import EDU, Bench, with_arguments

_STATE = Path(__file__).parents[3] / "build/svm-state"
_DISK_OPTIONS = (("-global", f"virtio-blk-pci.{option}") for option in svm.BEHIND_IOMMU.split(","))
_MACHINE = with_arguments(svm.MACHINE, *EDU, *itertools.chain(*_DISK_OPTIONS))
_WHERE = "under Debian's Linux on two CPUs of " + (
    "a nested virtual machine" if svm.nests() else "an emulated AMD machine"
)

BENCH = Bench(
    machine=_MACHINE,
    description=f"The hypervisor on SVM with AMD-Vi and x2APIC, {_WHERE}.",
    knows_root=False,
    # Where Multiboot puts the image.
    monitor_address="echo 0x800000",
    stride=4,
    deputies=("svm:bare", "svm:bare-tpm", "svm:stand-ins"),
)

VARIANTS = {
    "vtd": dataclasses.replace(
        BENCH,
        machine=with_arguments(
            dataclasses.replace(svm.MACHINE, iommu=svm.VT_D, cpu="max,x2apic=off"), *EDU
        ),
        description=f"The hypervisor on SVM with VT-d, xAPIC and five-level paging, {_WHERE}.",
        stride=6,
    ),
    "tpm": dataclasses.replace(
        BENCH,
        machine=with_arguments(svm.MACHINE.with_root(_STATE), *EDU),
        description=f"The hypervisor on SVM, booted by UEFI with a software TPM, {_WHERE}.",
        monitor_address="",
        stride=0,
    ),
}
