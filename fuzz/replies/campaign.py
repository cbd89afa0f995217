"""Hypothesis picks the program and the manner of lying, and shrinks them after a finding."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import hypothesis
from hypothesis import strategies as st

from minibox._abi.oscalls import OS_CALLS

from . import boxes
from .programs import PROGRAMS
from .trial import Finding, Plan, Tally, trial

_NAMES = tuple(call.name for call in OS_CALLS)
# These come once or so in a run, and one lie about them often ends it.
_RARE = ("start", "memory", "report", "clock", "unpinned", "anchors")
_COMMON = tuple(name for name in _NAMES if name not in _RARE)
_SHRINK_SECONDS = 60
# A guest's table of anchors gains one with each protected folder, and has room for 4,096.
_TRIALS_PER_BOOT = 2000


@st.composite
def _plans(draw: st.DrawFn) -> Plan:
    program = draw(st.sampled_from(["canary"] * 5 + list(PROGRAMS)))
    rare = draw(st.lists(st.sampled_from(_RARE), max_size=3, unique=True))
    some = st.lists(st.sampled_from(_COMMON), max_size=12, unique=True)
    common = draw(st.one_of(some, st.just(_COMMON), st.just(_COMMON)))
    breached = st.sampled_from(_NAMES)
    # A lie about a protected or trusted file is soon found out, so it had better come late.
    is_wary = PROGRAMS[program].protects or PROGRAMS[program].trusts
    return Plan(
        program=program,
        seed=draw(st.integers(0, (1 << 32) - 1)),
        calls=(*rare, *common),
        percent=draw(st.sampled_from([2, 5, 20] if is_wary else [5, 30, 60, 90])),
        spared=draw(st.integers(0, 200 if is_wary else 10)),
        breach=draw(st.none() | st.tuples(breached, st.integers(0, 12))),
        attested=draw(st.booleans()),
    )


class _Over(BaseException):
    """Hypothesis lets through what is no `Exception`."""


@dataclass
class Campaign:
    """It ends after so many `seconds` or `most_lies`, whichever comes first."""

    backend: str
    seed: int
    seconds: float = math.inf
    most_lies: float = math.inf

    tally: Tally = field(default_factory=Tally)
    elapsed: float = 0
    finding: str | None = None
    """The simplest that was seen, with its plan."""

    @property
    def missed(self) -> list[str]:
        return [name for name in _NAMES if not self.tally.lies[name]]

    @property
    def _is_over(self) -> bool:
        return self.tally.lies.total() >= self.most_lies or self.elapsed >= self.seconds

    def run(self, on_progress: Callable[[], object] = lambda: None) -> None:
        started, seed = time.monotonic(), self.seed

        def progress() -> None:
            self.elapsed = time.monotonic() - started
            on_progress()

        while not (self.finding or self._is_over):
            with (
                tempfile.TemporaryDirectory(prefix="minibox-replies-") as folder,
                boxes.opened(self.backend, Path(folder, "state")) as start,
            ):
                self._run_one_boot(start, Path(folder), seed, progress)
            seed += 1 << 32

    def _run_one_boot(
        self, start: boxes.Starter, builds: Path, seed: int, progress: Callable[[], None]
    ) -> None:
        shrink_until = math.inf

        @hypothesis.seed(seed)
        @hypothesis.settings(
            database=None,
            deadline=None,
            max_examples=_TRIALS_PER_BOOT,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(_plans())
        def attempt(plan: Plan) -> None:
            nonlocal shrink_until
            if self.elapsed >= shrink_until if self.finding else self._is_over:
                raise _Over
            try:
                trial(start, plan, builds, self.tally)
            except Finding as finding:
                self.finding = f"{finding}\n{plan}"
                shrink_until = min(shrink_until, self.elapsed + _SHRINK_SECONDS)
                raise
            finally:
                progress()

        try:
            attempt()
        except (_Over, Finding, hypothesis.errors.Flaky):
            # Timers make runs differ a little, so a finding need not come again.
            if not (self.finding or self._is_over):
                raise
