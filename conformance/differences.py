"""Puts a difference between the model's answer and a target's into words."""

import dataclasses
import struct
from collections.abc import Iterator

from minibox._abi.hypercalls import ARGUMENT_REGISTERS, BY_NUMBER
from minibox._abi.monitor import PAGE_SIZE, Registers
from minibox._abi.schema import Record
from minibox.model import CallRecord, Frame, Kind, Status

from . import wire
from .model_agent import pages_in
from .oracle import Oracle
from .planner import read
from .puppet import image
from .puppet.layout import PUPPET_NUMBER, PuppetReport
from .target import Operation, Target
from .wire import WireKind

Difference = tuple[str, str, str]
"""What differs, the model's side and the target's."""

_SHOWN_BYTES = 32


def _status(number: int) -> str:
    return next((status.name for status in Status if status == number), hex(number))


def _outcomes(ours: bytes, theirs: bytes, whose: str = "") -> Iterator[Difference]:
    model, target = wire.WireOutcome.unpack(ours), wire.WireOutcome.unpack(theirs)
    if model.status != target.status:
        yield f"{whose}status", _status(model.status), _status(target.status)
    for name, old, new in zip(ARGUMENT_REGISTERS, model.results, target.results, strict=False):
        if old != new:
            yield f"{whose}{name.upper()}", hex(old), hex(new)
    if target.changed:
        names = [*Registers.MEMBERS, *(change.name for change in wire.WireChange)]
        changed = (name.upper() for bit, name in enumerate(names) if target.changed >> bit & 1)
        yield f"{whose}other registers that changed", "none", " ".join(changed)


def _bytes(what: str, ours: bytes, theirs: bytes) -> Iterator[Difference]:
    if ours != theirs:
        first = next((n for n in range(len(ours)) if ours[n : n + 1] != theirs[n : n + 1]), 0)
        shown = slice(first, first + _SHOWN_BYTES)
        yield f"{what} from byte {first:#x}", ours[shown].hex(), theirs[shown].hex()


def _members(what: str, ours: object, theirs: object) -> Iterator[Difference]:
    if isinstance(ours, Record):
        for member in dataclasses.fields(ours):
            pair = getattr(ours, member.name), getattr(theirs, member.name)
            yield from _members(f"{what}.{member.name}", *pair)
    elif isinstance(ours, tuple) and isinstance(theirs, tuple):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from _members(f"{what}[{index}]", *pair)
    elif ours != theirs and isinstance(ours, int) and isinstance(theirs, int):
        yield what, hex(ours), hex(theirs)


def _page(page: int, ours: bytes, theirs: bytes) -> list[Difference]:
    """A page that holds a puppet's report is shown as one."""
    record = CallRecord.unpack(ours)
    found: list[Difference] = []
    if record.number == PUPPET_NUMBER:
        parts: list[tuple[str, type[Record], int]] = [("call", CallRecord, 0)]
        if CallRecord.unpack(theirs).number == PUPPET_NUMBER:
            parts.append(("puppet", PuppetReport, image.REPORT_IN_BUFFER))
        if (record.parameters[-1].kind, record.parameters[-1].size) == (Kind.OUT, Frame.SIZE):
            parts.append(("frame", Frame, image.WINDOW_IN_BUFFER))
        for name, kind, offset in parts:
            found += _members(name, kind.unpack(ours, offset), kind.unpack(theirs, offset))
    return found or list(_bytes(f"page {page:#x}", ours, theirs))


def _slots(data: bytes) -> str:
    slots = struct.iter_unpack(f"<{wire.WireSlot.FORMAT}", data)
    return "; ".join(f"slot {n}: {pages} pages, tag {tag:#x}" for n, pages, tag in slots) or "empty"


def _owner(byte: int) -> str:
    return wire.WireOwner(byte).name if byte >= wire.WireOwner.NONE else f"slot {byte}"


def _inspection(operation: Operation, ours: bytes, theirs: bytes) -> Iterator[Difference]:
    if broken := theirs[len(ours) :]:
        yield "the port's audit", "no rule is broken", broken.decode(errors="replace")
    if ours[:8] != theirs[:8]:
        model, actual = (str(int.from_bytes(side[:8], "little")) for side in (ours, theirs))
        yield "the clock", model, actual
    for page, old, new in zip(pages_in(operation.body), ours[8:], theirs[8:], strict=False):
        if old != new:
            yield f"the owner of page {page:#x}", _owner(old), _owner(new)


def differences(
    oracle: Oracle, target: Target | None, operation: Operation, ours: bytes, theirs: bytes
) -> Iterator[Difference]:
    """Given a target, which must have done no later step, it may read its pages."""
    match operation.kind:
        case WireKind.CALL:
            yield from _outcomes(ours, theirs)
        case WireKind.DURING:
            size = wire.WireOutcome.SIZE
            yield from _outcomes(ours, theirs, "CPU 1's ")
            other = wire.WireOperation.unpack(operation.body, wire.WireCall.SIZE)
            if len(ours) == len(theirs):
                inner = Operation(WireKind(other.kind))
                yield from differences(oracle, target, inner, ours[size:], theirs[size:])
        case WireKind.SURVEY:
            yield "survey", _slots(ours), _slots(theirs)
        case WireKind.PROBE:
            call = BY_NUMBER[wire.WireProbe.unpack(operation.body).number]
            model, actual = (_status(int.from_bytes(side, "little")) for side in (ours, theirs))
            yield f"the status of `{call.name}` with no pages", model, actual
        case WireKind.INSPECT:
            yield from _inspection(operation, ours, theirs)
        case WireKind.DIGEST if target:
            for page in pages_in(operation.body):
                (actual_page,) = target.play([read(page, 0, PAGE_SIZE)])
                yield from _page(page, oracle.model.ram.read(page), actual_page)
        case WireKind.DIGEST:
            yield "the digest of the OS's pages (a replay shows which)", ours.hex(), theirs.hex()
        case WireKind.SCREEN:
            yield "the keys that wait, then the console's screen", repr(ours), repr(theirs)
        case _:
            yield from _bytes("what was read", ours, theirs)
