"""The options of a run, as the command and the library take them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from .._policy import Policy
from .addresses import parse_addresses
from .settings import (
    Name,
    Settings,
    parse_environment,
    parse_nonce,
    parse_path,
    parse_paths,
    parse_seconds,
    parse_size,
)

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


def settings_of(command: Sequence[Name], options: Options) -> Settings:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    if isinstance(command, str | bytes | os.PathLike):
        raise TypeError("the command must be a list: the program, then its arguments")

    def given(key: str, parse: Callable[[Any, str], _Parsed]) -> _Parsed | None:
        value = options.get(key)
        return None if value is None else parse(value, f"--{key}")

    policy = options.get("policy")
    arguments = tuple(map(os.fsencode, command))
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
