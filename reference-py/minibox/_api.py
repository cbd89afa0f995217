"""What the command does, from Python."""

import contextlib
import os as _os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypedDict, TypeVar, Unpack

from . import _backends
from ._backends.child import memory_file
from ._errors import MiniBoxError
from ._folders import state_folder
from ._launch import session
from ._launch.addresses import parse_addresses
from ._launch.settings import (
    Name,
    Settings,
    parse_environment,
    parse_nonce,
    parse_path,
    parse_paths,
    parse_seconds,
    parse_size,
)
from ._lying import Reply, lying
from ._policy import Policy

_Stream = int | IO[Any] | None
_Parsed = TypeVar("_Parsed")


class Options(TypedDict, total=False):
    """The options of `minibox run`, by the same names. None is the same as leaving one out."""

    backend: str | None
    read: Name | Iterable[Name]
    write: Name | Iterable[Name]
    trust: Name | Iterable[Name]
    protect: Name | Iterable[Name]
    owner: Name | None
    listen: str | Iterable[str]
    connect: str | Iterable[str]
    env: Mapping[str, str] | Iterable[str]
    unpinned_args: bool | None
    memory: int | str | None
    timeout: float | str | None
    trace: Name | None
    manifest: Name | None
    policy: Policy | Name | None
    transaction: bool | None
    dry_run: bool | None
    dedicated_core: bool | None
    gdb: str | None
    debug: bool | None
    state: Name | None
    attest: Name | None
    nonce: str | bytes | None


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


def settings_of(command: Sequence[Name], options: Options) -> Settings:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    if isinstance(command, str | bytes | _os.PathLike):
        raise TypeError("the command must be a list: the program, then its arguments")

    def given(key: str, parse: Callable[[Any, str], _Parsed]) -> _Parsed | None:
        value = options.get(key)
        return None if value is None else parse(value, f"--{key}")

    policy = options.get("policy")
    arguments = tuple(map(_os.fsencode, command))
    return Settings(
        program=arguments[0] if arguments else None,
        arguments=arguments,
        env=given("env", parse_environment) or {},
        read=given("read", parse_paths) or (),
        write=given("write", parse_paths) or (),
        trust=given("trust", parse_paths) or (),
        protect=given("protect", parse_paths) or (),
        owner=given("owner", parse_path),
        listen=given("listen", parse_addresses) or (),
        connect=given("connect", parse_addresses) or (),
        backend=options.get("backend"),
        memory=given("memory", parse_size),
        timeout=given("timeout", parse_seconds),
        trace=given("trace", parse_path),
        policy=policy if isinstance(policy, Policy) else given("policy", parse_path),
        unpinned_args=options.get("unpinned_args"),
        transaction=options.get("transaction"),
        dry_run=options.get("dry_run"),
        gdb=options.get("gdb"),
        dedicated_core=options.get("dedicated_core"),
        debug=options.get("debug"),
        state=given("state", parse_path),
        manifest=given("manifest", parse_path),
        attest=given("attest", parse_path),
        nonce=given("nonce", parse_nonce),
    )


def _descriptor(stream: _Stream, own: int) -> int | None:
    if stream is None:
        try:
            _os.fstat(own)
        except OSError:
            return None
        return own
    if isinstance(stream, int):
        return stream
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

    folder = state_folder() if state is None else Path(_os.fsdecode(parse_path(state, "--state")))
    return roots.of_backend(backend or "auto", folder).dump()


def backends() -> dict[str, BackendInfo]:
    """Describe each backend, and find out whether it can run here."""
    return {
        name: BackendInfo(protection=text, problem=_backends.get(name).problem())
        for name, text in _backends.PROTECTION.items()
    }
