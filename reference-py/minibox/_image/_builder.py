"""Joins a program, its arguments and the service runtime into an image."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._abi.attest import ARGUMENTS_SIZE, Unpinned
from .._abi.image import RuntimeHeader
from .._abi.monitor import ABI_VERSION, Config, ConfigFlag
from .._abi.vault import Makeup
from .._errors import NOT_FOUND, NOT_RUNNABLE, MiniBoxError
from .._folders import native_part
from .._frozen import replace
from .._routes.rules import Rules
from .._text import shown
from .._trust.table import Table
from ._boot import Invocation, boot_area
from ._elf import Elf, Unusable, parse, read_program
from ._format import Image
from ._makeup import makeup_of
from ._placement import Placed, interpreter_bias, place, program_bias

if TYPE_CHECKING:
    from .._trust.libraries import Library


class Parts(NamedTuple):
    """A program's file, and all else that it loads or trusts."""

    path: bytes
    program: Placed
    interpreter: Placed | None = None
    table: Table = Table()
    libraries: Sequence["Library"] = ()
    missing: Sequence["Library"] = ()
    rules: Rules = Rules()


def _find(name: bytes) -> bytes:
    """Look for a program as a shell would, and failing that in the working directory."""
    if b"/" in name:
        return name
    from shutil import which

    if found := which(name):
        return found
    if os.path.lexists(name):
        return name
    raise MiniBoxError(f"{shown(name)}: not found in PATH or in this folder", NOT_FOUND)


def _executable(path: bytes) -> bytes:
    """Resolve a path. A relative one stays so, which keeps the identity free of the folder."""
    resolved = os.path.realpath(path)
    return resolved if os.path.isabs(path) else os.path.relpath(resolved)


def _check_strings(strings: Sequence[bytes]) -> None:
    if any(b"\0" in string for string in strings):
        raise MiniBoxError("an argument or environment variable holds a NUL byte")
    if sum(len(string) + 9 for string in strings) > ARGUMENTS_SIZE:
        raise MiniBoxError(f"the arguments and environment exceed {ARGUMENTS_SIZE >> 20} MiB")


def runtime_image() -> Image:
    """Return the service runtime alone, which can be measured and has nothing to run."""
    areas = [area.filled() for area in place(parse(native_part("runtime.elf").read_bytes()))]
    header = RuntimeHeader.unpack(areas[0].contents)
    config = Config(
        version=ABI_VERSION,
        entries=(header.entry,),
        syscall_entry=header.syscall_entry,
        upcall_entry=header.upcall_entry,
        upcall_frame=header.upcall_frame,
    )
    return Image(tuple(areas), config)


def _load(path: bytes, bias_of: Callable[[Elf], int]) -> Placed:
    try:
        elf = parse(read_program(path))
        elf.check_entry()
        bias = bias_of(elf)
        if not os.access(path, os.X_OK):
            raise Unusable("is not executable: permission denied (try chmod +x)")
    except Unusable as reason:
        raise MiniBoxError(f"{shown(path)} {reason}", NOT_RUNNABLE) from None
    return Placed(elf, bias, tuple(place(elf, bias)))


def collect(
    name: bytes,
    environment: Mapping[bytes, bytes],
    trust: Sequence[bytes] = (),
    protect: Sequence[bytes] = (),
    hidden: Collection[bytes] = (),
    rules: Rules | None = None,
) -> Parts:
    """Find a program and its libraries, and hash what it trusts, leaving `hidden` folders out."""
    _check_strings([name])
    path = _find(name)
    program, interpreter = _load(path, program_bias), None
    if program.elf.interpreter is not None:
        try:
            interpreter = _load(program.elf.interpreter, interpreter_bias)
        except MiniBoxError as error:
            raise MiniBoxError(f"{shown(path)} needs a loader: {error}", error.status) from None
    rules = rules or Rules()
    if not (interpreter or trust or protect or rules.paths):
        return Parts(path, program, rules=rules)
    from .._trust.gather import gather

    loader = interpreter.elf if interpreter else None
    gathered = gather(
        program.elf, _executable(path), loader, environment, trust, protect, hidden, rules.paths
    )
    return Parts(path, program, interpreter, *gathered, rules)


def _variables(environment: Mapping[bytes, bytes]) -> list[bytes]:
    return [key + b"=" + value for key, value in environment.items()]


def unpinned_data(arguments: Sequence[bytes], environment: Mapping[bytes, bytes]) -> bytes:
    """Return what the runtime extends its µPCR with."""
    strings = b"".join(string + b"\0" for string in (*arguments, *_variables(environment)))
    return Unpinned(len(arguments), len(environment), len(strings)).pack() + strings


def build(
    parts: Parts,
    arguments: Sequence[bytes],
    environment: Mapping[bytes, bytes],
    debug: bool,
    unpinned: bool = False,
    owner: bytes = b"",
) -> Image:
    """The arguments include the zeroth."""
    variables = _variables(environment)
    _check_strings([*arguments, *variables])
    for name, _, user in parts.missing:
        raise MiniBoxError(f"{shown(user)} needs {shown(name)}, which was not found", NOT_FOUND)

    flags = ConfigFlag.DEBUG if debug else 0
    invocation = Invocation(
        arguments, variables, _executable(parts.path), flags, owner, parts.rules
    )
    if unpinned:
        invocation = invocation._replace(arguments=(), environment=())
    runtime = runtime_image()
    makeup = makeup_of(runtime, parts, invocation) if parts.table.protected else Makeup()
    boot, code_root = boot_area(parts.program, parts.interpreter, parts.table, invocation, makeup)
    loaded = parts.program.areas + (parts.interpreter.areas if parts.interpreter else ())
    config = replace(runtime.config, flags=flags, code_root=code_root)
    outside = unpinned_data(arguments, environment) if unpinned else b""
    return Image((*loaded, boot, *runtime.areas), config, outside, makeup)
