"""A breadth-first search over two machines at once, which differ only in A's secret.

Every step of the first is held to the invariants. After every move the OS must have seen the same
in both. The second machine needs no invariants: it is the first but for the secret's value.
"""

import copy
import math
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from minibox import MiniBoxError
from minibox._launch.policies import describe_failure
from minibox.model import Model, Outcome, Status, Violation

from .moves import Impossible, Move, added_by
from .scopes import Scope
from .world import A, B, Who, World

_SECRETS = (0xA1, 0x5E)
_Pair = tuple[World, World]


class Counterexample(NamedTuple):
    """One of the shortest ways to break a guarantee."""

    guarantee: str
    """One of the threat model's, or `secret` if the OS can tell the two machines apart."""
    problem: str
    moves: tuple[str, ...]

    def __str__(self) -> str:
        steps = (f"{number:4}. {text}" for number, text in enumerate(self.moves, 1))
        return "\n".join((f"{self.guarantee}: {self.problem}", *steps))


class _Path(NamedTuple):
    move: Move
    before: "_Path | None"

    def texts(self) -> tuple[str, ...]:
        return (*(self.before.texts() if self.before else ()), self.move.text)


@dataclass
class Exploration:
    states: int = 0
    moves: int = 0
    depth: int = 0
    """The moves that it takes to reach the furthest state."""
    succeeded: set[str] = field(default_factory=set)
    """The hypercalls that were not always refused."""
    is_whole: bool = False
    counterexample: Counterexample | None = None


def _is_refusal(result: object) -> bool:
    return isinstance(result, Outcome) and result.status is not Status.OK


def _make_in(world: World, move: Move) -> object:
    try:
        return move.make(world)
    except (Impossible, Violation):
        raise
    except Exception as error:
        rule = traceback.extract_tb(error.__traceback__)[-1]
        where = describe_failure(error, rule.filename)
        raise Violation("atomic", f"the monitor crashed at {where}") from error


def _make(pair: _Pair, move: Move) -> tuple[_Pair, object]:
    first = copy.copy(pair[0])
    result = _make_in(first, move)
    second = copy.copy(pair[1])
    try:
        other_result = _make_in(second, move)
    except Impossible:
        raise Violation("secret", "the move is possible with one secret alone") from None
    if result != other_result:
        raise Violation("secret", "what the move returns depends on A's secret")
    ours, theirs = first.view(), second.view()
    if ours != theirs:
        what = next(name for name in ours | theirs if ours.get(name) != theirs.get(name))
        raise Violation("secret", f"A's secret makes a difference to {what}")
    first.settle()
    second.settle()
    return (first, second), result


class _Search:
    def __init__(self, moves: Sequence[Move]) -> None:
        self._moves = moves
        self.found = Exploration()
        self.path: _Path | None = None
        """Leads to the move that is being made."""

    def open(self, pair: _Pair, opening: Sequence[Move]) -> _Pair:
        for move in opening:
            self.path = _Path(move, self.path)
            pair, result = _make(pair, move)
            if _is_refusal(result):
                raise MiniBoxError(f"the MIEEs cannot be set up: {move.text}, and gets {result}")
        return pair

    def _successors(self, pair: _Pair, path: _Path | None) -> Iterator[_Pair]:
        for move in self._moves:
            self.path = _Path(move, path)
            try:
                after, result = _make(pair, move)
            except Impossible:
                continue
            self.found.moves += 1
            # The invariant `atomic` has shown that a refusal changes nothing.
            if not _is_refusal(result):
                self.found.succeeded.add(move.hypercall or "")
                yield after

    def run(self, start: _Pair, most_states: float) -> None:
        seen, queue = {(start[0].key(), start[1].key())}, deque([(start, self.path, 0)])
        while queue and self.found.states < most_states:
            pair, path, self.found.depth = queue.popleft()
            self.found.states += 1
            for after in self._successors(pair, path):
                if after[0].model == pair[0].model and after[1].model == pair[1].model:
                    continue
                if (key := (after[0].key(), after[1].key())) not in seen:
                    seen.add(key)
                    queue.append((after, self.path, self.found.depth + 1))
        self.found.is_whole = not queue


def moves_of(monitor: type[Model], scope: Scope, cast: Sequence[Who] = (A, B)) -> list[Move]:
    own = (move for who in cast for move in (*scope.of_each(who), *added_by(monitor, who)))
    return [*own, *scope.common]


def explore(
    monitor: type[Model], scope: Scope, cast: Sequence[Who] = (A, B), most_states: float = math.inf
) -> Exploration:
    """Visit every state that the moves of the scope reach. Only the MIEEs of `cast` have moves."""
    search = _Search(moves_of(monitor, scope, cast))
    start = World(monitor, _SECRETS[0], checked=True), World(monitor, _SECRETS[1], checked=False)
    try:
        search.run(search.open(start, scope.opening), most_states)
    except Violation as violation:
        assert search.path
        problem = str(violation).removeprefix(f"{violation.guarantee}: ")
        search.found.counterexample = Counterexample(
            violation.guarantee, problem, search.path.texts()
        )
    return search.found
