"""What the user asks for, from flags, a manifest or Python, checked and in one form."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from .._abi.anchors import ANCHOR_LEASES
from .._abi.attest import NONCE_SIZE
from .._errors import MiniBoxError
from .._frozen import Frozen, replace
from .._policy import Policy
from .._routes.rules import Rules
from .._text import shown

if TYPE_CHECKING:
    from .._transaction.rules import Rule

Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MEMORY_DEFAULT = 4 << 30
MEMORY_LIMIT = 512 << 30
TIMEOUT_LIMIT = 365 * 24 * 3600
GRANT_LIMIT = 4096
# Each may need a second lease while it is moved.
PROTECT_LIMIT = ANCHOR_LEASES // 2
ADDRESS_LIMIT = 1024

_ADDING = ("read", "write", "trust", "protect", "listen", "connect")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?) ?(?:([KMGT])(?:I?B)?|B)?", re.IGNORECASE | re.ASCII)


class Settings(Frozen):
    """None, or an empty collection, means that nothing was said."""

    program: bytes | None = None
    """Where to find the program."""
    arguments: tuple[bytes, ...] = ()
    """What the program sees, from the zeroth on."""
    env: Mapping[bytes, bytes] = MappingProxyType({})
    read: tuple[bytes, ...] = ()
    write: tuple[bytes, ...] = ()
    trust: tuple[bytes, ...] = ()
    protect: tuple[bytes, ...] = ()
    owner: bytes | None = None
    """The path of a public key."""
    listen: tuple[bytes, ...] = ()
    """Each is `HOST:PORT`, `[IPV6]:PORT` or `unix:PATH`."""
    connect: tuple[bytes, ...] = ()
    routes: Rules | None = None
    backend: str | None = None
    memory: int | None = None
    timeout: float | None = None
    trace: bytes | None = None
    policy: Policy | bytes | None = None
    transaction: bool | None = None
    dry_run: bool | None = None
    rules: "tuple[Rule, ...]" = ()
    unpinned_args: bool | None = None
    gdb: str | None = None
    dedicated_core: bool | None = None
    debug: bool | None = None
    state: bytes | None = None
    manifest: bytes | None = None
    attest: bytes | None = None
    nonce: bytes | None = None

    def __post_init__(self) -> None:
        if len(self.read) + len(self.write) + len(self.trust) > GRANT_LIMIT:
            raise MiniBoxError(f"more than {GRANT_LIMIT} grants; grant their folder instead")
        if len(set(self.protect)) > PROTECT_LIMIT:
            raise MiniBoxError(f"more than {PROTECT_LIMIT} protected folders")
        if (self.attest is None) != (self.nonce is None):
            raise MiniBoxError("--attest and --nonce go together; the verifier chooses the nonce")
        if len(self.listen) + len(self.connect) > ADDRESS_LIMIT:
            raise MiniBoxError(f"more than {ADDRESS_LIMIT} addresses; HOST:* grants every port")

    def over(self, base: "Settings") -> "Settings":
        """Return `base` with these settings on top. Grants and variables add up."""
        said = {name: value for name, value in vars(self).items() if value not in (None, ())}
        said |= {"env": {**base.env, **self.env}}
        said |= {name: getattr(base, name) + getattr(self, name) for name in _ADDING}
        return replace(base, **said)


def parse_path(value: Name, what: str) -> bytes:
    path = os.fsencode(value)
    if not path or b"\0" in path:
        raise MiniBoxError(f"{what}: the path {'holds a NUL byte' if path else 'is empty'}")
    return path


def parse_paths(values: Name | Iterable[Name], what: str) -> tuple[bytes, ...]:
    # Taking a lone string letter by letter would grant "/".
    names = [values] if isinstance(values, str | bytes | os.PathLike) else values
    return tuple(parse_path(name, what) for name in names)


def parse_size(value: int | str, what: str) -> int:
    """Read a size in bytes. K, M, G and T are powers of 1024, however they are spelt."""
    match = _SIZE.fullmatch(str(value).strip())
    if not match:
        raise MiniBoxError(f"{what}: '{shown(str(value))}' is not a size such as 512M or 2G")
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
    if not 1 << 20 <= size <= MEMORY_LIMIT:
        raise MiniBoxError(f"{what}: {value} is not from 1M to {MEMORY_LIMIT >> 30}G")
    return size


def parse_seconds(value: float | str, what: str) -> float:
    try:
        seconds = float(value)
    except (ValueError, OverflowError):
        seconds = math.nan
    if not 0 < seconds <= TIMEOUT_LIMIT:
        text = shown(str(value))
        raise MiniBoxError(f"{what}: '{text}' is not a number of seconds above 0, up to a year")
    return seconds


def parse_hex(value: str | bytes, what: str, least: int, most: int) -> bytes:
    """Read so many bytes. Bytes stand for themselves."""
    try:
        data = value if isinstance(value, bytes) else bytes.fromhex(value)
    except ValueError:
        data = b""
    if not least <= len(data) <= most:
        count = f"{most}" if least == most else f"{least} to {most}"
        raise MiniBoxError(f"{what}: it must be {count} bytes in hex, two digits for each")
    return data


def parse_nonce(value: str | bytes, what: str) -> bytes:
    return parse_hex(value, what, 1, NONCE_SIZE)


def parse_environment(
    variables: Mapping[str, str] | Iterable[str], what: str
) -> dict[bytes, bytes]:
    """Read a mapping, or `KEY=VALUE` strings."""
    if isinstance(variables, Mapping):
        triples = [(key, "=", value) for key, value in variables.items()]
    else:
        listed = [variables] if isinstance(variables, str) else variables
        triples = [variable.partition("=") for variable in listed]
    for key, equals, _ in triples:
        if not key or not equals or "=" in key:
            raise MiniBoxError(f"{what}: '{shown(key)}' is not a name with a value, as KEY=VALUE")
    return {os.fsencode(key): os.fsencode(value) for key, _, value in triples}
