"""Runs the same random file calls on Linux and in a transaction, and compares."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import minibox
from conformance.linux.case import compile_program

from .rig import snapshot


def roam(
    programs: Path, folder: Path, backend: str, seed: int, worlds: int, wrapper: Sequence[str] = ()
) -> None:
    """A first seed fills each of so many folders. With a wrapper, the box is a command under it."""
    program = compile_program("roam", programs)
    tops = {side: folder / side for side in ("linux", "box")}

    def command(side: str, seed: int, steps: int) -> list[str]:
        folders = [tops[side] / str(world) for world in range(worlds)]
        for each in folders:
            each.mkdir(parents=True, exist_ok=True)
        return [*map(str, (program, seed, steps, *folders))]

    def run(*argv: str) -> list[bytes]:
        done = subprocess.run([*wrapper, *argv], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.splitlines()

    for side in tops:
        run(*command(side, 1000 + seed, 150))
    wanted = run(*command("linux", seed, 200))
    options: dict[str, Any] = {"backend": backend, "write": tops["box"], "state": folder / "state"}
    if wrapper:
        flags = (f"--{name}={value}" for name, value in options.items())
        box = [sys.executable, "-m", "minibox", "run", "--transaction", *flags]
        got = run(*box, *command("box", seed, 200))
    else:
        options |= {"transaction": True, "stdin": b"", "capture_output": True}
        done = minibox.run(command("box", seed, 200), **options)
        assert (done.status, done.messages) == (0, ())
        got = (done.stdout or b"").splitlines()
    for number, (line, expected) in enumerate(zip(got, wanted, strict=False)):
        assert line == expected, b"\n".join([*wanted[max(0, number - 30) : number], line]).decode()
    assert len(got) == len(wanted)
    assert snapshot(tops["box"]) == snapshot(tops["linux"])
