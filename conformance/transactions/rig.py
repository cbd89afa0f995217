"""A scratch tree with a platform of its own, and a program that runs errands in it."""

import contextlib
import hashlib
import os
import stat
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import minibox

ROLLED_BACK = "the transaction was rolled back"
LONG_AGO = 1_000_000
"""As in roam.c."""


def lay_out(top: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def texts(top: Path) -> dict[str, str]:
    paths = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(top)): path.read_text() for path in paths}


def snapshot(top: Path, *, exact: bool = False) -> dict[str, tuple[object, ...]]:
    """What two trees can have in common. With `exact`, also what only the same tree keeps."""
    found, first_names = {}, dict[int, str]()
    for path in [top, *sorted(top.rglob("*"))]:
        name, status = str(path.relative_to(top)), path.lstat()
        contents = str(path.readlink()) if path.is_symlink() else ""
        if stat.S_ISREG(status.st_mode):
            contents = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        found[name] = (
            f"{status.st_mode:o} {status.st_uid}:{status.st_gid} {contents}",
            first_names.setdefault(status.st_ino, name),
            status.st_mtime_ns if status.st_mtime < LONG_AGO or exact else "lately",
            *((status.st_ino, status.st_ctime_ns) if exact else ()),
        )
    return found


def words(errands: str) -> list[str]:
    """Errands are parted by semicolons. Each gets its two arguments."""
    return [word for each in errands.split(";") for word in [*each.split(), "", ""][:3]]


class Plot:
    """The program starts in `tree`, which it may write."""

    def __init__(self, folder: Path, program: Path, backend: str) -> None:
        self.folder, self.tree, self.state = folder, folder / "tree", folder / "state"
        self.program = program
        self.options: dict[str, Any] = {
            "backend": backend,
            "state": self.state,
            "write": self.tree,
            "transaction": True,
        }

    def run(self, errands: str, **options: Any) -> minibox.Result:
        options = {"stdin": b"", "capture_output": True, **self.options, **options}
        return minibox.run([self.program, *words(errands)], **options)

    def manifest(self, text: str) -> Path:
        path = self.folder / "manifest.toml"
        path.write_text(text)
        return path

    def staged(self) -> list[Path]:
        return list((self.state / "transactions").iterdir())

    @contextlib.contextmanager
    def paused(self, errands: str, **options: Any) -> Iterator["Future[minibox.Result]"]:
        """Enclose what happens while the program is at its `pause`. Then the result is there."""
        result: Future[minibox.Result] = Future()
        (input_end, keys), (screen, output_end) = os.pipe(), os.pipe()

        def run() -> None:
            streams = {"stdin": input_end, "stdout": output_end, "capture_output": False}
            try:
                result.set_result(self.run(errands, **streams, **options))
            except BaseException as error:
                result.set_exception(error)
            finally:
                os.close(input_end)
                os.close(output_end)

        thread = threading.Thread(target=run)
        thread.start()
        with open(screen, "rb") as output:
            try:
                assert b"paused\n" in iter(output.readline, b""), result.result()
                yield result
            finally:
                os.close(keys)
                thread.join()
