"""Hypothesis picks a seed for each pair of brokers."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import hypothesis
from hypothesis import strategies as st

from minibox._abi.oscalls import OS_CALLS

from .trial import Outcomes, trial

_RUNS_PER_ROUND = 3


@dataclass
class Campaign:
    """It ends after so many `seconds`."""

    seed: int
    seconds: float

    elapsed: float = 0
    outcomes: Outcomes = field(default_factory=Counter)

    @property
    def never_done(self) -> list[str]:
        return [call.name for call in OS_CALLS if not self.outcomes[call.name, "ok"]]

    def run(self, on_progress: Callable[[], object] = lambda: None) -> None:
        """Raise `AssertionError` for a finding."""
        started, seeds = time.monotonic(), Random(self.seed)
        while self.elapsed < self.seconds:
            self._run_one_round(seeds.getrandbits(32))
            self.elapsed = time.monotonic() - started
            on_progress()

    def _run_one_round(self, seed: int) -> None:
        # Drawing each value through Hypothesis would take ten times as long as serving it.
        @hypothesis.seed(seed)
        @hypothesis.settings(
            database=None,
            deadline=None,
            max_examples=_RUNS_PER_ROUND,
            phases=[hypothesis.Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(st.integers(0, 1 << 32))
        def attempt(salt: int) -> None:
            trial(Random(seed << 33 | salt), self.outcomes)

        attempt()
