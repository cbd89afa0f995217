"""The command, and the manifest that it writes."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from shutil import which
from typing import Any

import tomlkit

from .._cli.options import say
from .._errors import MiniBoxError
from .._launch.addresses import UNIX
from .._launch.denials import is_incidental
from .._launch.options import settings_of
from .._launch.planning import plan
from .._output import created
from .._text import quoted
from .narrowing import Learnt, Narrower
from .trials import Bench, Need

_GRANTS = ("read", "write", "trust", "listen", "connect")
_PATHS = ("protect", "owner", "policy", "state")


def _absolute(key: str, subject: str) -> str:
    """A manifest's relative paths would start at wherever it is saved."""
    if key not in ("listen", "connect"):
        return os.path.join(os.getcwd(), subject) if ".." in subject else os.path.abspath(subject)
    prefix = UNIX.decode()
    path = subject.removeprefix(prefix)
    return subject if path == subject else prefix + _absolute("read", path)


def _entries(command: Sequence[str], options: Any, learnt: Learnt) -> Iterator[tuple[str, Any]]:
    yield "program", command[0]
    yield "args", list(command[1:])
    for key in _GRANTS:
        yield key, sorted(subject for each, subject in learnt.needs if each == key)
    for key, value in options.items():
        if key in _PATHS and value:
            is_list = isinstance(value, tuple)
            value = [_absolute(key, each) for each in value] if is_list else _absolute(key, value)
        yield key.replace("_", "-"), list(value) if isinstance(value, tuple) else value


def _manifest(command: Sequence[str], options: Any, learnt: Learnt) -> bytes:
    document = tomlkit.document()
    for key, value in _entries(command, options, learnt):
        if key in _GRANTS and len(value) > 1:
            document[key] = tomlkit.item(list(value)).multiline(True)
        elif value:
            document[key] = value
    return os.fsencode(document.as_string())


def _check_text(words: Sequence[str]) -> None:
    for word in words:
        try:
            os.fsencode(word).decode()
        except UnicodeDecodeError:
            raise MiniBoxError(
                f"a manifest holds only UTF-8, which {quoted(word)} is not"
            ) from None


def _remarks(learnt: Learnt) -> Iterator[str]:
    tried = [need for need in learnt.first.refused if need.key in ("listen", "connect")]
    if flags := [f"--{key} {quoted(to)}" for key, to in sorted(tried) if not is_incidental(to)]:
        yield f"the network was closed; to learn what follows, add: {' '.join(flags)}"
    if status := learnt.first.result.status:
        yield f"the program ended with status {status}, so it may not have used all that it needs"
    if learnt.doubt:
        yield learnt.doubt


def _learn(command: Sequence[str], options: Any) -> tuple[bytes, int]:
    allowed = [Need(key, _absolute(key, each)) for key in _GRANTS for each in options.pop(key)]
    if not any(need.key in ("read", "write") for need in allowed):
        allowed.append(Need("write", "/"))
    trust = [subject for key, subject in allowed if key == "trust"]
    table = plan(settings_of(command, options | {"trust": trust})).parts.table
    own = {*table.tops, *table.aliases, *table.protected.values()}

    def is_implied(path: str) -> bool:
        return any(os.fsencode(each) in own for each in (Path(path), *Path(path).parents))

    learnt = Narrower(Bench(command, options), allowed, is_implied).learn()
    result = learnt.first.result
    sys.stderr.buffer.write((result.stdout or b"") + (result.stderr or b""))
    sys.stderr.flush()
    say(_remarks(learnt))
    return _manifest(command, options, learnt), result.status


def learn(command: Sequence[str], output: Path | None, options: Any) -> int:
    if command and ("/" in command[0] or (os.path.isfile(command[0]) and not which(command[0]))):
        command = [_absolute("program", command[0]), *command[1:]]
    _check_text([*command, *options["env"]])
    if output is None:
        manifest, status = _learn(command, options)
        sys.stdout.buffer.write(manifest)
        return status
    with created(output):
        manifest, status = _learn(command, options)
        output.write_bytes(manifest)
    return status
