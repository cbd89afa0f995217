"""What a benchmark gives."""

from typing import NamedTuple

ROUNDS = 5


class Figure(NamedTuple):
    backend: str
    what: str
    value: float
    target: float | None
    """The most that the value may be."""
    beside: dict[str, float] | None = None
    """If the value is a ratio to Linux: that of each sandbox that ran the same binary."""
