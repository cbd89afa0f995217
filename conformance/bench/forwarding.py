"""What an OS call costs on `kvm`, with time-sharing and on a dedicated core."""

import os
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

import minibox
from conformance.linux.case import compile_program

_CALLS = 100_000


class Costs(NamedTuple):
    """Of one `lseek` in a loop, in nanoseconds."""

    linux: float
    time_sharing: float
    dedicated: float


def _boxed(command: list[str], dedicated: bool) -> bytes:
    result = minibox.run(
        command, backend="kvm", write=".", dedicated_core=dedicated, capture_output=True
    )
    if result.status or result.messages:
        raise SystemExit(f"bench: status {result.status}: {' '.join(result.messages)}")
    return result.stdout or b""


def measure(rounds: int) -> Costs | None:
    """Return the medians, or None if there is only one CPU. The program times its own loop."""
    if len(os.sched_getaffinity(0)) < 2:
        return None
    Path("sought").touch()
    command = [str(compile_program("many_calls", Path.cwd())), "sought", str(_CALLS)]
    samples = [
        (subprocess.check_output(command), _boxed(command, False), _boxed(command, True))
        for _ in range(rounds)
    ]
    return Costs(*(statistics.median(map(float, each)) for each in zip(*samples, strict=True)))
