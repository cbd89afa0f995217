"""Runs a libFuzzer target in a folder of its own, and reads what it prints."""

import json
import os
import re
import resource
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from conformance.target import Unavailable
from conformance.targets import build_folder

REGRESSIONS = Path(__file__).parent / "regressions"

_FLAGS = "-max_len=8192", "-timeout=120", "-print_final_stats=1", "-artifact_prefix=./"


@dataclass(frozen=True)
class Outcome:
    passed: bool
    log: str

    def stat(self, name: str) -> int:
        found = re.search(rf"^stat::{name}: *(\d+)", self.log, re.MULTILINE)
        return int(found[1]) if found else 0


def _program(name: str) -> Path:
    return build_folder() / "parsers" / name


def regressions(name: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(REGRESSIONS.glob(f"{name}-*"))]


def write_corpus(folder: Path, inputs: Iterable[bytes]) -> list[str]:
    """Return the files' names, as the target will see them."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    names = []
    for number, data in enumerate(inputs):
        names.append(f"corpus/seed-{number}")
        (folder / names[-1]).write_bytes(data)
    return names


def run(name: str, folder: Path, *arguments: str, cpu_seconds: int | None = None) -> Outcome:
    """Only a campaign, which has a limit, spends time on naming functions and finding leaks."""
    thorough = int(cpu_seconds is not None)
    # No debugger can attach in the jail, and the leak checker is one.
    options = f"symbolize={thorough}:detect_leaks={int(thorough and name != 'requests')}"
    with (folder / "log").open("w+", errors="replace") as log:
        target = subprocess.Popen(
            [_program(name), *_FLAGS, *arguments],
            cwd=folder,
            env=os.environ | {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": f"symbolize={thorough}"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            if cpu_seconds:
                resource.prlimit(target.pid, resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 300))
            status = target.wait()
        finally:
            target.kill()
            target.wait()
        log.seek(0)
        outcome = Outcome(status == 0, log.read())
    if status == os.EX_UNAVAILABLE:
        raise Unavailable(outcome.log.strip())
    return outcome


def lines_run(name: str, folder: Path) -> dict[str, tuple[int, int]]:
    """For each C file of the product, how many of its lines the corpus runs, and of how many."""
    replay = folder / "replay"
    write_corpus(replay, (path.read_bytes() for path in (folder / "corpus").iterdir()))
    run(name, replay, "-runs=0", "corpus")
    merge = ["llvm-profdata", "merge", "default.profraw", "-o", "profile"]
    subprocess.run(merge, cwd=replay, check=True)
    export = ["llvm-cov", "export", "-summary-only", "-instr-profile=profile", str(_program(name))]
    (summary,) = json.loads(subprocess.check_output(export, cwd=replay))["data"]
    return {
        file["filename"]: (file["summary"]["lines"]["covered"], file["summary"]["lines"]["count"])
        for file in summary["files"]
        if file["filename"].endswith(".c") and "fuzz/parsers/" not in file["filename"]
    }
