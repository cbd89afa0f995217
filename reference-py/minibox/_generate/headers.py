"""Which C headers there are, and what goes into each."""

from collections.abc import Iterable
from types import ModuleType

from .._abi import (
    anchors,
    attest,
    channel,
    console,
    debugger,
    hypercalls,
    image,
    measured_boot,
    monitor,
    oscalls,
    osrecords,
    proxy,
    ring,
    sockets,
    syscalls,
    utpm,
    vault,
)
from .._abi import module as modules
from .._abi.linux_numbers import NUMBERS
from . import c_hypercalls, c_oscalls, survey
from .c_layouts import declarations, header


def _mirror(module: ModuleType, needs: str = "", more: Iterable[str] = ()) -> tuple[str, list[str]]:
    includes = [f"#include <minibox/{name}.h>" for name in needs.split()]
    return survey.doc(module), [*includes, *declarations(module), *more]


def _syscalls() -> list[str]:
    entries = [f"X({NUMBERS[name]}, {row.handler or name})" for name, row in syscalls.ROWS.items()]
    return [" \\\n\t".join(["#define MB_EACH_SYSCALL(X)", *entries])]


def headers() -> dict[str, str]:
    """Return each header's text, by its name under `minibox/`."""
    parts: dict[str, tuple[str, Iterable[str]]] = {
        "monitor": _mirror(monitor),
        "utpm": _mirror(utpm),
        "anchors": _mirror(anchors),
        "console": _mirror(console),
        "attest": _mirror(attest, "utpm"),
        "measured_boot": _mirror(measured_boot, "utpm"),
        "hypercalls": _mirror(hypercalls, "monitor", c_hypercalls.table()),
        "osrecords": _mirror(osrecords, "attest"),
        "vault": _mirror(vault, "anchors osrecords"),
        "image": _mirror(image, "monitor vault"),
        "sockets": _mirror(sockets),
        "oscalls": _mirror(oscalls, "debugger monitor osrecords sockets", c_oscalls.table()),
        "channel": _mirror(channel),
        "debugger": _mirror(debugger, "monitor"),
        "proxy": _mirror(proxy),
        "ring": _mirror(ring),
        "module": _mirror(modules),
        "hypercall_stubs": ("One function for each hypercall.", c_hypercalls.stubs()),
        "os_contracts": ("What each OS call takes and may return.", c_oscalls.contracts()),
        "os_stubs": ("One function for each OS call.", c_oscalls.stubs()),
        "syscalls": ("X(number, handler) for each system call that is served.", _syscalls()),
    }
    return {f"{name}.h": header(name, about, body) for name, (about, body) in parts.items()}
