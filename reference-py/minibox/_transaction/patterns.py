"""Matches a text against many patterns at once, at a cost that does not grow with their number.

The patterns share one tree of characters. The sets of its nodes that a text can reach become the
states of an automaton, which is built as far as the texts go.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_TOKEN = re.compile(r"\\.|(?<=/)\*\*+/|\*\*+|.", re.DOTALL)
_STATE_LIMIT = 1 << 16
_ONE, _SOME, _ANY, _FOLDERS, _IN_FOLDERS = "?", "*", "**", "**/", "**/ so far"


@dataclass(slots=True, eq=False)
class _Node:
    after: "dict[str, _Node]" = field(default_factory=dict)
    """By the character that comes next."""
    wild: "dict[str, _Node]" = field(default_factory=dict)
    token: str = ""
    """The wildcard that leads here, if one does."""
    bits: int = 0
    """Of the patterns that end here."""


@dataclass(slots=True, eq=False)
class _State:
    nodes: frozenset[_Node]
    bits: int
    after: "dict[str, _State]" = field(default_factory=dict)


def escaped(text: str) -> str:
    return re.sub(r"[\\*?]", r"\\\g<0>", text)


def split_literal(pattern: str) -> tuple[str, str]:
    """The folders and names before the first that has a wildcard, and the rest with its slash."""
    tokens = _TOKEN.findall(pattern)
    wild = next((n for n, token in enumerate(tokens) if token[0] in "*?"), None)
    end = len(tokens)
    if wild is not None:
        end = max((n for n in range(wild) if tokens[n] == "/"), default=0)
    return "".join(token[-1] for token in tokens[:end]), "".join(tokens[end:])


def _extend(node: _Node, token: str) -> _Node:
    if token[0] not in "*?":
        return node.after.setdefault(token[-1], _Node())
    token = re.sub(r"\*\*+", _ANY, token)
    if token != _FOLDERS:
        return node.wild.setdefault(token, _Node(token=token))
    if token not in node.wild:
        # Either no folder at all, or anything up to a slash.
        end = node.wild[token] = _Node()
        node.wild[_IN_FOLDERS] = _Node({"/": end}, token=_ANY)
    return node.wild[token]


class Patterns:
    def __init__(self, patterns: Iterable[tuple[str, int]]) -> None:
        """Each pattern comes with the bits that stand for it."""
        self._root = _Node()
        for pattern, bits in patterns:
            node = self._root
            for token in _TOKEN.findall(pattern):
                node = _extend(node, token)
            node.bits |= bits
        self._states: dict[frozenset[_Node], _State] = {}
        self._start = self._state([self._root])

    def match(self, text: str) -> int:
        """The bits of the patterns that match the text, or a folder above it."""
        if len(self._states) > _STATE_LIMIT:
            self._states.clear()
            self._start = self._state([self._root])
        state, bits = self._start, 0
        for character in text:
            if character == "/":
                bits |= state.bits
            state = state.after.get(character) or self._step(state, character)
        return bits | state.bits

    def _step(self, state: _State, character: str) -> _State:
        reached = []
        for node in state.nodes:
            if node.token == _ANY or (node.token == _SOME and character != "/"):
                reached.append(node)
            if character in node.after:
                reached.append(node.after[character])
            if _ONE in node.wild and character != "/":
                reached.append(node.wild[_ONE])
        state.after[character] = self._state(reached)
        return state.after[character]

    def _state(self, reached: list[_Node]) -> _State:
        """A star may match nothing."""
        found: set[_Node] = set()
        while reached:
            if (node := reached.pop()) not in found:
                found.add(node)
                reached += [each for token, each in node.wild.items() if token != _ONE]
        nodes, bits = frozenset(found), 0
        if nodes not in self._states:
            for node in nodes:
                bits |= node.bits
            self._states[nodes] = _State(nodes, bits)
        return self._states[nodes]
