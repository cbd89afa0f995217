"""Measures each target, prints a table and writes it as JSON."""

import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import minibox
from conformance.linux.case import compile_program
from minibox._launch import manifest
from minibox._transaction.referee import Lists

from . import forwarding, routes, super_call
from .timing import compare

ROUNDS = 5
TRUE = ["/bin/busybox", "true"]


class Figure(NamedTuple):
    backend: str
    what: str
    value: float
    target: float | None


def _boxed(backend: str, command: list[str]) -> list[str]:
    return [sys.executable, "-m", "minibox", "run", "--backend", backend, "--read", ".", *command]


def _gzip(mib: int) -> list[str]:
    """Write text that compresses like prose, and return the command that compresses it."""
    source, path = random.Random(mib), Path(f"{mib}.txt")
    words = [source.randbytes(source.randrange(1, 6)).hex() for _ in range(5000)]
    with path.open("w") as file:
        while file.tell() < mib << 20:
            file.write(" ".join(source.choices(words, k=10_000)) + "\n")
        file.truncate(mib << 20)
    return ["/bin/busybox", "gzip", "-c", str(path)]


def _growth(backend: str, what: str, usual: int, rounds: int) -> Figure:
    """Each thread or socket is made, and then used in each round. Start-up is taken off."""
    program = str(compile_program(f"many_{what}", Path.cwd()))
    grants = ["--listen", "127.0.0.1:0", "--connect", "127.0.0.1:*"]
    counts = map(str, (0, usual, 10 * usual))
    runs = {count: _boxed(backend, [*grants, program, count, str(rounds)]) for count in counts}
    none, few, many = (cost.cpu_seconds for cost in compare(runs, ROUNDS).values())
    title = f"{10 * usual:,} {what}, CPU time / {usual}'s"
    return Figure(backend, title, (many - none) / (few - none), 12)


def _manifest(count: int) -> str:
    """Rules of three shapes, which lie close to the paths that are used and match none."""
    shapes = ("files/{}/secret", "**/*.key{}", "files/*/private{}")
    rules = [f'{{ blacklist = "{shapes[n % 3].format(n)}" }}' for n in range(count)]
    Path(f"{count}.toml").write_text(f"transaction = true\nrules = [{', '.join(rules)}]\n")
    return f"{count}.toml"


def _rules(backend: str) -> Iterator[Figure]:
    """A whole run that reads 2,000 files, and the checking alone for 200,000 paths."""
    paths = [Path(f"files/{n % 200}/notes{n}.txt") for n in range(2000)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    cat = ["--state=state", "/bin/busybox", "cat", *map(str, paths)]
    manifests = [_manifest(1), _manifest(200)]
    runs = {name: _boxed(backend, ["--manifest", name, *cat]) for name in manifests}
    one, many = (cost.cpu_seconds for cost in compare(runs, ROUNDS).values())
    yield Figure(backend, "2,000 files under 200 rules, CPU time / 1's", many / one, 1.25)

    texts = [os.path.abspath(f"files/{n % 200}/notes{n}.txt") for n in range(200_000)]

    def checking(name: str) -> float:
        rules, start = manifest.load(name.encode()).rules, time.process_time()
        lists = Lists(rules)
        for text in texts:
            lists.note("read", text)
        return time.process_time() - start

    rounds = [[checking(name) for name in manifests] for _ in range(ROUNDS)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("any", "checking 200 rules alone, CPU time / 1's", many / one, 1.25)


def _model() -> Iterator[Figure]:
    start = compare({"box": _boxed("model", TRUE)}, ROUNDS)["box"]
    yield Figure("model", "true, seconds", start.wall_seconds, 0.5)
    yield Figure("model", "true, peak MiB", start.peak_mib, 150)
    gzip = _gzip(4)
    costs = compare({"linux": gzip, "box": _boxed("model", gzip)}, ROUNDS)
    ratio = costs["box"].cpu_seconds / costs["linux"].cpu_seconds
    yield Figure("model", "gzip of 4 MiB, CPU time / Linux's", ratio, 12)
    yield _growth("model", "sockets", 100, 10)
    yield _growth("model", "threads", 50, 150)
    yield from _rules("model")


def _kvm() -> Iterator[Figure]:
    start = compare({"box": _boxed("kvm", TRUE)}, ROUNDS)["box"]
    yield Figure("kvm", "true, seconds", start.wall_seconds, None)
    gzip = _gzip(64)
    costs = compare({"linux": gzip, "box": _boxed("kvm", gzip)}, ROUNDS)
    ratio = (costs["box"].wall_seconds - start.wall_seconds) / costs["linux"].wall_seconds
    yield Figure("kvm", "gzip of 64 MiB less start-up, time / Linux's", ratio, 1.10)
    yield _growth("kvm", "sockets", 100, 50)
    yield _growth("kvm", "threads", 50, 100)
    for what, ratio in zip(("paths", "addresses"), routes.growth("kvm", ROUNDS), strict=True):
        yield Figure("kvm", f"a lookup among {routes.MANY} routed {what} / among 1", ratio, 1.5)
    calls = super_call.on_kvm()
    yield Figure("kvm", "empty SuperCall, microseconds", calls.super_call / 1000, None)
    yield Figure("kvm", "empty call of a module, microseconds", calls.entry / 1000, None)


def _dedicated() -> Iterator[Figure]:
    if not (costs := forwarding.measure(ROUNDS)):
        print("kvm    dedicated core not measured: there is one CPU")
        return
    yield Figure("kvm", "lseek with time-sharing, µs", costs.time_sharing / 1000, None)
    yield Figure("kvm", "lseek on a dedicated core, µs", costs.dedicated / 1000, None)
    yield Figure("kvm", "the same / with time-sharing", costs.dedicated / costs.time_sharing, 0.2)
    yield Figure("kvm", "the same / Linux's", costs.dedicated / costs.linux, None)


def _qemu() -> Iterator[Figure]:
    start = compare({"box": _boxed("qemu", TRUE)}, ROUNDS)["box"]
    yield Figure("qemu", "true with its emulated boot, seconds", start.wall_seconds, 15)


def _svm() -> Iterator[Figure]:
    calls = super_call.on_svm()
    ratio = calls.super_call / calls.hypercall
    yield Figure("svm", "empty SuperCall, emulated time / a hypercall's", ratio, 3)


GROUPS = {"model": _model, "kvm": _kvm, "kvm-dedicated": _dedicated, "qemu": _qemu, "svm": _svm}
"""Each name starts with that of its backend."""


def _figures(groups: list[str]) -> Iterator[Figure]:
    backends = minibox.backends()
    for group in groups:
        name = group.partition("-")[0]
        if problem := backends[name].problem:
            print(f"{name:6} not measured: {problem}")
        else:
            yield from GROUPS[group]()


def main(report: Path, groups: list[str]) -> int:
    if unknown := set(groups) - GROUPS.keys():
        raise SystemExit(f"bench: no group is named {min(unknown)}; there are {', '.join(GROUPS)}")
    figures, missed = [], 0
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for figure in _figures(groups or list(GROUPS)):
            figures.append(figure._asdict())
            verdict = ""
            if figure.target is not None:
                missed += figure.value > figure.target
                verdict = (
                    f"{'MISSES' if figure.value > figure.target else 'meets'} {figure.target:g}"
                )
            print(f"{figure.backend:6} {figure.what:48} {figure.value:7.2f}  {verdict}", flush=True)
    report.parent.mkdir(parents=True, exist_ok=True)
    report.write_text(json.dumps(figures, indent=1) + "\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
