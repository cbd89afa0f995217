"""Ten times the work must cost no more than ten times as much, start-up aside."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from conformance.linux.case import compile_program

from .figure import Figure
from .sandboxes import box
from .timing import compare
from .workloads import built, fresh_data

# With room for the noise of taking start-up off.
_MOST = 12
_ROUNDS = 3
_SHORT_RUNS = 2


class Work(NamedTuple):
    what: str
    program: str
    """Its first argument is the size, and it checks what it reads."""
    sizes: dict[str, int]
    """By backend: one that takes about as long as the start-up."""
    flags: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()


_PROTECTED, _TRANSACTION = ("--protect", "data"), ("--transaction",)
# With this, both sizes of a protected file are larger than the cache of blocks.
_SMALL_CACHE = ("--memory", "32M")
_LISTENING = ("--listen", "127.0.0.1:0")
WORKS = (
    Work("MiB of heap", "heap", {"kvm": 150, "model": 50}, ("--memory", "2G")),
    Work("MiB of a file", "large_file", {"kvm": 100, "model": 30}),
    Work("MiB, protected", "large_file", {"kvm": 40, "model": 4}, _PROTECTED + _SMALL_CACHE),
    Work("MiB in a transaction", "large_file", {"kvm": 40, "model": 30}, _TRANSACTION),
    Work("files", "small_files", {"kvm": 1000, "model": 200}),
    Work("protected files", "small_files", {"kvm": 500, "model": 150}, _PROTECTED),
    Work("files in a transaction", "small_files", {"kvm": 150, "model": 100}, _TRANSACTION),
    # Each socket or thread is made, and then used in each of so many rounds.
    Work("sockets", "many_sockets", {"kvm": 100}, _LISTENING, ("30",)),
    Work("sockets", "many_sockets", {"model": 100}, _LISTENING, ("4",)),
    Work("threads", "many_threads", {"kvm": 50, "model": 50}, (), ("150",)),
)


def _program(name: str) -> str:
    return str(compile_program(name, Path.cwd())) if name.startswith("many_") else built(name)


def growth(backend: str, work: Work) -> Iterator[Figure]:
    size, run, program = work.sizes[backend], box(backend, *work.flags), _program(work.program)
    # The noise is in the small difference, so the short runs are made more often.
    sizes = [10 * size, *(0, size) * _SHORT_RUNS]
    runs = {str(at): run([program, str(n), *work.arguments]) for at, n in enumerate(sizes)}
    many, *short = compare(runs, _ROUNDS, fresh_data, alike=False).values()
    start_up, few = (statistics.fmean(cost.cpu_seconds for cost in short[at::2]) for at in (0, 1))
    time = (many.cpu_seconds - start_up) / (few - start_up)
    memory = many.peak_mib / short[1].peak_mib
    yield Figure(backend, f"{10 * size:,} {work.what}, CPU seconds", many.cpu_seconds, None)
    yield Figure(backend, f"the same less start-up / that of {size:,}", time, _MOST)
    yield Figure(backend, f"its peak memory / that of {size:,}", memory, 10)


def on(backend: str) -> Iterator[Figure]:
    for work in WORKS:
        if backend in work.sizes:
            yield from growth(backend, work)
