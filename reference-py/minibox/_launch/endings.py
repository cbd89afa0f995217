"""Turns the way in which an MIEE ended into an exit status and lines for the user."""

import os
import signal
from collections.abc import Sequence
from typing import NamedTuple

from .._abi.channel import Stopped
from .._abi.monitor import Stop
from .._abi.osrecords import ENDING_SHIFT, Ending, ReportKind
from .._errors import BROKEN_CONTRACT, FAILED
from .._text import shown

NOTES: dict[int, str] = {
    ReportKind.UNSUPPORTED: (
        "the program tried to fork or exec, and got ENOSYS: a box holds one process"
    ),
    ReportKind.UNTRUSTED_CODE: (
        "the program tried to load code that is not measured, and got EACCES: "
        "name it with --trust, or let `minibox learn` find it"
    ),
}
"""What the user is told for each report that is no fault."""
ONE_CPU = "--dedicated-core: the backend has one CPU here, so program and broker took turns on it"
NO_ROOT = "the monitor has no root secret, so it can neither attest nor protect files"
_MISTRUSTED: dict[int, str] = {
    Ending.TAMPERED: "changed after it was measured",
    Ending.WITHHELD: "is part of the identity, but the OS or the policy would not serve it",
}
_BREACHES: dict[int, str] = {
    Ending.BAD_ERRNO: "an errno that the call cannot give",
    Ending.BAD_RESULT: "an impossible result",
    Ending.BAD_CONTENTS: "contents that the call cannot give",
}


class End(NamedTuple):
    status: int
    lines: tuple[str, ...] = ()


def _signal_name(number: int) -> str:
    names = {member.value: member.name for member in signal.Signals}
    return names.get(number, f"signal {number}")


def _size(size: int) -> str:
    return f"{size / (1 << 30):g}G" if size >= 1 << 30 else f"{size / (1 << 20):g}M"


def _by_signal(number: int, fault: list[str]) -> End:
    # As in a shell, a closed pipe is no news.
    if number == signal.SIGPIPE:
        return End(128 + number)
    cause = f": {fault[0]}" if fault else ""
    return End(128 + number, (f"the program ended with {_signal_name(number)}{cause}", *fault[1:]))


def _by_table(ending: int, detail: int) -> End | None:
    """The endings that name a status or an OS call. An ordinary run never loads those tables."""
    from .._abi.hypercalls import Status
    from .._abi.oscalls import BY_NUMBER

    no_console: dict[int, str] = {
        Status.NO_CONSOLE: "this monitor has none: it takes --backend qemu, svm or vmx",
        Status.CONSOLE_TAKEN: "another box holds it",
    }
    if ending == Ending.NO_CONSOLE and detail in no_console:
        return End(FAILED, (f"a route leads to the trusted console, and {no_console[detail]}",))
    if ending in _BREACHES and detail in BY_NUMBER:
        what = f"it answered `{BY_NUMBER[detail].name}` with {_BREACHES[ending]}"
        return End(BROKEN_CONTRACT, (f"the OS broke a contract: {what}",))
    return None


def interpret(stopped: Stopped, fault: list[str], memory: int, trusted: Sequence[bytes]) -> End:
    """`fault` describes the fault that the runtime reported; `trusted` has each node's path."""
    if stopped.stop == Stop.KILLED:
        return End(BROKEN_CONTRACT, ("the OS touched the program's memory, so it was stopped",))
    ending, detail = divmod(stopped.value, 1 << ENDING_SHIFT)
    if stopped.stop == Stop.EXITED:
        if ending == Ending.STATUS:
            return End(detail & 0xFF)
        if ending == Ending.SIGNAL and 0 < detail <= signal.SIGRTMAX:
            return _by_signal(detail, fault)
        if ending == Ending.OUT_OF_MEMORY:
            line = f"out of memory: the program was killed at the --memory limit of {_size(memory)}"
            return End(128 + signal.SIGKILL, (line,))
        if ending in _MISTRUSTED and detail < len(trusted):
            return End(BROKEN_CONTRACT, (f"{shown(trusted[detail])} {_MISTRUSTED[ending]}",))
        if ending == Ending.NO_ROOT:
            return End(FAILED, (NO_ROOT,))
        if ending == Ending.WRITE_LOST:
            line = "the program was stopped, as a write that had been held back failed"
            return End(FAILED, (f"{line}: {os.strerror(detail & 0xFFF)}",))
        if end := _by_table(ending, detail):
            return end
    return _by_signal(signal.SIGSEGV, ["the service runtime failed, or the program overwrote it"])
