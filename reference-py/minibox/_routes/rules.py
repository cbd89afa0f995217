"""The rules, checked and in the form that the identity covers."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._abi.image import ROUTE_ABSTRACT, ROUTE_ANY_PORT, AddressRoute, Handler
from .._errors import MiniBoxError
from .._text import shown

ROUTE_LIMIT = 4096
PROTECTED = "protected"
STREAMS = ("stdin", "stdout", "stderr")

_HANDLERS = {
    "paths": ("os", "refuse", "memory", PROTECTED, "methods", "console"),
    "addresses": ("os", "refuse", "memory", "methods"),
    "streams": ("os", "refuse", "methods", "console"),
}
_ABSTRACT = "unix:@*"
_ADDRESS = re.compile(r"(?:\[(?P<six>[^\]%]*)\]|(?P<four>[^:]*)):(?P<port>\*|[0-9]{1,5})")
_FORMS = f"write IPV4:PORT or [IPV6]:PORT, with * for either part or for both, or {_ABSTRACT}"
_MAPPED = bytes(10) + b"\xff\xff"
_LAST_PORT = 65535

Table = Mapping[str, Mapping[str, str]]


class Rules(NamedTuple):
    paths: tuple[tuple[bytes, Handler], ...] = ()
    addresses: tuple[AddressRoute, ...] = ()
    """Sorted, so that their order in the manifest is no part of the identity."""
    streams: tuple[Handler, ...] = (Handler.OS,) * len(STREAMS)

    @property
    def use_console(self) -> bool:
        return Handler.CONSOLE in (*self.streams, *(handler for _, handler in self.paths))


def _rows(table: Table, section: str) -> Iterator[tuple[str, str]]:
    for key, handler in table.get(section, {}).items():
        if handler not in _HANDLERS[section]:
            raise MiniBoxError(
                f"routes.{section}: '{shown(key)}' cannot go to '{shown(handler)}'; "
                f"choose from {', '.join(_HANDLERS[section])}"
            )
        yield key, handler


def _address(key: str) -> tuple[bytes, int]:
    """Return an IPv6 address, or nothing for any, and a port."""
    if key == _ABSTRACT:
        return b"", ROUTE_ABSTRACT
    if key.startswith("unix:"):
        raise ValueError("a Unix socket goes where its path does; see routes.paths")
    form = _ADDRESS.fullmatch("*:*" if key == "*" else key)
    if not form:
        raise ValueError(_FORMS)
    if form["port"] != "*" and int(form["port"]) > _LAST_PORT:
        raise ValueError(f"the port is above {_LAST_PORT}")
    port = ROUTE_ANY_PORT if form["port"] == "*" else int(form["port"])
    try:
        if form["six"] is not None:
            return ipaddress.IPv6Address(form["six"]).packed, port
        return b"" if form["four"] == "*" else _MAPPED + ipaddress.IPv4Address(
            form["four"]
        ).packed, port
    except ValueError:
        raise ValueError("the host must be numeric, as the OS could lie about a name") from None


def _addresses(table: Table) -> tuple[AddressRoute, ...]:
    found: dict[tuple[bytes, int], Handler] = {}
    for key, name in _rows(table, "addresses"):
        handler = Handler[name.upper()]
        try:
            if found.setdefault(_address(key), handler) is not handler:
                raise ValueError("another rule sends the same address elsewhere")
        except ValueError as error:
            raise MiniBoxError(f"routes.addresses: '{shown(key)}': {error}") from None
    ordered = sorted(found.items())
    return tuple(AddressRoute(ip, not ip, port, handler) for (ip, port), handler in ordered)


def _streams(table: Table) -> tuple[Handler, ...]:
    named = dict(_rows(table, "streams"))
    for key in sorted(named.keys() - {*STREAMS, "*"}):
        known = ", ".join(STREAMS)
        raise MiniBoxError(f"routes.streams: '{shown(key)}' is none of {known} and *")
    return tuple(Handler[named.get(name, named.get("*", "os")).upper()] for name in STREAMS)


def parse_routes(table: Table, paths: Mapping[str, bytes]) -> tuple[Rules, tuple[bytes, ...]]:
    """Return the rules and the protected folders. `paths` says where each path's key leads."""
    for section in sorted(table.keys() - _HANDLERS.keys()):
        known = ", ".join(f"routes.{name}" for name in _HANDLERS)
        raise MiniBoxError(f"unknown table 'routes.{shown(section)}'; there are {known}")
    if sum(map(len, table.values())) > ROUTE_LIMIT:
        raise MiniBoxError(f"more than {ROUTE_LIMIT} routes")
    rows = [(paths[key], name) for key, name in _rows(table, "paths")]
    routed = tuple((path, Handler[name.upper()]) for path, name in rows if name != PROTECTED)
    protected = tuple(path for path, name in rows if name == PROTECTED)
    streams = _streams(table)
    if not routed and {Handler.CONSOLE, Handler.METHODS} & set(streams):
        # /dev/stdin is then a private path, which the OS must not be able to point to.
        routed = ((b"/", Handler.OS),)
    return Rules(routed, _addresses(table), streams), protected
