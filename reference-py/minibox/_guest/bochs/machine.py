"""Bochs's configuration, and the machine that boots the hypervisor in it."""

import os
import tty
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ..._errors import MiniBoxError
from ..._folders import native_part
from ..._setup import kernel, system
from ..machine import Boot, Files, Machine
from ..wire import MAILBOX_PORT
from . import boot_disk, mailbox, unpacked

_BIOS = Path("/usr/share/bochs/BIOS-bochs-latest")
_VGA_BIOS = Path("/usr/share/vgabios/vgabios.bin")
_BIOS_ENTRY = 0xFE05B
_CYLINDER_SIZE = 16 * 63 * 512

NEEDS = (
    system.program("bochs-bin", "bochs"),
    system.Need(
        "Bochs's terminal display",
        "bochs-term",
        lambda: any(Path("/usr/lib").glob("*/bochs/plugins/libbx_term_gui.so")),
    ),
    system.Need(_BIOS.name, "bochsbios", _BIOS.exists),
    system.Need(_VGA_BIOS.name, "vgabios", _VGA_BIOS.exists),
)

# Setting these up would take half of the kernel's boot, and the guest uses none of them.
_SKIPPED = (
    "jent_mod_init",
    "trace_eval_init",
    "init_kprobe_trace",
    "tracer_init_tracefs",
    "ftrace_check_for_weak_functions",
    "bpf_tcp_ca_kfunc_init",
)
# Under Bochs a store by another CPU does not always end a guest's MWAIT.
_KERNEL_OPTIONS = (
    "idle=halt no_timer_check tsc=reliable mitigations=off cryptomgr.notests reboot=t "
    f"minibox_mailbox=1 initcall_blacklist={','.join(_SKIPPED)}"
)


def command(
    files: Files, memory: int, cpus: int, settings: Sequence[str], restarts: int = 0
) -> list[str | Path]:
    """Return the command for a PC that boots from its first disk. `settings` adds the devices."""
    lines = [
        f"memory: guest={memory >> 20}, host={memory >> 20}",
        # As cores of one package. For one core in each, Bochs leaves CPUID's topology leaf invalid,
        # and its older leaves contradict each other, about which Linux warns.
        f"cpu: model=corei7_haswell_4770, count=1:{cpus}:1, ips=100000000, reset_on_triple_fault=0",
        f"romimage: file={_BIOS}, options=fastboot",
        f"vgaromimage: file={_VGA_BIOS}",
        "display_library: term",
        "plugin_ctrl: speaker=0, gameport=0, parallel=0",
        "sound: driver=dummy",
        "clock: sync=none, time0=utc",
        "boot: disk",
        "info: action=ignore",
        "error: action=ignore",
        "panic: action=fatal",
        "log: /dev/null",
        *settings,
    ]
    configuration = files.path("".join(f"{line}\n" for line in lines).encode())
    # Debian's build starts in its debugger. After a restart with two CPUs its clock stands still
    # until it next stops there, so a breakpoint waits at the BIOS's entry.
    stops = f"lbreak {_BIOS_ENTRY:#x}\n" + "continue\n" * (1 + restarts) if restarts else ""
    script = files.path(f"{stops}continue\nquit\n".encode())
    return ["env", "TERM=dumb", "bochs-bin", "-q", "-f", configuration, "-rc", script]


def disk(files: Files, contents: bytes) -> str:
    """Return the setting for a disk that is never in a file. Bochs wants whole cylinders."""
    return f"type=disk, path={files.path(contents + bytes(-len(contents) % _CYLINDER_SIZE))}"


@dataclass(frozen=True, kw_only=True)
class BochsMachine(Machine):
    link_device: str = "/dev/ttyS1"
    kernel_package: str = kernel.CLOUD
    kernel_options: str = _KERNEL_OPTIONS
    memory_limit: int = 1 << 30
    boot_seconds: float = 600
    cpus: int = 1
    settings: tuple[str, ...] = ()
    """More lines of Bochs's configuration, which override the usual ones."""
    hypervisor: Path | None = None
    """Another build than the package's own."""
    second_disk: Path | None = None
    """A raw image, which follows the boot disk."""

    def with_root(self, state: Path) -> NoReturn:
        raise MiniBoxError(f"{self.name} has no root secret: Bochs emulates no TPM")

    def console_line(self) -> tuple[int, int]:
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        return ours, theirs

    def command(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        system.require("the vmx backend", *NEEDS)
        modules = [path.read_bytes() for path in (unpacked.ensure(boot.kernel), boot.initramfs)]
        hypervisor = (self.hypervisor or native_part("hypervisor")).read_bytes()
        contents = boot_disk.build(hypervisor, f"-- {boot.command_line}", modules)
        settings = [
            f"ata0-master: {disk(files, contents)}",
            "com1: enabled=1, mode=file, dev=/dev/stdout",
            *_link(boot, files),
            *self.settings,
        ]
        if self.has_console:
            settings.append(f"com3: enabled=1, mode=term, dev=/dev/fd/{boot.console}")
        if self.second_disk:
            # Next to a file that it knows by name, Bochs would leave a lock behind.
            held = files.inherit(files.enter_context(self.second_disk.open("r+b")).fileno())
            settings.append(f"ata0-slave: type=disk, path=/dev/fd/{held}")
        return command(files, boot.memory, self.cpus, settings)

    def prepare(self) -> None:
        unpacked.ensure(kernel.ensure(self.kernel_package).image)

    def check(self) -> None:
        system.require("the vmx backend", *NEEDS, *unpacked.NEEDS)
        native_part("hypervisor")
        super().check()


def mailbox_settings(letters: int, line: int) -> list[str]:
    """Attach an empty file as the mailbox's disk, and a terminal as the second serial port."""
    # A seek takes time in proportion to the share of the disk that it crosses.
    os.truncate(letters, 1024 * _CYLINDER_SIZE)
    tty.setraw(line)
    return [
        f"ata2: enabled=1, ioaddr1={MAILBOX_PORT:#x}, ioaddr2=0x3e0, irq=5",
        f"ata2-master: type=disk, path=/dev/fd/{letters}",
        f"com2: enabled=1, mode=term, dev=/dev/fd/{line}",
    ]


def _link(boot: Boot, files: Files) -> list[str]:
    letters = int(files.path(b"").name)
    ours, theirs = os.openpty()
    files.callback(os.close, ours)
    files.callback(os.close, files.inherit(theirs))
    settings = mailbox_settings(letters, theirs)
    mailbox.start(boot.link, ours, letters)
    return settings
