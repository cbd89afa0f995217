"""Reads a manifest: a TOML file with the program and a key for each option of `run`."""

import codecs
import difflib
import os
import tomllib
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .._errors import MiniBoxError
from .._routes.rules import parse_routes
from .._text import shown
from .._transaction import rules
from .addresses import UNIX, parse_addresses
from .files import read_limited
from .settings import (
    Settings,
    parse_environment,
    parse_path,
    parse_paths,
    parse_seconds,
    parse_size,
)

MANIFEST_LIMIT = 4 << 20
VERSION = 1

_Raw = TypeVar("_Raw")
_Parsed = TypeVar("_Parsed")


class _Manifest(BaseModel):
    """Each description completes the sentence "it must be"."""

    model_config = ConfigDict(extra="forbid", strict=True)

    version: int = Field(VERSION, description=f"the number {VERSION}")
    program: str | None = Field(None, description="a path")
    args: list[str] = Field([], description='a list of strings, such as ["-n", "5"]')
    env: dict[str, str] | list[str] = Field([], description='strings, such as { LANG = "C" }')
    read: list[str] | str = Field([], description="a list of paths")
    write: list[str] | str = Field([], description="a list of paths")
    trust: list[str] | str = Field([], description="a list of paths")
    protect: list[str] | str = Field([], description="a list of paths")
    owner: str | None = Field(None, description="the path of a public key")
    listen: list[str] | str = Field([], description='addresses, such as ["127.0.0.1:8000"]')
    connect: list[str] | str = Field([], description='addresses, such as ["localhost:8000"]')
    routes: dict[str, dict[str, str]] = Field(
        {}, description='tables of handlers, such as [routes.paths] with "/tmp" = "memory"'
    )
    backend: str | None = Field(None, description="the name of a backend")
    memory: int | str | None = Field(None, description='a size, such as "512M"')
    timeout: float | str | None = Field(None, description="a number of seconds")
    trace: str | None = Field(None, description="a path")
    policy: str | None = Field(None, description="the path of a Python file")
    transaction: bool | None = Field(None, description="true or false")
    dry_run: bool | None = Field(None, alias="dry-run", description="true or false")
    rules: list[object] = Field([], description="a list of tables, each under [[rules]]")
    unpinned_args: bool | None = Field(None, alias="unpinned-args", description="true or false")
    dedicated_core: bool | None = Field(None, alias="dedicated-core", description="true or false")
    debug: bool | None = Field(None, description="true or false")
    state: str | None = Field(None, description="the path of a folder")


def _as_file_names(value: Any) -> Any:
    """Have every string stand for its UTF-8 bytes, whatever the locale."""
    if isinstance(value, dict):
        return {_as_file_names(key): _as_file_names(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_file_names(item) for item in value]
    return os.fsdecode(value.encode()) if isinstance(value, str) else value


def _decode(data: bytes) -> dict[str, Any]:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return dict(_as_file_names(tomllib.loads(data.decode("utf-16" if wide else "utf-8-sig"))))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MiniBoxError(f"line {line} is not UTF-8") from None
    except ValueError as error:
        raise MiniBoxError(f"not valid TOML: {shown(str(error))}") from None
    except RecursionError:
        raise MiniBoxError("its values are nested too deeply") from None


def _validate(table: dict[str, Any]) -> _Manifest:
    # First, since a later version may have other keys.
    if isinstance(version := table.get("version"), int) and version != VERSION:
        raise MiniBoxError(f"it has version {version}, and this MiniBox reads {VERSION}")
    try:
        return _Manifest.model_validate(table)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        known = {field.alias or name: field for name, field in _Manifest.model_fields.items()}
        if key in known:
            raise MiniBoxError(f"'{key}' must be {known[key].description}") from None
        shortened = [name for name in known if key.lower().startswith(name)]
        (nearest,) = difflib.get_close_matches(key.lower(), shortened or known, n=1, cutoff=0)
        raise MiniBoxError(f"unknown key '{shown(key)}'; did you mean '{nearest}'?") from None


def _settings(manifest: _Manifest, path: bytes) -> Settings:
    def located(name: bytes) -> bytes:
        return os.path.join(os.path.dirname(path), name)

    def given(key: str, parse: Callable[[_Raw, str], _Parsed]) -> _Parsed | None:
        value = getattr(manifest, key)
        return None if value is None else parse(value, f"'{key}'")

    def place(key: str) -> bytes | None:
        name = given(key, parse_path)
        return name and located(name)

    def addresses(key: str) -> tuple[bytes, ...]:
        return tuple(
            UNIX + located(each.removeprefix(UNIX)) if each.startswith(UNIX) else each
            for each in given(key, parse_addresses) or ()
        )

    program = name = given("program", parse_path)
    if name is None and manifest.args:
        raise MiniBoxError("'args' needs 'program'")
    # A bare name that is not beside the manifest is looked for in PATH.
    if name and (b"/" in name or os.path.lexists(located(name))):
        program = os.path.join(b".", located(name))
    keys = manifest.routes.get("paths", {})
    routed = {key: located(parse_path(key, "routes.paths")) for key in keys}
    routes, protected = parse_routes(manifest.routes, routed)
    return Settings(
        program=program,
        arguments=(name, *map(os.fsencode, manifest.args)) if name else (),
        env=parse_environment(manifest.env, "'env'"),
        read=tuple(map(located, parse_paths(manifest.read, "'read'"))),
        write=tuple(map(located, parse_paths(manifest.write, "'write'"))),
        trust=tuple(map(located, parse_paths(manifest.trust, "'trust'"))),
        protect=tuple(map(located, parse_paths(manifest.protect, "'protect'"))) + protected,
        owner=place("owner"),
        listen=addresses("listen"),
        connect=addresses("connect"),
        routes=routes,
        backend=manifest.backend,
        memory=given("memory", parse_size),
        timeout=given("timeout", parse_seconds),
        trace=place("trace"),
        policy=place("policy"),
        transaction=manifest.transaction,
        dry_run=manifest.dry_run,
        rules=rules.parse(manifest.rules, os.path.dirname(path)),
        unpinned_args=manifest.unpinned_args,
        dedicated_core=manifest.dedicated_core,
        debug=manifest.debug,
        state=place("state"),
    )


def load(path: bytes) -> Settings:
    data = read_limited(path, "manifest", MANIFEST_LIMIT)
    try:
        return _settings(_validate(_decode(data)), path)
    except MiniBoxError as error:
        raise MiniBoxError(f"manifest {shown(path)}: {error}") from None
