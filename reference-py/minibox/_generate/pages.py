"""Writes the interface tables as the reference pages of the manual."""

import errno
from collections.abc import Iterable, Iterator, Sequence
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
from .._abi.monitor import Kind
from .._abi.schema import Described, Member, Record
from . import survey

_TYPES = {"I": "u32", "Q": "u64", "q": "i64", "s": "u8"}
_NOTICE = "<!-- Generated from the interface tables by `make docs`. Do not edit. -->"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in (heads, ["---"] * len(heads), *rows):
        yield "| " + " | ".join(map(str, row)) + " |"
    yield ""


def _number(value: int) -> str:
    return f"{value:#x}" if value > 1_000_000 or value == monitor.FLAGS_FIXED else str(int(value))


def _member_row(record: type[Record], name: str, member: Member) -> Sequence[object]:
    kind = _TYPES[member.type] if isinstance(member.type, str) else f"`{member.type.__name__}`"
    kind += f" × {member.length}" if member.length else ""
    limit = "" if member.maximum is None else f" At most {_number(member.maximum)} in a reply."
    return record.OFFSETS[name], f"`{name}`", kind, (member.doc + limit).strip()


def _declarations(module: ModuleType) -> Iterator[str]:
    rows = [(f"`{n}`", _number(c), c.doc) for n, c in survey.constants(module).items()]
    rows += [(f"`{name}`", f"`{label}`", "ASCII.") for name, label in survey.labels(module).items()]
    if rows:
        yield from _table(("Constant", "Value", "Meaning"), rows)
    for enumeration in survey.classes(module, Described):
        yield from (f"### {enumeration.__name__}", "", survey.doc(enumeration), "")
        members = [(f"`{member.name}`", member.value, member.doc) for member in enumeration]
        yield from _table(("Name", "Value", "Meaning"), members)
    for record in survey.classes(module, Record):
        yield from (f"### {record.__name__} ({record.SIZE} bytes)", "", survey.doc(record), "")
        fields = [_member_row(record, name, member) for name, member in record.MEMBERS.items()]
        yield from _table(("Offset", "Field", "Type", "Meaning"), fields)


def _values(values: Iterable[hypercalls.Value]) -> str:
    return ", ".join(v.name + (f"[{v.words}]" if v.words > 1 else "") for v in values)


def _hypercalls() -> Iterator[str]:
    for side in hypercalls.Side:
        yield from (f"## Calls of the {side.value}", "")
        for call in (call for call in hypercalls.HYPERCALLS if call.side is side):
            results = f" → {_values(call.results)}" if call.results else ""
            yield from (f"### {call.name}", "")
            yield from (f"`{call.number:#x}` `({_values(call.arguments)}){results}`", "")
            yield from (call.doc, "")
            if call.failures:
                yield from (
                    "Fails with " + ", ".join(f"`{s.name}`" for s in call.failures) + ".",
                    "",
                )


def _argument(argument: oscalls.Argument) -> str:
    if argument.kind is Kind.INTEGER:
        return f"`{argument.name}`"
    facts = [argument.kind.name.lower().replace("_", "-")]
    facts += [f"`{argument.record.__name__}`"] if argument.record else []
    facts += [f"up to {argument.limit} bytes"] if argument.limit else []
    facts += [f"`{argument.contents.name}`"] if argument.contents else []
    return f"`{argument.name}` ({', '.join(facts)})"


def _os_calls() -> Iterator[str]:
    yield from ("## Calls", "")
    for call in oscalls.OS_CALLS:
        errors = ", ".join(sorted(errno.errorcode[number] for number in call.errors)) or "none"
        unseen = f" {call.audience.value}" if call.audience is oscalls.Audience.BOX else ""
        yield from (f"### {call.name} ({call.number})", "", call.doc + unseen, "")
        yield f"- Takes: {', '.join(map(_argument, call.arguments))}"
        yield from (f"- Returns: `{call.returns.name}`", f"- Errors: {errors}", "")


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _syscalls() -> Iterator[str]:
    for family, rows in syscalls.FAMILIES.items():
        full = [name for row in rows if not row.differences for name in row.names.split()]
        lines = [(_quoted(full), "full", "")] if full else []
        for row in (row for row in rows if row.differences):
            names = row.names.split()
            lines.append((_quoted(names), syscalls.support(names[0]), row.differences))
        yield from (f"## {family}", "", *_table(("Calls", "Support", "Differences"), lines))
    rest = _quoted(sorted(NUMBERS.keys() - syscalls.ROWS.keys()))
    yield from ("## The rest", "", *_table(("Calls", "Support"), [(rest, "absent")]))


def _page(title: str, module: ModuleType, *sections: Iterable[str]) -> str:
    body = [line for section in sections for line in section]
    return "\n".join([_NOTICE, f"# {title}", "", survey.doc(module), "", *body])


def pages() -> dict[str, str]:
    """Return each page's text, by its name under `docs/reference/`."""
    definitions = ("## Definitions", "")
    return {
        "hypercalls.md": _page(
            "Hypercalls",
            hypercalls,
            _hypercalls(),
            definitions,
            _declarations(hypercalls),
            ("## Layouts", ""),
            _declarations(monitor),
        ),
        "os-calls.md": _page(
            "OS calls",
            oscalls,
            _os_calls(),
            definitions,
            _declarations(oscalls),
            ("## Layouts", "", survey.doc(osrecords), ""),
            _declarations(osrecords),
            ("## Sockets", "", survey.doc(sockets), ""),
            _declarations(sockets),
        ),
        "ring.md": _page("The ring", ring, _declarations(ring)),
        "system-calls.md": _page("System calls", syscalls, _syscalls()),
        "protected-folders.md": _page(
            "The format of a protected folder", vault, definitions, _declarations(vault)
        ),
        "image.md": _page("Images", image, definitions, _declarations(image)),
        "evidence.md": _page("Evidence and programs", attest, definitions, _declarations(attest)),
        "measured-boot.md": _page(
            "Measured boot", measured_boot, definitions, _declarations(measured_boot)
        ),
        "utpm.md": _page("The µTPM's formats", utpm, definitions, _declarations(utpm)),
        "anchors.md": _page("Anchors", anchors, definitions, _declarations(anchors)),
        "console.md": _page("The trusted console", console, definitions, _declarations(console)),
        "modules.md": _page("A module's formats", modules, definitions, _declarations(modules)),
        "channel.md": _page(
            "The broker's channel",
            channel,
            definitions,
            _declarations(channel),
            ("## A guest's sockets", "", survey.doc(proxy), ""),
            _declarations(proxy),
            ("## A debugger", "", survey.doc(debugger), ""),
            _declarations(debugger),
        ),
    }
