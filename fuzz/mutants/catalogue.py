"""Reads the mutants in `faults/*.toml`. docs/fuzzing.md describes the keys."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

FAULTS = Path(__file__).parent / "faults"

_PUPPET = "build/conformance/puppet.bin"
_TARGET_PARTS = {"host": "build/conformance/agent-host", "kvm": "build/conformance/agent-kvm"}


class BadMutant(Exception):
    """The message names the mutant and the cause."""


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    file: str
    old: str
    new: str = ""
    breaks: list[str]
    tests: list[str] = []
    scenarios: list[str] = []
    target: str = "host"
    build: list[str] = []


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    old: str
    new: str
    breaks: tuple[str, ...]
    tests: tuple[str, ...]
    """Patterns of pytest's ids."""
    goals: tuple[str, ...]
    """What make must build for those tests."""

    def applied_to(self, text: str) -> str:
        """Any run of white space in `old` matches any other, so a reformatting breaks nothing."""
        found = list(re.finditer(r"\s+".join(map(re.escape, self.old.split())), text))
        if len(found) != 1:
            raise BadMutant(f"{self.name}: {self.file} holds its `old` {len(found)} times")
        return text[: found[0].start()] + self.new.strip() + text[found[0].end() :]


def _mutant(name: str, entry: _Entry) -> Mutant:
    played = "conformance/test_scenarios.py::test_scenario[{}-{}]"
    tests = (*(played.format(entry.target, each) for each in entry.scenarios), *entry.tests)
    if not tests or not entry.breaks or entry.old.split() == entry.new.split():
        raise BadMutant(f"{name}: it needs a change, what that breaks, and tests or scenarios")
    goals = entry.build or ["native"] * bool(entry.tests)
    if entry.scenarios:
        goals = [*goals, _PUPPET, _TARGET_PARTS.get(entry.target, "native")]
    return Mutant(name, entry.file, entry.old, entry.new, (*entry.breaks,), tests, (*goals,))


def read(path: Path) -> list[Mutant]:
    """Each table is a mutant. Keys before the first are defaults for all of them."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise BadMutant(f"{path.name}: {error}") from None
    defaults = {key: value for key, value in tables.items() if not isinstance(value, dict)}
    mutants = []
    for key, table in tables.items():
        if key in defaults:
            continue
        name = f"{path.stem}/{key}"
        try:
            mutants.append(_mutant(name, _Entry.model_validate(defaults | table)))
        except ValidationError as error:
            first = error.errors()[0]
            raise BadMutant(f"{name}: {first['loc'][0]}: {first['msg']}") from None
    return mutants


def every_mutant() -> list[Mutant]:
    return [mutant for path in sorted(FAULTS.glob("*.toml")) for mutant in read(path)]
