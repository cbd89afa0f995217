"""Where MiniBox keeps things."""

import contextlib
import errno
import os
from pathlib import Path

from ._errors import MiniBoxError
from ._text import shown

TRANSACTIONS = "transactions"
"""Under a state folder: a staging area for each transaction that is under way, or was killed."""


def _base(variable: str, under_home: str) -> Path:
    # The XDG specification says to ignore a relative value.
    value = os.environ.get(variable, "")
    return Path(value if os.path.isabs(value) else os.path.expanduser(f"~/{under_home}"))


def state_folder(named: str | bytes | None = None) -> Path:
    """Return the home of the platform's keys and counters: as named, or the default one."""
    return (
        Path(os.fsdecode(named)) if named else _base("XDG_STATE_HOME", ".local/state") / "minibox"
    )


def unusable(state: Path, error: OSError) -> MiniBoxError:
    """Explain why a state folder cannot be used. The user may never have named it."""
    reason = os.strerror(errno.ENOTDIR) if isinstance(error, FileExistsError) else error.strerror
    return MiniBoxError(f"the state folder {shown(str(state))}: {reason}; --state names another")


def cache_folder() -> Path:
    """Return the home of downloads and builds. It may not exist."""
    return _base("XDG_CACHE_HOME", ".cache") / "minibox"


def recover(state: Path) -> list[str]:
    """Finish or undo any commit that was cut short, and return what to tell the user."""
    try:
        if not os.listdir(state / TRANSACTIONS):
            return []
    except OSError:
        return []
    from ._transaction import commit

    return commit.recover(state)


def native_part(name: str) -> Path:
    """Return one of the files that were compiled when the package was built."""
    path = Path(__file__).parent / "_native" / name
    if not path.exists():
        raise MiniBoxError(f"this installation lacks {name}; in a checkout, run `make setup`")
    return path


def publish(path: Path, contents: bytes) -> None:
    """Create a whole private file or none, durably. Of two runs that race, one wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}-{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
