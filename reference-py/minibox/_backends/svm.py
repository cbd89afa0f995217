"""The `svm` backend: the C broker in a Linux guest, over the hypervisor on an AMD CPU in QEMU."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .._attest.proof import has_root
from .._folders import native_part
from .._guest import backend, fat, software_tpm
from .._guest.machine import Boot, Files
from .._guest.qemu_machine import QemuMachine
from .._setup import uefi
from .base import Launch

AMD_VI = "amd-iommu,intremap=off,pt=off"
VT_D = "intel-iommu,intremap=off"
BEHIND_IOMMU = "disable-legacy=on,iommu_platform=on"
"""Without these options, QEMU lets a virtio device go around the IOMMU."""

# The last, so that the guest numbers its other virtio devices the same on either path.
_BOOT_SLOT = "0x1e"
_KVM_AMD = Path("/sys/module/kvm_amd/parameters")


@dataclass(frozen=True, kw_only=True)
class HypervisorMachine(QemuMachine):
    iommu: str | None = AMD_VI
    # Five levels of paging only make the emulator's nested walks longer.
    cpu: str = "max,la57=off"
    link_controller: str = f"virtio-serial-pci,max_ports=2,{BEHIND_IOMMU}"
    uefi: bool = False
    """Whether the hypervisor is a UEFI application on a disk, and not a Multiboot kernel."""
    hypervisor: Path | None = None
    """Another image than the package's."""
    state: Path | None = None
    """The state folder, if the machine has a TPM."""
    tpm: software_tpm.SoftwareTpm | None = None
    """That TPM, once it runs."""

    def with_root(self, state: Path) -> Self:
        return replace(self, uefi=True, state=state)

    def _measured(self) -> bytes:
        """Each firmware and hypervisor has a root of its own in the TPM, and so its own anchors."""
        code = (uefi.ensure(), self.hypervisor or native_part("hypervisor"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in code)).digest()

    def anchors_copy(self) -> Path | None:
        return self.state and self.state / software_tpm.FOLDER / f"anchors-{self._measured().hex()}"

    def attached(self, stack: contextlib.ExitStack) -> Self:
        if not self.state:
            return self
        tpm = stack.enter_context(software_tpm.running(self.state, self._measured()))
        return replace(self, tpm=tpm)

    def note_boot(self, proof: bytes) -> None:
        if self.tpm and has_root(proof):
            self.tpm.record.touch()

    def platform_arguments(self) -> Sequence[str]:
        return [
            *(("-device", self.iommu) if self.iommu else ()),
            # The hypervisor ends QEMU through this if it cannot go on.
            *("-device", "isa-debug-exit"),
            *(("-device", "isa-serial,index=2,chardev=console") if self.has_console else ()),
            # This helper of QEMU's writes to memory where the guest tells it to.
            *("-global", "apic-common.vapic=off"),
        ]

    def boot_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        loader = self._uefi_arguments if self.uefi else self._multiboot_arguments
        return [*self.platform_arguments(), *self._tpm_arguments(files), *loader(boot, files)]

    def _tpm_arguments(self, files: Files) -> Sequence[str]:
        if not self.tpm:
            return ()
        return [
            *("-chardev", f"socket,id=tpm,fd={files.inherit(self.tpm.control.fileno())}"),
            *("-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm,ppi=off"),
        ]

    def _multiboot_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        # QEMU would split a module's own name at a space or a comma.
        modules = f"{files.path(boot.kernel.read_bytes())},{boot.initramfs}"
        return [
            *("-kernel", self.hypervisor or native_part("hypervisor"), "-initrd", modules),
            *("-append", f"-- {boot.command_line}"),
        ]

    def _uefi_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        contents = {
            "/EFI/BOOT/BOOTX64.EFI": (self.hypervisor or native_part("hypervisor")).read_bytes(),
            "/minibox/linux": boot.kernel.read_bytes(),
            "/minibox/initrd": boot.initramfs.read_bytes(),
            "/minibox/cmdline": boot.command_line.encode(),
        }
        if self.tpm and not self.tpm.record.exists():
            contents["/minibox/new-root"] = b"\n"
        disk = files.path(fat.volume(contents))
        return [
            *("-bios", uefi.ensure(), "-boot", "menu=on,splash-time=0"),
            *("-drive", f"if=none,id=boot,format=raw,readonly=on,file.locking=off,file={disk}"),
            *("-device", f"virtio-blk-pci,drive=boot,bootindex=0,addr={_BOOT_SLOT},{BEHIND_IOMMU}"),
        ]

    def check(self) -> None:
        native_part("hypervisor")
        super().check()


def nests(parameters: Path = _KVM_AMD, device: str = "/dev/kvm") -> bool:
    """Whether this user has a KVM whose guests get SVM with nested paging."""
    try:
        settings = {(parameters / name).read_text().strip() for name in ("nested", "npt")}
    except OSError:
        return False
    return settings <= {"1", "Y"} and os.access(device, os.R_OK | os.W_OK)


MACHINE = HypervisorMachine(name="svm", accelerator="kvm" if nests() else "tcg")


def start(launch: Launch) -> backend.GuestBox:
    return backend.GuestBox(MACHINE, launch)


def problem() -> str | None:
    return backend.problem(MACHINE)


def prepare() -> None:
    MACHINE.prepare()
