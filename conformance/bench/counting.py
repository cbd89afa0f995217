"""What the hypervisor costs, in instructions and exits that QEMU's plugin counts. It is no time."""

from collections.abc import Iterator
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
from minibox._setup import qemu

from .figure import Figure

# As in hv-native/x86/boot/boot.h.
_MULTIBOOT_ADDRESS = 0x80_0000
_CALLS = 5000
_LINUX_WORK = "for n in 1 2 3 4 5; do gzip -c /bin/busybox | gunzip | sha256sum; ls -lR /sys; done"


def _counted(script: str, files: dict[str, bytes]) -> _witness.Report:
    with (build_folder() / "hypervisor.elf").open("rb") as file:
        sections = {each.name: each for each in ELFFile(file).iter_sections()}
        end = _MULTIBOOT_ADDRESS + sections[".text"]["sh_size"]
    report = Path("counts.json").resolve()
    options = f"report={report},audit=off,monitor={_MULTIBOOT_ADDRESS:#x}-{end:#x}"
    machine = with_arguments(svm.MACHINE, "-plugin", f"{qemu.ensure().plugin},{options}")
    files = files | {shell.BUSYBOX: Path(shell.BUSYBOX).read_bytes()}
    with Guest(machine, memory_for(64 << 20), None, files) as guest:
        shell.run(guest, f"({script}) >/dev/null 2>&1")
        guest.emulator.stop(gently=True)
    return _witness.read(report)


def _after_boot(report: _witness.Report) -> list[_witness.Stays]:
    return [stays for stays in report.stays if stays.world == "monitor" and stays.before]


def on_svm() -> Iterator[Figure]:
    image = Path("calls.image")
    image.unlink(missing_ok=True)
    minibox.measure(
        [compile_program("many_calls", Path.cwd()), "/bin/busybox", str(_CALLS)], save=image
    )
    script = "minibox-keeper; minibox-broker --image /calls.image --memory 33554432 --write /bin"
    stays = _after_boot(_counted(script, {"/calls.image": image.read_bytes()}))
    # Setting up adds a few more of each, so the mean is a little too high.
    ways = [
        each for each in stays if each.call in ("call_out", "reply") and each.before != each.after
    ]
    calls = sum(each.count for each in ways if each.call == "reply")
    from_miee = sum(each.count for each in stays if each.before == "miee")
    yield Figure("svm", "a forwarded call, exits", round((calls + from_miee) / calls, 1), 2)
    instructions = sum(each.instructions for each in ways) / calls
    yield Figure("svm", "a forwarded call, monitor's instructions", instructions, 2000)

    report = _counted(_LINUX_WORK, {})
    own = sum(each.instructions for each in _after_boot(report))
    ratio = (report.instructions("os") + own) / report.instructions("os")
    yield Figure("svm", "Linux's boot and work, all instructions / its own", ratio, 1.03)
