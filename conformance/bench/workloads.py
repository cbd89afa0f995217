"""The papers' experiments on `kvm`, each beside the same binary on Linux and in other sandboxes."""

import contextlib
import os
import random
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import minibox
from minibox._folders import native_part

from . import sandboxes
from .figure import ROUNDS, Figure
from .sandboxes import Sandbox, box
from .timing import compare

_PROGRAMS = Path(__file__).parent / "programs"
_LIBRARIES = {
    "search": "-lbearssl",
    "deflate": "-lz",
    "database": "-lsqlite3 -lm",
    "network": "-lssl -lcrypto",
}


class Workload(NamedTuple):
    program: str
    size: int
    target: float | None = None
    """The most that the box may take, as a multiple of Linux's time."""
    flags: tuple[str, ...] = ()
    note: str = ""
    rounds: int = ROUNDS


_PROTECTED = ("--protect", "data")
WORKLOADS = (
    Workload("calls", 50_000, 1),
    # These two have targets that are close to the noise of one run.
    Workload("search", 300_000, 1.03, rounds=3 * ROUNDS),
    Workload("deflate", 8, 1.05, rounds=3 * ROUNDS),
    Workload("records", 10_000),
    Workload("records", 10_000, flags=_PROTECTED, note=", protected"),
    Workload("database", 200_000, 1.25),
    Workload("database", 200_000, 1.5, _PROTECTED, ", protected"),
    Workload("network", 150, 1.05),
    Workload("mail", 1000),
    Workload("mail", 1000, flags=("--transaction",), note=", in a transaction"),
)
_UNTARGETED = {"TCP throughput"}


def built(name: str) -> str:
    if not os.path.exists(name):
        flags = ["-O2", "-static", "-Wall", "-Wextra", "-Werror", "-Wl,--no-warnings"]
        libraries = _LIBRARIES.get(name, "").split()
        subprocess.run(["gcc", *flags, _PROGRAMS / f"{name}.c", "-o", name, *libraries], check=True)
    return f"./{name}"


def write_text(mib: int, name: str = "text") -> None:
    """Write text that compresses like prose."""
    source = random.Random(mib)
    words = [source.randbytes(source.randrange(1, 6)).hex() for _ in range(5000)]
    with open(name, "w") as file:
        while file.tell() < mib << 20:
            file.write(" ".join(source.choices(words, k=10_000)) + "\n")
        file.truncate(mib << 20)


@contextlib.contextmanager
def _arguments(workload: Workload) -> Iterator[list[str]]:
    """A client's server runs on plain Linux, whatever the client runs in."""
    if workload.program != "network":
        yield [str(workload.size)]
        return
    with subprocess.Popen([built("network"), "serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield [server.stdout.readline().strip(), str(workload.size)]
        finally:
            server.kill()


def fresh_data() -> None:
    """A protected folder and a plain one take turns at one path, so the anchors go too."""
    shutil.rmtree("data", ignore_errors=True)
    Path("../state/anchors").unlink(missing_ok=True)
    os.mkdir("data")


def _ratios(times: Mapping[str, float]) -> dict[str, float]:
    return {name: time / times["linux"] for name, time in times.items() if name != "linux"}


def _figures(workload: Workload, places: Mapping[str, Sandbox], divisor: int) -> Iterator[Figure]:
    workload = workload._replace(size=max(workload.size // divisor, 1))
    with _arguments(workload) as arguments:
        command = [built(workload.program), *arguments]
        runs = {name: sandbox(command) for name, sandbox in places.items()}
        costs = compare(runs, workload.rounds if divisor == 1 else 1, fresh_data)
    for part in costs["linux"].parts:
        ratios = _ratios({name: cost.parts[part] for name, cost in costs.items()})
        what, target = part + workload.note, None if part in _UNTARGETED else workload.target
        yield Figure("kvm", f"{what} / Linux's", ratios["kvm"], target, ratios)
        if "runsc" in ratios:
            yield Figure("kvm", f"{what} / runsc's", ratios["kvm"] / ratios["runsc"], 1)


def on_kvm(divisor: int = 1, backend: str = "kvm") -> Iterator[Figure]:
    """A test passes a divisor, to do a fraction of the work once."""
    write_text(max(8 // divisor, 1))
    peers = sandboxes.peers() if divisor == 1 else {}
    for workload in WORKLOADS:
        places = {"linux": sandboxes.linux, "kvm": box(backend, *workload.flags), **peers}
        if len(os.sched_getaffinity(0)) > 1 and divisor == 1:
            places["kvm, dedicated core"] = box(backend, "--dedicated-core", *workload.flags)
        yield from _figures(workload, places, divisor)


def _prepared(command: Sequence[str]) -> list[str]:
    Path("prepared").unlink(missing_ok=True)
    minibox.measure(command, save="prepared")
    return [str(native_part("broker-kvm")), "--image", "prepared", "--memory", str(1 << 30)]


def start_up() -> Iterator[Figure]:
    places = {"kvm": box("kvm"), "prepared": _prepared, **sandboxes.peers()}
    costs = compare(
        {name: run(["/bin/busybox", "true"]) for name, run in places.items()}, 3 * ROUNDS
    )
    for name, cost in costs.items():
        yield Figure("kvm", f"start-up, {name}: milliseconds", 1000 * cost.wall_seconds, None)
        yield Figure("kvm", f"start-up, {name}: peak MiB of a process", cost.peak_mib, None)
    for ours, peer, target in (("kvm", "runsc", 1), ("prepared", "bubblewrap", 2)):
        if peer in costs:
            ratio = costs[ours].wall_seconds / costs[peer].wall_seconds
            yield Figure("kvm", f"start-up, {ours} / {peer}'s", ratio, target)
