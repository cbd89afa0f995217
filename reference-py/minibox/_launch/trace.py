"""Traces: one line of JSON for each OS call, with none of its data."""

import errno
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import BinaryIO, get_type_hints

from .._errors import MiniBoxError
from .._output import check_replaceable
from .._subjects import Call
from .._text import shown
from .counsel import call_numbers

VERSION = 1
# Two paths of 4,095 bytes, each byte escaped, fit several times.
LINE_LIMIT = 256 << 10


class Trace:
    def __init__(self, path: bytes, inputs: Iterable[bytes]) -> None:
        """Start the file afresh, unless it is one of the run's inputs, or no trace."""
        self._path = path
        try:
            if os.path.isfile(path) and any(os.path.samefile(path, other) for other in inputs):
                raise MiniBoxError(f"--trace {shown(path)}: it would overwrite an input of the run")
            check_replaceable("--trace", path, _is_trace)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND | os.O_CLOEXEC
            self._descriptor = os.open(path, flags, 0o666)
        except OSError as error:
            raise self._failed(error) from None

    def record(self, call: Call, result: int | None, refused: str | None) -> None:
        """Add a call. One that the policy stopped the program at has no result."""
        failure = errno.errorcode.get(-result) if result and result < 0 else None
        entry = vars(call) | {"result": result, "error": failure, "refused": refused}
        entry["version"] = VERSION
        line = json.dumps(entry).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            raise self._failed(error) from None

    def close(self) -> None:
        os.close(self._descriptor)

    def _failed(self, error: OSError) -> MiniBoxError:
        return MiniBoxError(f"--trace {shown(self._path)}: {error.strerror}")


_FIELDS = {field.name: get_type_hints(Call)[field.name] for field in fields(Call)}


def _parse(line: bytes) -> Call:
    if len(line) > LINE_LIMIT:
        raise ValueError(f"it is longer than the limit of {LINE_LIMIT >> 10} KiB")
    try:
        entry = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object in UTF-8, as `minibox run --trace` writes")
    if (version := entry.get("version", VERSION)) != VERSION:
        raise ValueError(f"it has version {version!r}, and this MiniBox reads {VERSION}")
    if unknown := entry.keys() - {*_FIELDS, "result", "error", "refused", "version"}:
        raise ValueError(f"a call has no field {min(unknown)!r}")
    for field, kind in _FIELDS.items():
        if not isinstance(entry.get(field), kind) or isinstance(entry.get(field), bool):
            raise ValueError(f"'{field}' cannot be {json.dumps(entry.get(field))[:40]}")
    if entry["name"] not in call_numbers():
        raise ValueError(f"{entry['name'][:40]!r} is not an OS call")
    return Call(**{field: entry[field] for field in _FIELDS if field in entry})


def _is_trace(file: BinaryIO) -> bool:
    try:
        _parse(file.readline(LINE_LIMIT + 1))
    except ValueError:
        return False
    return True


def read(path: bytes) -> Iterator[tuple[int, Call]]:
    """Yield each call of a saved trace, after the number of its line."""
    try:
        with open(path, "rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(LINE_LIMIT + 1), b""), 1):
                if line.strip():
                    try:
                        call = _parse(line)
                    except ValueError as error:
                        problem = f"trace {shown(path)}, line {number}: {shown(str(error))}"
                        raise MiniBoxError(problem) from None
                    yield number, call
    except OSError as error:
        raise MiniBoxError(f"trace {shown(path)}: {error.strerror}") from None
