"""Cuts a failing scenario down to steps that are all needed."""

import contextlib
import time
from collections.abc import Callable, Sequence

from conformance import steps
from conformance.scenario import Scenario
from conformance.session import Mismatch, Session
from conformance.steps import Step, Unplayable
from conformance.target import Target
from conformance.targets import open_target


class _Trials(contextlib.ExitStack):
    """Plays candidates. A target is not trusted after a mismatch, so then another is opened."""

    def __init__(self, name: str, start: Scenario) -> None:
        super().__init__()
        self._name, self._start = name, start
        self._target: Target | None = None

    def failure_of(self, candidate: Sequence[Step]) -> Mismatch | None:
        """Steps that need one which was cut are left out, and so are those after a mismatch."""
        self._target = self._target or self.enter_context(open_target(self._name))
        try:
            session = Session(self._target, self._start)
            for step in candidate:
                with contextlib.suppress(Unplayable):
                    session.play(step)
        except Mismatch as mismatch:
            self._target = None
            self.close()
            return mismatch
        return None


def shrink(
    found: Mismatch, seconds: float, on_progress: Callable[[int], object] = lambda _: None
) -> Mismatch | None:
    """Return the shortest failure found in time, or None if the scenario does not fail again."""
    deadline = time.monotonic() + seconds
    with _Trials(found.target, found.scenario) as trials:
        best = trials.failure_of(found.scenario.steps)
        if best is None:
            return None

        def improves(start: int, end: int, *replacement: Step) -> bool:
            nonlocal best
            assert best
            if time.monotonic() >= deadline:
                return False
            old = best.scenario.steps
            failure = trials.failure_of([*old[:start], *replacement, *old[end:]])
            # A cut may bring out another failure, which must not take this one's place.
            last = replacement[-1] if end == len(old) else old[-1]
            if failure and failure.scenario.steps[-1:] != (last,):
                failure = None
            best = failure or best
            on_progress(len(best.scenario.steps))
            return failure is not None

        size = len(best.scenario.steps)
        while True:
            size, improved = max(1, size // 2), False
            # From the end, where a cut breaks least. The last step is the one that fails.
            end = len(best.scenario.steps) - 1
            while end > 0:
                improved |= improves(max(0, end - size), end)
                end = min(end - size, len(best.scenario.steps) - 1)
            if size == 1 and not improved:
                break
        for index in reversed(range(len(best.scenario.steps))):
            for step in best.scenario.steps[index : index + 1]:
                if isinstance(step, steps.During):
                    improves(index, index + 1, step.step)
        return best
