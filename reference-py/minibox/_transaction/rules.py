"""The manifest's rules, as they are written. `referee` applies them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .._errors import MiniBoxError
from .._launch.counsel import call_numbers
from .._text import shown
from .patterns import escaped, split_literal

PATTERN_LIMIT = 10_000
PATTERN_SIZE = 4096
DEPTH_LIMIT = 16

_KINDS = ("deny", "blacklist", "whitelist", "all", "any")
_SUBJECTS = ("read", "write", "network")


@dataclass(frozen=True)
class Rule:
    kind: str
    items: tuple[str, ...] = ()
    """The names of calls, or patterns."""
    on: tuple[str, ...] = ()
    parts: "tuple[Rule, ...]" = ()

    def leaves(self) -> "Iterator[Rule]":
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()


def _strings(value: object, what: str) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise MiniBoxError(f"{what} must be a string, or a list of strings")
    return tuple(items)


def _chosen(value: object, what: str, known: tuple[str, ...]) -> tuple[str, ...]:
    names = _strings(value, what)
    if not names or not set(names) <= set(known):
        found = f", not '{shown(min(set(names) - set(known)))}'" if names else ""
        raise MiniBoxError(f"{what} must name some of {', '.join(known)}{found}")
    return names


def _path_pattern(pattern: str, folder: str, what: str) -> str:
    """Rules see resolved paths, so the links in a pattern's plain beginning are resolved too."""
    pattern = re.sub("//+", "/", pattern).rstrip("/") or "/"
    literal, rest = split_literal("/" + pattern if pattern.startswith("**") else pattern)
    if {".", ".."} & set(rest.split("/")):
        raise MiniBoxError(f"{what}: '{shown(pattern)}' has . or .. after a wildcard")
    if rest.startswith("/") and not literal:
        return rest
    top = os.path.realpath(os.path.join(folder, literal)).rstrip("/")
    return escaped(top) + ("/" + rest.lstrip("/") if rest else "")


def _list(kind: str, table: dict[str, object], folder: str, where: str) -> Rule:
    what = f"{where}: '{kind}'"
    on = _chosen(table.get("on", ["read", "write"]), f"{where}: 'on'", _SUBJECTS)
    patterns = _strings(table[kind], what)
    if any(not 0 < len(each) <= PATTERN_SIZE or "\0" in each for each in patterns):
        raise MiniBoxError(f"{what}: a pattern has 1 to {PATTERN_SIZE} characters, and no NUL")
    if "network" not in on:
        return Rule(kind, tuple(_path_pattern(each, folder, what) for each in patterns), on)
    if set(on) != {"network"}:
        raise MiniBoxError(f"{where}: addresses and paths need a list each")
    return Rule(kind, patterns, on)


def _rule(table: object, folder: str, where: str, depth: int) -> Rule:
    kinds = [key for key in _KINDS if key in table] if isinstance(table, dict) else []
    if not isinstance(table, dict) or len(kinds) != 1:
        raise MiniBoxError(f"{where} must be a table with one of {', '.join(_KINDS)}")
    (kind,) = kinds
    is_list = kind in ("blacklist", "whitelist")
    if unknown := table.keys() - ({kind, "on"} if is_list else {kind}):
        raise MiniBoxError(f"{where}: '{shown(min(unknown))}' does not go with '{kind}'")
    if is_list:
        return _list(kind, table, folder, where)
    if kind == "deny":
        if depth:
            raise MiniBoxError(f"{where}: 'deny' cannot be combined; make it a rule of its own")
        return Rule(kind, _chosen(table[kind], f"{where}: 'deny'", tuple(sorted(call_numbers()))))
    if not isinstance(table[kind], list) or not table[kind]:
        raise MiniBoxError(f"{where}: '{kind}' must be a list of one or more rules")
    if depth == DEPTH_LIMIT:
        raise MiniBoxError(f"{where}: rules nest at most {DEPTH_LIMIT} deep")
    parts = enumerate(table[kind], 1)
    return Rule(kind, parts=tuple(_rule(t, folder, f"{where}.{n}", depth + 1) for n, t in parts))


def parse(tables: list[object], folder: bytes) -> tuple[Rule, ...]:
    """Relative patterns start at the folder."""
    rules, patterns = [], 0
    for number, table in enumerate(tables, 1):
        rules.append(_rule(table, os.fsdecode(folder), f"rule {number}", 0))
        patterns += sum(len(leaf.items) or 1 for leaf in rules[-1].leaves())
        if patterns > PATTERN_LIMIT:
            raise MiniBoxError(f"the rules have more than {PATTERN_LIMIT} patterns")
    return tuple(rules)
