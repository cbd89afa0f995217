"""Runs the state machine until it has done enough, or has found a mismatch."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from conformance.session import Mismatch, Session
from conformance.target import Target

from .aiming import Outcome, within_reach
from .machine import Hypercalls

_UNAIMED_STEPS = 2000
"""Chance has this long to reach an outcome, before moves aim at it."""

# Hypothesis would shrink by replaying, and a target that has failed cannot be played on again.
_SETTINGS = hypothesis.settings(
    database=None,
    deadline=None,
    max_examples=1 << 30,
    phases=[hypothesis.Phase.generate],
    stateful_step_count=60,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


class _Over(BaseException):
    """Hypothesis lets through what is no `Exception`."""


@dataclass
class Campaign:
    """It ends after so many `seconds` or `most_steps`, whichever comes first.

    `until_all_reached` also ends it when no outcome that the target can give is missing.
    """

    seed: int
    seconds: float = float("inf")
    most_steps: float = float("inf")
    until_all_reached: bool = False

    steps: int = 0
    elapsed: float = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    reachable: frozenset[Outcome] = frozenset()
    mismatch: Mismatch | None = None

    @property
    def missed(self) -> frozenset[Outcome]:
        return self.reachable.difference(self.outcomes)

    @property
    def _is_over(self) -> bool:
        spent = self.steps >= self.most_steps or self.elapsed >= self.seconds
        return bool(self.mismatch) or spent or (self.until_all_reached and not self.missed)

    def _wanted(self) -> frozenset[Outcome]:
        return self.missed if self.steps >= _UNAIMED_STEPS else frozenset()

    def _take_counts(self, session: Session, steps: int) -> None:
        self.steps += steps
        self.outcomes.update(session.outcomes)
        self.counts.update(session.counts)
        session.outcomes.clear()
        session.counts.clear()

    def _end(self, session: Session) -> NoReturn:
        try:
            if not self.mismatch:
                session.settle()
        except Mismatch as mismatch:
            self.mismatch = mismatch
        raise _Over

    def run(self, target: Target, on_progress: Callable[[], object] = lambda: None) -> None:
        name, started, wanted = f"fuzz-{self.seed}", time.monotonic(), self._wanted
        self.reachable = within_reach(target.capabilities)

        def around(session: Session, move: Callable[[], object]) -> None:
            steps = len(session.steps)
            try:
                if not self._is_over:
                    move()
            except Mismatch as mismatch:
                self.mismatch = mismatch
            finally:
                self._take_counts(session, len(session.steps) - steps)
                self.elapsed = time.monotonic() - started
            on_progress()
            if self._is_over:
                self._end(session)

        @hypothesis.seed(self.seed)
        class Machine(Hypercalls):
            def __init__(self) -> None:
                super().__init__(target, name, around, wanted)

        try:
            run_state_machine_as_test(Machine, settings=_SETTINGS)
        except (_Over, hypothesis.errors.Flaky):
            # To stop within a run whose start it has seen before looks flaky to Hypothesis.
            if not self._is_over:
                raise
