"""Saves round trips: the oracle goes ahead, and a target gets several steps in one request.

Every answer is still compared. Only a step in which the target chooses something must wait for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .target import Operation, Target
from .wire import WIRE_PAYLOAD_SIZE, WireOperation


class Owed(NamedTuple):
    """What a target has yet to do of one step, and what it must answer."""

    steps: int
    """How many steps there were with this one."""
    operations: Sequence[Operation]
    expected: Sequence[bytes]


class Behind(Exception):
    """An earlier step gave other answers than the oracle's."""

    def __init__(self, owed: Owed, actual: Sequence[bytes]) -> None:
        self.owed, self.actual = owed, actual


class Backlog:
    def __init__(self, target: Target, steps_per_trip: int) -> None:
        self._target, self._most = target, steps_per_trip - 1
        self._owed: list[Owed] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._owed)

    @property
    def has_room(self) -> bool:
        """Half a frame is left for the step that fills the backlog, and for the one after."""
        return len(self._owed) < self._most and self._bytes < WIRE_PAYLOAD_SIZE // 2

    def add(self, owed: Owed) -> None:
        self._owed.append(owed)
        bodies = sum([WireOperation.SIZE + len(each.body) for each in owed.operations])
        self._bytes += max(bodies, sum(map(len, owed.expected)))

    def ask(self, operations: Sequence[Operation] = ()) -> list[bytes]:
        """Have the target catch up, and then do these. Return its answers to them."""
        everything = [each for owed in self._owed for each in owed.operations] + list(operations)
        answers = self._target.play(everything) if everything else []
        due, self._owed, self._bytes, position = self._owed, [], 0, 0
        for owed in due:
            actual = answers[position : position + len(owed.operations)]
            if actual != owed.expected:
                raise Behind(owed, actual)
            position += len(actual)
        return answers[position:]
