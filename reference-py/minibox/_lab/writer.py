"""Puts the two outputs together."""

import os
import shutil
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from .._errors import MiniBoxError
from .._folders import native_part
from .._guest import initramfs
from .._output import created
from .._setup import kernel, system
from .._text import shown
from . import disk
from .payload import FOLDER, Payload

_BUSYBOX = Path("/bin/busybox")
# Under Bochs a store by another CPU does not always end MWAIT. For `maxcpus`, see QemuMachine.
_KERNEL_OPTIONS = "console=ttyS0,115200 quiet idle=halt no_timer_check cryptomgr.notests maxcpus=1"
_MOST_BYTES = 512 << 20
_PROGRAMS = ("minibox-broker", "minibox-keeper")

_ENTRY = """\
menuentry 'Linux under the MiniBox hypervisor' --id minibox {{
	search --no-floppy --file --set=root /{folder}/minibox-keeper
	if [ "$grub_platform" = efi ]; then
		chainloader /{folder}/hypervisor
	else
		{multiboot}
	fi
}}
"""


def _busybox_is_static() -> bool:
    if not _BUSYBOX.exists():
        return False
    with _BUSYBOX.open("rb") as file:
        return not any(ELFFile(file).iter_segments("PT_INTERP"))


def _read(flag: str, path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MiniBoxError(f"{flag} {shown(bytes(path))}: not a regular file")
        if status.st_size > _MOST_BYTES:
            raise MiniBoxError(f"{flag} {shown(bytes(path))}: over {_MOST_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise MiniBoxError(f"{flag} {shown(bytes(path))}: {error.strerror}") from None


def _included(paths: Sequence[Path]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path in paths:
        if (name := f"/root/{path.name}") in files:
            raise MiniBoxError(f"--include: two files are named {shown(os.fsencode(path.name))}")
        files[name] = _read("--include", path)
        if sum(map(len, files.values())) > _MOST_BYTES:
            raise MiniBoxError(f"--include: over {_MOST_BYTES >> 20} MiB in all")
    return files


def write_image(output: Path, include: Sequence[Path]) -> str:
    """Return the hash by which a machine that boots the image names it."""
    busybox = system.Need("a static busybox", "busybox-static", _busybox_is_static)
    system.require("writing an image", *disk.NEEDS, busybox)
    files = {
        "/init": Path(__file__).with_name("init.sh").read_bytes(),
        str(_BUSYBOX): _BUSYBOX.read_bytes(),
        "/bin/minibox-agent": native_part("guest/minibox-agent").read_bytes(),
        **_included(include),
    }
    with created(output):
        linux = kernel.ensure(kernel.CLOUD).image.read_bytes()
        payload = Payload(linux, initramfs.build({}, files), _KERNEL_OPTIONS)
        digest = payload.digest()
        named = f"{_KERNEL_OPTIONS} minibox_image={digest} minibox_firmware="
        uefi, bios = (replace(payload, command_line=named + kind) for kind in ("UEFI", "BIOS"))
        contents = {f"{FOLDER}/{name}": data for name, data in uefi.files().items()}
        contents["EFI/BOOT/BOOTX64.EFI"] = contents[f"{FOLDER}/hypervisor"]
        output.write_bytes(disk.build(contents, [*bios.multiboot_commands(), "boot"]))
    return digest


def write_kit(output: Path, linux: Path, initrd: Path | None, command_line: str) -> None:
    early = _read("--initrd", initrd) if initrd else None
    payload = Payload(_read("--linux", linux), early, command_line)
    kernel.read(linux)
    entry = _ENTRY.format(folder=FOLDER, multiboot="\n\t\t".join(payload.multiboot_commands()))
    with created(output, folder=True):
        for name, contents in (payload.files() | {"grub.cfg": entry.encode()}).items():
            (output / name).write_bytes(contents)
        for name in _PROGRAMS:
            shutil.copy(native_part(f"guest/{name}"), output)
