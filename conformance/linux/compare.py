"""Runs a case twice, in the same folder laid out afresh."""

import hashlib
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .case import Case

_LIMIT_SECONDS = 500


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: list[bytes]
    stderr: bytes
    files: dict[str, str]


def _lay_out(case: Case, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if case.hidden:
        return
    for name in ("ro", "rw", "rw-sibling"):
        (folder / name).mkdir()
        (folder / name / "notes").write_text(f"notes in {name}\n")
    (folder / "secret").write_text("not granted\n")
    (folder / "rw/link-to-secret").symlink_to("../secret")
    words = random.Random(1)
    lines = (f"w{words.randrange(5000)} {number}\n" for number in range(20_000))
    (folder / "words.txt").write_text("".join(lines))


def _describe(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    contents = hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""
    return f"{path.stat().st_mode:o} {contents}"


def snapshot(folder: Path) -> dict[str, str]:
    return {str(path.relative_to(folder)): _describe(path) for path in sorted(folder.rglob("*"))}


def shows(text: str, folder: Path) -> bool:
    return any(
        text in path.name or (path.is_file() and text.encode() in path.read_bytes())
        for path in folder.rglob("*")
    )


def _execute(argv: list[str], case: Case, folder: Path, env: Mapping[str, str]) -> Outcome:
    _lay_out(case, folder)
    done = subprocess.run(
        argv,
        cwd=folder,
        env=env,
        input=case.stdin.encode(),
        capture_output=True,
        timeout=_LIMIT_SECONDS,
        start_new_session=True,
    )
    status = done.returncode if done.returncode >= 0 else 128 - done.returncode
    return Outcome(status, done.stdout.splitlines(keepends=True), done.stderr, snapshot(folder))


def compare(case: Case, backend: str, programs: Path, folder: Path) -> tuple[Outcome, Outcome]:
    """Return what the box did, and what it should have. A failure's messages may differ."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports = {"<port>": free.getsockname()[1], "<taken-port>": taken.getsockname()[1]}

        def words(text: str) -> list[str]:
            for mark, port in ports.items():
                text = text.replace(mark, str(port))
            return shlex.split(text)

        program = case.build(programs) + words(case.command)
        box = [sys.executable, "-m", "minibox", "run", "--backend", backend, *words(case.flags)]
        if case.routes:
            manifest = folder.with_name("routes.toml")
            manifest.write_text(case.routes.replace("<here>", str(folder)))
            box += ["--manifest", str(manifest)]
        box += [f"--env={key}={value}" for key, value in case.env.items()]
        got = _execute([*box, "--", *program], case, folder, os.environ)
        if case.hidden:
            got = replace(got, files={case.hidden: "on disk"} if shows(case.hidden, folder) else {})
            wanted = replace(_execute(program, case, folder, case.env), files={})
        elif case.expect is None:
            wanted = _execute(program, case, folder, case.env)
        else:
            _lay_out(case, folder)
            kept = {name: was for name, was in snapshot(folder).items() if name in case.unchanged}
            output = case.expect.encode().splitlines(keepends=True)
            wanted = Outcome(0, output, b"", got.files | kept)
    return got, replace(wanted, stderr=got.stderr) if wanted.status else wanted
