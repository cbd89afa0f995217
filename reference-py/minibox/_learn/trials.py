"""Runs the program under some grants, in a transaction that is rolled back, and reads its trace."""

import json
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .. import _api
from .._abi.osrecords import ReportKind
from .._errors import MiniBoxError
from .._launch.endings import NOTES
from .._launch.options import Options

INPUT_LIMIT = 256 << 20

_CHANGES = {"mkdir", "mkfifo", "unlink", "rmdir", "rename", "link", "symlink"}
_CHANGES |= {"chmod", "chown", "utimes", "truncate", "allocate", "write"}
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ADDRESS_KEYS = {"bind": "listen", "listen": "listen", "connect": "connect", "send": "connect"}


class Need(NamedTuple):
    """A key of the manifest, and a path or address for it."""

    key: str
    subject: str


@dataclass(frozen=True)
class Trial:
    result: _api.Result
    used: frozenset[Need]
    """What a call succeeded on, or failed on for a reason of Linux's other than absence."""
    refused: frozenset[Need]
    """What the grants did not allow."""
    opened: frozenset[Need]
    changes: int
    read_input: bool

    @property
    def lacked_code(self) -> bool:
        return NOTES[ReportKind.UNTRUSTED_CODE] in self.result.messages

    def outcome(self) -> dict[str, object]:
        """What must stay the same under fewer grants. New files may get new names each time."""
        return {
            "status": self.result.status,
            "output": self.result.stdout,
            "errors": self.result.stderr,
            "files": {need for need in self.opened if os.path.isfile(need.subject)},
            "changes": self.changes,
        }


def _needs(entry: dict[str, Any]) -> Iterator[Need]:
    name, flags = entry["name"], entry["flags"] or 0
    if entry["address"] and name in _ADDRESS_KEYS:
        yield Need(_ADDRESS_KEYS[name], entry["address"])
    writes = name in _CHANGES or (name == "open" and flags & _WRITING_FLAGS)
    writes = writes or (name == "access" and (entry["mode"] or 0) & os.W_OK)
    # A folder that exists needs no right to be made again.
    writes = writes and not (name == "mkdir" and entry["error"] == "EEXIST")
    for path in filter(None, (entry["path"], entry["new_path"])):
        yield Need("write" if writes else "read", path)


def _trial(result: _api.Result, entries: Iterable[dict[str, Any]]) -> Trial:
    used, refused, opened, changes, read_input = set[Need](), set[Need](), set[Need](), 0, False
    for entry in entries:
        needs, name = list(_needs(entry)), entry["name"]
        read_input |= name == "read" and not needs
        if entry["refused"] == "grants":
            refused.update(needs)
        elif entry["error"] not in ("ENOENT", "ENOTDIR", "EACCES"):
            used.update(needs)
        if entry["error"] is None and needs:
            opened.update(needs if name == "open" else ())
            changes += name in _CHANGES and name != "write"
    return Trial(
        result, frozenset(used), frozenset(refused), frozenset(opened), changes, read_input
    )


def _whole_input() -> bytes:
    try:
        if stat.S_ISCHR(os.fstat(0).st_mode) and os.isatty(0):
            print("minibox: type the program's input, then Ctrl-D", file=sys.stderr)
        with open(0, "rb", closefd=False) as source:
            data = source.read(INPUT_LIMIT + 1)
    except OSError:
        return b""
    if len(data) > INPUT_LIMIT:
        raise MiniBoxError(f"standard input is larger than the limit of {INPUT_LIMIT >> 20} MiB")
    return data


class Bench:
    """Every run gets the same input, which is read only once the program has asked for some."""

    def __init__(self, command: Sequence[str], options: Options) -> None:
        self._command, self._options = command, options
        self._input: bytes | None = None
        self.runs = 0

    def run(self, needs: Iterable[Need]) -> Trial:
        grants: Any = {key: [] for key in ("read", "write", "trust", "listen", "connect")}
        for key, subject in sorted(needs):
            grants[key].append(subject)
        self.runs += 1
        with tempfile.TemporaryDirectory(prefix="minibox-learn-") as folder:
            trace = Path(folder, "trace")
            options = (
                self._options | grants | {"trace": trace, "transaction": True, "dry_run": True}
            )
            result = _api.run(
                self._command, stdin=self._input or b"", capture_output=True, **options
            )
            with trace.open() as lines:
                trial = _trial(result, map(json.loads, lines))
        if trial.read_input and self._input is None:
            self._input = _whole_input()
            return self.run(needs) if self._input else trial
        return trial
