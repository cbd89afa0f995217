"""A checkout in which to build and to run tests, and scratch copies of one."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterable, Iterator
from pathlib import Path

from .catalogue import Mutant

_LEFT_OUT = ".git", ".venv", ".*_cache", ".hypothesis", "*-pytest-*.pyc", "fuzz-parsers", "reports"
_INHERITED = "MAKE", "MFLAGS", "MINIBOX_", "PYTEST_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"


class Tree:
    def __init__(self, top: Path, python: Path | str = sys.executable) -> None:
        self.top, self._python = top, python

    def _run(self, command: list[Path | str], log: Path) -> bool:
        """A mutant can leave a process spinning, so the whole group is ended."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_INHERITED)}
        with log.open("a") as output:
            child = subprocess.Popen(
                command,
                cwd=self.top,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        try:
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        finally:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        return child.returncode == 0

    def make(self, goals: Iterable[str], log: Path) -> bool:
        return self._run(["make", "-s", "-j2", *sorted(set(goals))], log)

    def test(self, patterns: Iterable[str], log: Path, *options: str) -> dict[str, str]:
        """Return how each test that matches has ended."""
        patterns = sorted(set(patterns))
        files = {pattern.partition("::")[0] for pattern in patterns}
        with tempfile.TemporaryDirectory(prefix="minibox-") as scratch:
            record = Path(scratch, "record")
            command: list[Path | str] = [self._python, "-m", "pytest", "-q", "--tb=short", *options]
            command += ["-p", "fuzz.mutants.plugin", "-p", "no:cacheprovider", f"--record={record}"]
            command += [f"--pattern={pattern}" for pattern in patterns]
            if present := sorted(file for file in files if (self.top / file).exists()):
                self._run([*command, "--continue-on-collection-errors", *present], log)
            return json.loads(record.read_text()) if record.exists() else {}

    def _write(self, path: Path, text: str) -> None:
        """Python would trust its bytecode after a change of equal size within one second."""
        path.write_text(text, encoding="utf-8")
        for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*"):
            bytecode.unlink()

    @contextlib.contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[None]:
        path = self.top / mutant.file
        original = path.read_text(encoding="utf-8")
        self._write(path, mutant.applied_to(original))
        try:
            yield
        finally:
            self._write(path, original)


@contextlib.contextmanager
def scratch_copy(top: Path) -> Iterator[Tree]:
    """It has what was built, with its times, and a Python that imports the copy's own package."""
    with tempfile.TemporaryDirectory(prefix="minibox-mutants-") as folder:
        # Some tests run its programs as another user.
        os.chmod(folder, 0o755)
        copy = Path(folder).resolve() / "tree"
        shutil.copytree(top, copy, symlinks=True, ignore=shutil.ignore_patterns(*_LEFT_OUT))
        venv.create(copy / ".venv", symlinks=True)
        (packages,) = copy.glob(".venv/lib/*/site-packages")
        paths = copy / "reference-py", sysconfig.get_path("purelib")
        (packages / "minibox.pth").write_text("".join(f"{path}\n" for path in paths))
        (copy / ".venv/.stamp").touch()
        yield Tree(copy, copy / ".venv/bin/python")
