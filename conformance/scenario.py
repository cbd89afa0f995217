"""A scenario, what it needs of a target, and its file format."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError
from pydantic.dataclasses import dataclass

from . import steps
from .puppet.layout import TRAPS, Place
from .steps import STRICT, Step
from .wire import ABSENT_PAGE, BY_DEVICE, DEVICE_PAGE, MONITOR_PAGE, Capability, WireRights

FORMAT, VERSION = "minibox-scenario", 1

_USES_ROOT = ("seal", "unseal", "quote", "quote_key", "seal_key")
_USES_ANCHORS = ("anchor_lease", "anchor_swap", "anchors_load", "anchors_save")
_PAGE_NEEDS: dict[int, Capability] = {
    MONITOR_PAGE: Capability.MONITOR_MEMORY,
    DEVICE_PAGE: Capability.DEVICE_MEMORY,
    ABSENT_PAGE: Capability.PAGE_TABLES,
}


class BadScenario(Exception):
    """A file holds no scenario, or a scenario does not do what it says."""


@dataclass(frozen=True, config=STRICT)
class Scenario:
    """Steps, played from a monitor with no MIEE, a pool of zeros and processes that map nothing."""

    name: str
    steps: tuple[Step, ...] = ()
    about: str = ""
    shows: tuple[str, ...] = ()
    """The guarantees that it tests."""
    root: bool = True
    """Whether the platform has a root secret, if that matters."""
    claimed: bool = True
    """Whether the token has been claimed."""
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
    """Chooses the values that must not matter."""
    console: bool = False
    """Whether the platform has a trusted console."""

    def needs(self) -> set[Capability]:
        needed = {capability for step in self.steps for capability in needs_of(step)}
        needed |= {Capability.CONSOLE} if self.console else set()
        if not self.root:
            needed = needed - {Capability.ROOT, Capability.ANCHORS} | {Capability.NO_ROOT}
        return needed if self.claimed else needed | {Capability.REBOOT}

    def lacking(self, capabilities: int) -> str:
        """Return why a target with these capabilities cannot play it, or nothing."""
        missing = sorted(need for need in self.needs() if not capabilities & need)
        return " or ".join(need.doc for need in missing)

    def save(self, path: Path) -> None:
        head = {"format": FORMAT, "version": VERSION, **_encode(self)}
        del head["type"]
        lines = ",\n".join(f"  {json.dumps(step)}" for step in head.pop("steps", []))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'{json.dumps(head)[:-1]}, "steps": [\n{lines}\n]}}\n', encoding="utf-8")


def needs_of(step: Step) -> Iterator[Capability]:
    if getattr(step, "cpu", 0) == 1 or getattr(step, "by", 0) == 1:
        yield Capability.SECOND_CPU
    if getattr(step, "page", None) in _PAGE_NEEDS:
        yield _PAGE_NEEDS[step.page]  # type: ignore[union-attr]
    match step:
        case steps.Map(rights=WireRights.KERNEL) | steps.Entry():
            yield Capability.PAGE_TABLES
        case steps.Read(by=by) | steps.Write(by=by) if by == BY_DEVICE:
            yield Capability.DMA
        case steps.Write(data=steps.Sealed(foreign=False)):
            yield Capability.KNOWN_ROOT
        case steps.Store(data=steps.Sealed(foreign=False)):
            yield Capability.KNOWN_ROOT
        case steps.Call(name=name) | steps.Gate(name=name) if name in _USES_ROOT:
            yield Capability.ROOT
        case steps.Call(name=name) | steps.Gate(name=name) if name in _USES_ANCHORS:
            yield from (Capability.ROOT, Capability.ANCHORS)
        case steps.Disk():
            yield Capability.DISK
        case steps.Index():
            yield Capability.INDEX
        case steps.Jump(target=Place.VMCALL | Place.VMMCALL):
            yield Capability.VMCALL_TRAPS
        case steps.Jump(target=target) if target in TRAPS and target > Place.HALT:
            yield Capability.TRAPS
        case steps.During():
            yield from (Capability.SECOND_CPU, *needs_of(step.step))
        case steps.Race():
            yield from (*needs_of(step.first), *needs_of(step.second))
        case steps.Unleash():
            yield Capability.EXECUTION
        case steps.Advance():
            yield Capability.EXACT_TIME
        case steps.Restart():
            yield Capability.RESTART


def _given(value: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(value):
        if getattr(value, field.name) != field.default:
            yield field.name, getattr(value, field.name)


def show(value: object) -> str:
    """Return a step as a line for people."""
    if dataclasses.is_dataclass(value):
        members = ", ".join(f"{name}={show(member)}" for name, member in _given(value))
        return f"{type(value).__name__}({members})"
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value[:8]))}{', ...' * (len(value) > 8)})"
    if isinstance(value, bytes):
        return value[:24].hex() + ("..." if len(value) > 24 else "")
    return f"{value:#x}" if isinstance(value, int) and value > 9 else str(value)


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        members = {name: _encode(member) for name, member in _given(value)}
        return {"type": type(value).__name__, **members}
    if isinstance(value, tuple):
        return [_encode(member) for member in value]
    if isinstance(value, bytes):
        return {"type": "bytes", "hex": value.hex()}
    # Most readers of JSON would round a 64-bit number.
    return f"{value:#x}" if isinstance(value, int) and value > 9 else value


def _bytes(hex: str) -> bytes:
    return bytes.fromhex(hex)


_KINDS = (*typing.get_args(Step), steps.Symbol, *typing.get_args(steps.Data))
_MAKERS: dict[object, Any] = {kind.__name__: kind for kind in (*_KINDS, Scenario)}
_MAKERS["bytes"] = _bytes


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        kind = value.get("type")
        if kind not in _MAKERS:
            raise ValueError(f"nothing is of the type {kind!r}")
        members = {name: _decode(member) for name, member in value.items() if name != "type"}
        return _MAKERS[kind](**members)
    if isinstance(value, list):
        return tuple(map(_decode, value))
    return int(value, 16) if isinstance(value, str) and value.startswith("0x") else value


def load(path: Path) -> Scenario:
    try:
        head = json.loads(path.read_bytes())
        if not isinstance(head, dict) or head.pop("format", None) != FORMAT:
            raise ValueError("it is not a scenario")
        if (version := head.pop("version", None)) != VERSION:
            raise ValueError(f"it has version {version}, and this suite reads version {VERSION}")
        scenario: Scenario = _decode({**head, "type": "Scenario"})
    except OSError as error:
        raise BadScenario(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{error.title}.{first['loc'][0]}: {first['msg']}"
        raise BadScenario(f"cannot read {path}: {cause}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise BadScenario(f"cannot read {path}: {error}") from None
    return scenario
