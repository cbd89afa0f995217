"""What the command does, from Python."""

import contextlib
import os as _os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Unpack

from . import _backends
from ._backends.child import inherited, memory_file
from ._errors import MiniBoxError
from ._folders import state_folder
from ._launch import session
from ._launch.options import Options, settings_of
from ._launch.settings import (
    Name,
    parse_path,
)
from ._lying import Reply, lying

_Stream = int | IO[Any] | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a run went."""

    status: int
    """What `minibox run` would exit with."""
    stdout: bytes | None
    """None unless it was captured."""
    stderr: bytes | None
    messages: tuple[str, ...]
    """The lines that `minibox run` would add to standard error."""
    identity: str
    """As the monitor measured it, in hex."""


@dataclass(frozen=True, kw_only=True)
class BackendInfo:
    protection: str
    """What the backend protects, and what it does not."""
    problem: str | None
    """Why it cannot run on this machine, or None if it can."""


def _descriptor(stream: _Stream, own: int) -> int | None:
    if stream is None:
        return inherited(own)
    if isinstance(stream, int) and stream >= 0:
        return stream
    if isinstance(stream, int) or not hasattr(stream, "fileno"):
        name = ("stdin", "stdout", "stderr")[own]
        also = "bytes" if own == 0 else "see capture_output"
        raise TypeError(f"{name} must be an open file or a descriptor, or else {also}")
    stream.flush()
    return stream.fileno()


def _captured(descriptor: int | None) -> bytes:
    assert descriptor is not None
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        return file.read()


def run(
    command: Sequence[Name] = (),
    *,
    stdin: bytes | _Stream = None,
    stdout: _Stream = None,
    stderr: _Stream = None,
    capture_output: bool = False,
    os: Callable[[Reply], object] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Run a program in the box and wait for it.

    A stream is an open file or a descriptor; by default it is the caller's own. `stdin` may also
    be bytes. `os` is called with each `Reply` and may rewrite it; it needs the `model` backend.
    Whatever the program does gives a `Result`; if it cannot be run, `MiniBoxError` is raised.
    """
    settings = settings_of(command, options)
    if capture_output and (stdout is not None or stderr is not None):
        raise MiniBoxError("capture_output cannot be combined with stdout or stderr")
    # The project's own tests may pass the broker's `Linux` instead. That is not promised.
    linux: Any = os
    if not (os is None or callable(os) or hasattr(os, "replied")):
        raise TypeError("os must be a function that takes a minibox.Reply")
    # Look at the caller's streams first: a new file could take the number of a closed one.
    source = None if isinstance(stdin, bytes) else _descriptor(stdin, 0)
    output, errors = _descriptor(stdout, 1), _descriptor(stderr, 2)
    with contextlib.ExitStack() as stack:
        if isinstance(stdin, bytes):
            source = stack.enter_context(memory_file(stdin))
        if capture_output:
            output, errors = stack.enter_context(memory_file()), stack.enter_context(memory_file())
        if callable(os):
            linux = stack.enter_context(lying(os))
        end, identity = session.run(settings, (source, output, errors), linux)
        out, err = (_captured(output), _captured(errors)) if capture_output else (None, None)
    return Result(
        status=end.status, stdout=out, stderr=err, messages=end.lines, identity=identity.hex()
    )


def measure(
    command: Sequence[Name] = (), *, save: Name | None = None, **options: Unpack[Options]
) -> str:
    """Return a program's identity in hex. If a backend is named, its own monitor measures it.

    `save` names a new file for the image, which `minibox-broker` can run on another machine.
    """
    output = None if save is None else Path(_os.fsdecode(parse_path(save, "--save")))
    return session.measure(settings_of(command, options), output).hex()


def root(*, backend: str | None = None, state: Name | None = None) -> bytes:
    """Return what a verifier must trust, as `minibox root` prints it."""
    from ._attest import roots

    folder = state_folder(None if state is None else parse_path(state, "--state"))
    return roots.of_backend(backend or "auto", folder).dump()


def backends() -> dict[str, BackendInfo]:
    """Describe each backend, and find out whether it can run here."""
    return {
        name: BackendInfo(protection=text, problem=_backends.get(name).problem())
        for name, text in _backends.PROTECTION.items()
    }
