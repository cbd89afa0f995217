"""A transaction's folder under the state folder, which no grant reaches. Its run holds its lock."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._broker.tree import Descriptor
from .._folders import TRANSACTIONS
from .._text import shown
from .anchors import PLATFORM
from .journal import JOURNAL, Journal
from .site import SPARE_PREFIX
from .steps import Rewrite

KEPT = "kept"
"""Under a state folder: what could not be committed."""


def _open(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY)


@contextlib.contextmanager
def turn(state: Path) -> Iterator[None]:
    """Wait until nobody else under this state folder begins, commits or recovers."""
    state.mkdir(0o700, parents=True, exist_ok=True)
    (state / TRANSACTIONS).mkdir(0o700, exist_ok=True)
    with Descriptor(_open(state / TRANSACTIONS)) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # Another thread may have forked with a copy.


class Staging:
    def __init__(self, path: Path) -> None:
        """Raise `BlockingIOError` if its run is alive."""
        self.path, self.fd = path, _open(path)
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self.fd)
            raise

    @classmethod
    def make(cls, state: Path) -> "Staging":
        with turn(state):
            path = state.absolute() / TRANSACTIONS / os.urandom(8).hex()
            path.mkdir(0o700)
            return cls(path)

    @property
    def spare_names(self) -> str:
        return f"{SPARE_PREFIX.decode()}{self.path.name}-*"

    def has(self, name: bytes) -> bool:
        return os.access(name, os.F_OK, dir_fd=self.fd)

    def make_durable(self) -> None:
        for folder in self.path.parents[:2]:
            with Descriptor(_open(folder)) as fd:
                os.fsync(fd)

    def retire_journal(self) -> None:
        os.unlink(JOURNAL, dir_fd=self.fd)
        os.fsync(self.fd)

    def keep(self, journal: Journal) -> list[str]:
        """Set aside the contents that the host does not have, by their paths, and say where."""
        files = {
            b"new" + entry.path: entry.contents
            for entry in journal.changes
            if entry.contents.isdigit()
        }
        for step in journal.apply:
            if isinstance(step, Rewrite) and (copy := step.copy_in_use(self.fd)):
                files[b"old" + step.spot.path] = copy
        if not files:
            return []
        top = self.path.parent.with_name(KEPT) / self.path.name
        try:
            top.parent.mkdir(0o700, exist_ok=True)
            top.mkdir(0o700, exist_ok=True)
            shutil.rmtree(self.path / PLATFORM, ignore_errors=True)
            self.path.rename(top / "staging")
        except OSError as failure:
            return [f"cannot keep the program's files in {shown(str(top))}: {failure.strerror}"]
        try:
            for path, staged in files.items():
                name = os.path.join(bytes(top), os.path.normpath(path))
                os.makedirs(os.path.dirname(name), 0o700, exist_ok=True)
                os.link(staged, name, src_dir_fd=self.fd)
        except (OSError, RecursionError):
            return [f"the program's files are kept by number in {shown(str(top / 'staging'))}"]
        shutil.rmtree(top / "staging", ignore_errors=True)
        return [f"the program's files are kept in {shown(str(top))}"]

    def close(self) -> None:
        """A journal that is still there is for the next run."""
        if not self.has(JOURNAL):
            shutil.rmtree(self.path, ignore_errors=True)
        os.close(self.fd)


def abandoned(state: Path) -> Iterator[Staging]:
    """Call this within `turn`."""
    for path in sorted((state / TRANSACTIONS).iterdir()):
        try:
            staging = Staging(path)
        except (BlockingIOError, FileNotFoundError, NotADirectoryError):
            continue
        yield staging
