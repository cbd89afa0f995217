"""Times the calls of a module that does nothing, with its C host as the RE."""

import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from conformance.guest import shell
from conformance.targets import REPOSITORY, build_folder
from minibox._backends import svm
from minibox._folders import native_part
from minibox._guest.guest import Guest, memory_for
from minibox._module import builder

_HERE = Path(__file__).parent
_ROUNDS = 15


class Costs(NamedTuple):
    """The medians of the rounds, in nanoseconds."""

    super_call: float
    entry: float
    hypercall: float


def _build() -> None:
    sdk, runtime = native_part("include"), REPOSITORY / "runtime"
    builder.build(_HERE / "empty.gates", [f"{_HERE}/empty.c"], Path())
    folders = [f"-I{folder}" for folder in (".", sdk, runtime, build_folder() / "include")]
    sources = [f"{_HERE}/host.c", f"{runtime}/guest/monitor.c", f"{sdk}/libminibox.a"]
    subprocess.run(["gcc", "-O2", "-static", *folders, *sources, "-o", "host"], check=True)


def _medians(output: str) -> Costs:
    rounds = [[*map(int, line.split())] for line in output.splitlines()]
    return Costs(*map(statistics.median, zip(*rounds, strict=True)))


def on_kvm() -> Costs:
    _build()
    command = ["./host", "empty.module", "kvm", str(_ROUNDS), "5000"]
    return _medians(subprocess.check_output(command, text=True))


def on_svm() -> Costs:
    _build()
    files = {f"/bin/{name}": Path(name).read_bytes() for name in ("host", "empty.module")}
    files[shell.BUSYBOX] = Path(shell.BUSYBOX).read_bytes()
    with Guest(svm.MACHINE, memory_for(64 << 20), None, files) as guest:
        shell.run(guest, "minibox-keeper")
        return _medians(shell.run(guest, f"host /bin/empty.module native {_ROUNDS} 300"))
