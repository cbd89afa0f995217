"""Lists the public surface as it is today, one fact a line.

What may be added later, such as a keyword or a flag, has a line of its own. So a line of
docs/reference/surface.txt never has to change.
"""

import dataclasses
import enum
import inspect
import operator
import re
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import click

import minibox
from conformance import steps
from minibox import _backends, _errors, model
from minibox._abi import hypercalls, module, monitor, oscalls, osrecords, sockets
from minibox._abi.schema import Described, Record
from minibox._cli import commands
from minibox._generate import survey
from minibox._launch import manifest
from minibox._launch.options import Options
from minibox._routes import rules as routes
from minibox._transaction import rules

CHECKOUT = Path(__file__).parents[2]
PROMISED = CHECKOUT / "docs/reference/surface.txt"

_ONLY_RETURNED = "BackendInfo Claims Decision Reply Result Miee Violation"
"""Classes that MiniBox makes. Their constructors, and those of its errors, are private."""
_PRIVATE_KEYWORDS = {"Model": "ram anchors", "CodeTree": "hashed", "Process": "mappings"}
_PROMISED_STATE: list[tuple[object, str]] = [
    (model.Model(), "cpus miees notes now os_frames ram.read"),
    (model.Miee(0, 0, 0, 0, 0, pcrs=[b""]), "context handle identity pages phase spare used"),
    (model.Process(0), "root map"),
    (model.CodeTree([]), "root proof"),
    (model.Refused(model.Status.BUSY), "status"),
    (model.Violation("", ""), "guarantee"),
    (minibox.MiniBoxError(""), "status"),
    (minibox.VerificationError("", ""), "link"),
]
"""The rest of these objects' attributes is how the specification happens to be written."""
_PRIVATE_BROKER_FLAGS = re.compile(
    r"--(\w+-fd|proxy-all|single-writes|ask|unasked|trace|debugger|hosts|hide|freeze)"
)
_PRIVATE_IN_C = re.compile(r"#define MINIBOX_(\w*H|IN_MODULE)$|.*\bminibox_(call|dispatch)\(")


def _calls(name: str, function: Callable[..., object]) -> Iterator[str]:
    def spelt(each: inspect.Parameter) -> str:
        return str(each.replace(annotation=each.empty))

    given = list(inspect.signature(function).parameters.values())
    given = given[1:] if given and given[0].name in ("self", "machine") else given
    positional = (each for each in given if each.kind < each.KEYWORD_ONLY)
    yield f"{name}({', '.join(map(spelt, positional))})"
    for each in given:
        if each.kind is each.VAR_KEYWORD:
            yield from (f"{name}(*, {option}=None)" for option in Options.__annotations__)
        elif each.kind is each.KEYWORD_ONLY:
            private = _PRIVATE_KEYWORDS.get(name.rpartition(".")[2], "").split()
            yield from [] if each.name in private else [f"{name}(*, {spelt(each)})"]


def _members(kind: type) -> Iterator[str]:
    examples = [(each, names) for each, names in _PROMISED_STATE if type(each) is kind]
    for example, names in examples:
        operator.attrgetter(*names.split())(example)
        yield from names.split()
    if not examples or kind is model.Model:
        declared = {*vars(kind), *vars(kind).get("__annotations__", ())}
        yield from (name for name in declared if not name.startswith("_"))


def _class(name: str, kind: type) -> Iterator[str]:
    if issubclass(kind, Described | Record):
        yield f"{name}, as the monitor's"
        return
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member}" for member in kind.__members__)
        return
    if issubclass(kind, Exception):
        yield f"{name}, a kind of {kind.__mro__[1].__name__}"
    if kind.__name__ not in _ONLY_RETURNED.split() and not issubclass(kind, minibox.MiniBoxError):
        yield from _calls(name, kind)
    for member in _members(kind):
        value = getattr(kind, member, None)
        yield from _calls(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def _python(package: ModuleType) -> Iterator[str]:
    for short in package.__all__:
        name, value = f"{package.__name__}.{short}", getattr(package, short)
        if isinstance(value, type):
            yield from _class(name, value)
        else:
            yield from _calls(name, value) if callable(value) else [name]


def _command(name: str, command: click.Command) -> Iterator[str]:
    if isinstance(command, click.Group):
        for each in command.list_commands(context := click.Context(command)):
            found = command.get_command(context, each)
            assert found
            yield from _command(f"{name} {each}", found)
    arguments = (each for each in command.params if isinstance(each, click.Argument))
    words = (f"{each.name}{'...' * (each.nargs < 0)}".upper() for each in arguments)
    yield " ".join([name, *words])
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            value = "" if option.is_flag else " VALUE" + "..." * option.multiple
            line = f"{name} {'|'.join(option.opts)}{value}"
            yield line + " (required)" * option.required


def _commands() -> Iterator[str]:
    yield from _command("minibox", commands._minibox)
    for name, source in (("broker", "broker/options.c"), ("keeper", "guest/keeper.c")):
        flags = re.findall(r'"(--[a-z-]+)"', (CHECKOUT / "runtime" / source).read_text())
        yield from (f"minibox-{name} {f}" for f in flags if not _PRIVATE_BROKER_FLAGS.match(f))
    yield from (f"--backend {name}" for name in ("auto", *_backends.PROTECTION))
    yield from (f"status {v} {name}" for name, v in vars(_errors).items() if name.isupper())


def _manifest() -> Iterator[str]:
    yield from (field.alias or name for name, field in manifest._Manifest.model_fields.items())
    for section, handlers in routes._HANDLERS.items():
        yield from (f"routes.{section} = {handler}" for handler in handlers)
    yield from (f"rules.{kind}" for kind in rules._KINDS)
    yield from (f"rules.on = {subject}" for subject in rules._SUBJECTS)


def _environment() -> Iterator[str]:
    sources = [*(CHECKOUT / "reference-py").rglob("*.py"), *(CHECKOUT / "runtime/host").glob("*.c")]
    named = re.compile(r'(?:VARIABLE = |environ\.get\(|getenv\(|_base\()"([A-Z_]+)"')
    for source in sources:
        yield from [] if source.name.startswith("test_") else named.findall(source.read_text())


def _declarations(header: Path) -> Iterator[str]:
    text = re.sub(r"/\*.*?\*/|^\{$.*?^\}$", ";", header.read_text(), flags=re.DOTALL | re.MULTILINE)
    yield from re.findall(r"^#define .*", text, flags=re.MULTILINE)
    text = " ".join(re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE).split())
    for kind, members in re.findall(r"((?:enum|struct) \w+) \{(.*?)\}", text):
        parts = re.split(";" if kind.startswith("struct") else "[,;]", members)
        for place, member in enumerate(filter(None, map(str.strip, parts))):
            yield f"{kind} [{place:2}] {member}"
    for statement in re.sub(r"(enum|struct) \w+ \{.*?\}", "", text).split(";"):
        yield statement.replace("static __inline__", "").strip()


def _c() -> Iterator[str]:
    for name in ("minibox.h", "minibox_host.h", "minibox_module.h"):
        found = filter(None, _declarations(CHECKOUT / "runtime/sdk" / name))
        yield from (f"{name}: {line}" for line in found if not _PRIVATE_IN_C.match(line))


def _layouts(table: ModuleType) -> Iterator[str]:
    for enumeration in survey.classes(table, Described):
        yield from (f"{enumeration.__name__}.{each.name} = {each.value}" for each in enumeration)
    for record in survey.classes(table, Record):
        members = " ".join(f"{name}@{offset}" for name, offset in record.OFFSETS.items())
        yield f"{record.__name__} ({record.SIZE} bytes) {members}"


def _hypercalls() -> Iterator[str]:
    for call in hypercalls.HYPERCALLS:
        given, results = (" ".join(v.name for v in way) for way in (call.arguments, call.results))
        yield f"{call.name} {call.number:#x} ({given}) -> ({results})"
    yield from (f"{name} = {value:#x}" for name, value in survey.constants(monitor).items())
    yield from (*_layouts(hypercalls), *_layouts(monitor))


def _what_old_files_speak() -> Iterator[str]:
    for call in oscalls.OS_CALLS:
        yield f"{call.name} {call.number} ({' '.join(each.name for each in call.arguments)})"
    for table in (osrecords, sockets, module):
        yield from _layouts(table)


def _scenarios() -> Iterator[str]:
    kinds: list[Any] = [*typing.get_args(steps.Step), *typing.get_args(steps.Data), steps.Symbol]
    for kind in (kind for kind in kinds if kind is not bytes):
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))


def facts() -> list[str]:
    parts = {
        "python": (*_python(minibox), *_python(model)),
        "command": _commands(),
        "manifest": _manifest(),
        "variable": _environment(),
        "c": _c(),
        "hypercall": _hypercalls(),
        "binary": _what_old_files_speak(),
        "scenario": _scenarios(),
    }
    return [f"{part:9} {line}" for part, lines in parts.items() for line in sorted(set(lines))]


if __name__ == "__main__":
    print(*facts(), sep="\n")
