"""Ten times the work must cost no more than ten times as much, start-up aside."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from conformance.linux.case import compile_program

from .figure import ROUNDS, Figure
from .sandboxes import box
from .timing import compare
from .workloads import built, write_text

# With room for the noise of taking start-up off.
_MOST = 12


def _growth(
    backend: str, what: str, usual: int, command: Callable[[int], list[str]], *flags: str
) -> Iterator[Figure]:
    runs = {str(n): box(backend, *flags)(command(n)) for n in (0, usual, 10 * usual)}
    none, few, many = compare(runs, ROUNDS, alike=False).values()
    time = (many.cpu_seconds - none.cpu_seconds) / (few.cpu_seconds - none.cpu_seconds)
    yield Figure(backend, f"{10 * usual:,} {what}, CPU time / {usual:,}'s", time, _MOST)
    yield Figure(backend, "the same, peak memory", many.peak_mib / few.peak_mib, 10)


def _in_rounds(what: str, rounds: int) -> Callable[[int], list[str]]:
    """Each thread or socket is made, and then used in each round."""
    program = str(compile_program(f"many_{what}", Path.cwd()))
    return lambda count: [program, str(count), str(rounds)]


def _hashing(mib: int) -> list[str]:
    write_text(mib, f"{mib}.txt")
    return ["/bin/busybox", "sha256sum", f"{mib}.txt"]


def _searching(count: int) -> list[str]:
    folder = Path(f"{count}-files")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).write_text("text\n")
    return ["/bin/busybox", "du", "-a", str(folder)]


def on(backend: str) -> Iterator[Figure]:
    scale = 4 if backend == "kvm" else 1
    yield from _growth(backend, "MiB of heap", 25 * scale, lambda mib: [built("heap"), str(mib)])
    yield from _growth(backend, "MiB of a file", 2 * scale * scale, _hashing)
    yield from _growth(backend, "files", 1000 * scale, _searching)
    sockets = _in_rounds("sockets", 50 if backend == "kvm" else 10)
    yield from _growth(backend, "sockets", 100, sockets, "--listen", "127.0.0.1:0")
    yield from _growth(backend, "threads", 50, _in_rounds("threads", 150))
