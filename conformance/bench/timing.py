"""Times commands in turn, so that a change in the machine's load hits them all alike."""

import hashlib
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from conformance.targets import build_folder

_PART = re.compile(r"^(.+): (\d+\.\d)$", re.MULTILINE)


class Cost(NamedTuple):
    """What a command took, with all the processes that it waited for."""

    wall_seconds: float
    cpu_seconds: float
    peak_mib: float
    parts: dict[str, float]
    """The nanoseconds of what it has timed itself, as `programs/bench.h` reports them."""


def _once(argv: Sequence[str]) -> tuple[Cost, bytes]:
    meter = build_folder() / "bench-meter"
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.run(
            [meter, *argv], stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        output.seek(0)
        errors.seek(0)
        said = errors.read()
        if process.returncode:
            raise SystemExit(
                f"{said}bench: {' '.join(argv)} ended with status {process.returncode}"
            )
        parts = {title: float(nanoseconds) for title, nanoseconds in _PART.findall(said)}
        wall, cpu, peak = map(float, said.splitlines()[-1].split())
        cost = Cost(wall, cpu, peak, parts)
        return cost, hashlib.file_digest(output, "sha256").digest()


def _median(runs: Sequence[Cost]) -> Cost:
    wall, cpu, peak = (
        statistics.median(each) for each in zip(*(run[:3] for run in runs), strict=True)
    )
    # The machine's other users only ever add time. A median of these differs by 15% between
    # Linux and bubblewrap on work that makes no system call.
    parts = {part: min(run.parts[part] for run in runs) for part in runs[0].parts}
    return Cost(wall, cpu, peak, parts)


def compare(
    commands: Mapping[str, Sequence[str]],
    rounds: int,
    prepare: Callable[[], None] = lambda: None,
    *,
    alike: bool = True,
) -> dict[str, Cost]:
    """Return each command's median cost, with its quickest parts. If alike, all print the same."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    outputs = set()
    for _ in range(rounds):
        for name, argv in commands.items():
            prepare()
            cost, digest = _once(argv)
            costs[name].append(cost)
            outputs.add(digest)
    if alike and len(outputs) > 1:
        raise SystemExit(f"bench: the outputs of {', '.join(commands)} differ")
    return {name: _median(runs) for name, runs in costs.items()}
