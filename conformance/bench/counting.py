"""What the hypervisor costs, in instructions and exits that QEMU's plugin counts. It is no time.

Each figure is a difference of two boots, which takes the boot and the set-up off. The guest's timer
goes by the host's clock, so a slower emulator or a loaded host puts more ticks into the same work.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile

import minibox
from conformance.guest import shell
from conformance.guest.bench import with_arguments
from conformance.linux.case import compile_program
from conformance.targets import build_folder
from minibox import _witness
from minibox._backends import svm
from minibox._guest.guest import Guest, memory_for
from minibox._guest.machine import Boot, Files, Machine
from minibox._setup import qemu

from .figure import Figure

# As in hv-native/x86/boot/boot.h.
_MULTIBOOT_ADDRESS = 0x80_0000
_CALLS = 10_000
_LINUX_WORK = """
for round in 1 2; do
    gzip -c /bin/busybox | gunzip | sha256sum
    ls -lR /sys/devices
    for n in $(seq 100); do /bin/busybox cp /proc/meminfo /tmp/$n; done
done
"""

_Stays = Sequence[_witness.Stays]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _NoHypervisor(svm.HypervisorMachine):
    """The same machine and kernel. The IOMMU goes too, since the hypervisor hides it from Linux."""

    iommu: str | None = None

    def boot_arguments(self, boot: Boot, files: Files) -> Sequence[str | Path]:
        linux = ("-kernel", boot.kernel, "-initrd", boot.initramfs, "-append", boot.command_line)
        return [*self.platform_arguments(), *linux]


_WITH = dataclasses.replace(svm.MACHINE, accelerator="tcg")
_WITHOUT = _NoHypervisor(name="svm")


def _monitor_range() -> str:
    with (build_folder() / "hypervisor.elf").open("rb") as file:
        sections = {each.name: each for each in ELFFile(file).iter_sections()}
        return f"{_MULTIBOOT_ADDRESS:#x}-{_MULTIBOOT_ADDRESS + sections['.text']['sh_size']:#x}"


def _count(machine: Machine, script: str, files: dict[str, bytes]) -> _Stays:
    """Count all that the machine does from power-on until the script has ended."""
    path = Path("counts.json").resolve()
    monitor = f",monitor={_monitor_range()}" if machine is _WITH else ""
    plugin = f"{qemu.ensure().plugin},report={path},audit=off{monitor}"
    machine = with_arguments(machine, "-plugin", plugin)
    files = files | {shell.BUSYBOX: Path(shell.BUSYBOX).read_bytes()}
    with Guest(machine, memory_for(64 << 20), None, files) as guest:
        shell.run(guest, f"({script}) >/dev/null")
        guest.emulator.stop(gently=True)
    return _witness.read(path).stays


def _forwarding(calls: int) -> _Stays:
    image, program = Path(f"{calls}.image"), compile_program("many_calls", Path.cwd())
    minibox.measure([program, shell.BUSYBOX, str(calls)], save=image)
    script = "minibox-keeper; minibox-broker --image /calls.image --memory 33554432 --write /bin"
    return _count(_WITH, script, {"/calls.image": image.read_bytes()})


def _added(more: _Stays, fewer: _Stays, measure: Callable[[_witness.Stays], int]) -> int:
    return sum(map(measure, more)) - sum(map(measure, fewer))


def _forwarded_call() -> Iterator[Figure]:
    """An interrupt ends the MIEE's run, and so costs an exit and a `resume` that are no call's."""

    def is_switch(stays: _witness.Stays) -> bool:
        return stays.world == "monitor" and (stays.before == "miee" or stays.call == "reply")

    boots = _forwarding(1 + _CALLS), _forwarding(1)
    resumed = _added(*boots, lambda stays: stays.count * (stays.call == "resume"))
    exits = _added(*boots, lambda stays: stays.count * is_switch(stays)) - resumed
    instructions = _added(*boots, lambda stays: stays.instructions * is_switch(stays))
    # The runtime's own tick adds a few exits to a thousand calls.
    yield Figure("svm", "a forwarded call, exits", round(exits / _CALLS, 1), 2)
    yield Figure("svm", "a forwarded call, monitor's instructions", instructions / _CALLS, 2000)


def _linux() -> Iterator[Figure]:
    (work, boot), (bare_work, bare_boot) = (
        [_count(machine, script, {}) for script in (_LINUX_WORK, "true")]
        for machine in (_WITH, _WITHOUT)
    )
    every = operator.attrgetter("instructions")
    under, alone = _added(work, boot, every), _added(bare_work, bare_boot, every)
    own = _added(work, boot, lambda stays: stays.instructions * (stays.world == "monitor"))
    booting = sum(map(every, boot)) / sum(map(every, bare_boot))
    yield Figure("svm", "Linux at work, instructions / with no hypervisor", under / alone, 1.03)
    yield Figure("svm", "the monitor's part of those, per cent", 100 * own / under, None)
    yield Figure("svm", "from power-on to a shell, instructions / the same", booting, 1.03)


def on_svm() -> Iterator[Figure]:
    yield from _forwarded_call()
    yield from _linux()
