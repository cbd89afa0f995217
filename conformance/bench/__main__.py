"""Measures each target, prints a table, and writes it as JSON with a plot."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import minibox

from . import (
    counting,
    forwarding,
    plots,
    qiling,
    routes,
    rules,
    scaling,
    super_call,
    switches,
    workloads,
)
from .figure import ROUNDS, Figure
from .sandboxes import box
from .timing import compare

TRUE = ["/bin/busybox", "true"]


def _model() -> Iterator[Figure]:
    start = compare({"box": box("model")(TRUE)}, ROUNDS)["box"]
    yield Figure("model", "true, seconds", start.wall_seconds, 0.5)
    yield Figure("model", "true, peak MiB", start.peak_mib, 150)
    workloads.write_text(4)
    gzip = ["/bin/busybox", "gzip", "-c", "text"]
    costs = compare({"linux": gzip, "box": box("model")(gzip)}, ROUNDS)
    ratio = costs["box"].cpu_seconds / costs["linux"].cpu_seconds
    yield Figure("model", "gzip of 4 MiB, CPU time / Linux's", ratio, 12)


def _routes() -> Iterator[Figure]:
    for what, ratio in zip(("paths", "addresses"), routes.growth("kvm", ROUNDS), strict=True):
        yield Figure("kvm", f"a lookup among {routes.MANY} routed {what} / among 1", ratio, 1.5)


def _switches() -> Iterator[Figure]:
    calls = super_call.on_kvm()
    yield Figure("kvm", "empty SuperCall, microseconds", calls.super_call / 1000, None)
    yield Figure("kvm", "empty call of a module, microseconds", calls.entry / 1000, None)
    yield from switches.on_kvm()


def _dedicated() -> Iterator[Figure]:
    if not (costs := forwarding.measure(ROUNDS)):
        print("kvm    dedicated core not measured: there is one CPU")
        return
    yield Figure("kvm", "lseek with time-sharing, µs", costs.time_sharing / 1000, None)
    yield Figure("kvm", "lseek on a dedicated core, µs", costs.dedicated / 1000, None)
    yield Figure("kvm", "the same / with time-sharing", costs.dedicated / costs.time_sharing, 0.2)
    yield Figure("kvm", "the same / Linux's", costs.dedicated / costs.linux, 5)


def _qemu() -> Iterator[Figure]:
    start = compare({"box": box("qemu")(TRUE)}, ROUNDS)["box"]
    yield Figure("qemu", "true with its emulated boot, seconds", start.wall_seconds, 15)


def _svm() -> Iterator[Figure]:
    calls = super_call.on_svm()
    ratio = calls.super_call / calls.hypercall
    yield Figure("svm", "empty SuperCall, emulated time / a hypercall's", ratio, 3)


GROUPS: dict[str, Callable[[], Iterator[Figure]]] = {
    "kvm": workloads.on_kvm,
    "kvm-start": workloads.start_up,
    "kvm-switches": _switches,
    "kvm-dedicated": _dedicated,
    "kvm-routes": _routes,
    "kvm-scaling": lambda: scaling.on("kvm"),
    "model": _model,
    "model-qiling": qiling.against_model,
    "model-rules": lambda: rules.growth("model"),
    "model-scaling": lambda: scaling.on("model"),
    "qemu": _qemu,
    "svm": _svm,
    "svm-counts": counting.on_svm,
}
"""Each name starts with that of its backend."""


def _figures(groups: list[str]) -> Iterator[Figure]:
    backends = minibox.backends()
    for group in groups:
        name = group.partition("-")[0]
        if problem := backends[name].problem:
            print(f"{name:6} {group} is not measured: {problem}")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            # The state folder lies beside it, out of the grants.
            Path(scratch, "work").mkdir()
            with contextlib.chdir(Path(scratch, "work")):
                yield from GROUPS[group]()


def _misses(figure: Figure) -> bool:
    return figure.target is not None and figure.value > figure.target


def _line(figure: Figure) -> str:
    verdict = "MISSES" if _misses(figure) else "meets"
    notes = [] if figure.target is None else [f"{verdict} {figure.target:g}"]
    others = (figure.beside or {}).items()
    notes += (f"{name}: {ratio:.2f}" for name, ratio in others if name != figure.backend)
    return f"{figure.backend:6} {figure.what:56} {figure.value:8.2f}  {'; '.join(notes)}"


def main(report: Path, groups: list[str]) -> int:
    if unknown := set(groups) - GROUPS.keys():
        raise SystemExit(f"bench: no group is named {min(unknown)}; there are {', '.join(GROUPS)}")
    figures = []
    for figure in _figures(groups or list(GROUPS)):
        figures.append(figure)
        print(_line(figure), flush=True)
    report.parent.mkdir(parents=True, exist_ok=True)
    report.write_text(json.dumps([figure._asdict() for figure in figures], indent=1) + "\n")
    plots.draw(figures, report.with_suffix(".svg"))
    return any(map(_misses, figures))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
