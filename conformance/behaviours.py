"""What MiniBox must do under a hostile OS, and what shows it. The list is in behaviours.toml."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class Behaviour(NamedTuple):
    text: str
    scenarios: tuple[str, ...]
    tests: tuple[str, ...]
    """As pytest names them: `FILE::FUNCTION`."""


def _load() -> dict[str, Behaviour]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        name: Behaviour(
            table["text"],
            tuple(table.get("scenarios", ())),
            tuple(
                f"{file}::{test}"
                for file, tests in table.get("tests", {}).items()
                for test in tests
            ),
        )
        for name, table in tables.items()
    }


BEHAVIOURS = _load()
