"""Hypothesis picks the program and the manner of lying, run after run."""

import functools
import math
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import strategies as st

from minibox._abi.oscalls import OS_CALLS

from . import boxes
from .programs import PROGRAMS
from .trial import Finding, Plan, Tally, trial

_NAMES = tuple(call.name for call in OS_CALLS)
# These come once or so in a run, and one lie about them often ends it.
_RARE = ("start", "memory", "report", "clock", "unpinned", "anchors")
# A guest's table of anchors gains one with each protected folder, and has room for 4,096.
_TRIALS_PER_BOOT = 2000
_SETTINGS = hypothesis.settings(
    database=None,
    deadline=None,
    max_examples=_TRIALS_PER_BOOT,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


def _plan(
    draw: Callable[[st.SearchStrategy[Any]], Any],
    name: str,
    seed: int,
    honest: Counter[str],
    in_guest: bool,
) -> Plan:
    """`honest` counts the calls that the program makes when nobody lies."""
    made = sorted({*honest, "wait"})
    common = tuple(each for each in made if each not in _RARE)
    focus = draw(st.lists(st.sampled_from(made), max_size=3, unique=True))
    rare = [each for each in made if each in _RARE and draw(st.integers(0, 3)) == 3]
    breached = draw(st.sampled_from([*made, *[None] * 8]))
    # A lie about a protected or trusted file is soon found out, so few had better come, and late.
    is_wary = PROGRAMS[name].protects or PROGRAMS[name].trusts
    percent = draw(st.sampled_from([10, 3, 30] if is_wary else [60, 90, 30, 10]))
    odds = dict.fromkeys(common, percent if not focus or draw(st.booleans()) else 0)
    # In a guest each call is dear, so few may go to waste; and so is spinning on a ring.
    if in_guest and not is_wary:
        odds = dict.fromkeys(common, 90)

    def within(count: int) -> int:
        return count * (100 - int(draw(st.integers(10, 100)))) // 100

    odds |= dict.fromkeys([*focus, *rare], 70)
    # A lawful order from a debugger may do anything to the box.
    odds.pop("debug", None)
    return Plan(
        program=name,
        seed=seed,
        odds=odds,
        spared=within(honest.total()) if is_wary and not rare else 0,
        breach=(breached, within(honest[breached])) if breached else None,
        attested=draw(st.booleans()),
        on_ring=not in_guest and draw(st.integers(0, 3)) == 3,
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
    programs: Sequence[str] = ("canary",) * 4 + tuple(PROGRAMS)

    tally: Tally = field(default_factory=Tally)
    elapsed: float = 0
    finding: str | None = None

    @property
    def missed(self) -> list[str]:
        return [name for name in _NAMES if not self.tally.lies[name]]

    @property
    def _is_over(self) -> bool:
        is_done = self.tally.lies.total() >= self.most_lies or self.elapsed >= self.seconds
        return is_done or self.finding is not None

    def run(self, on_progress: Callable[[], object] = lambda: None) -> None:
        started, seeds = time.monotonic(), random.Random(self.seed)

        def progress() -> None:
            self.elapsed = time.monotonic() - started
            on_progress()

        while not self._is_over:
            with (
                tempfile.TemporaryDirectory(prefix="minibox-replies-") as folder,
                boxes.opened(self.backend, Path(folder, "state")) as start,
            ):
                self._run_one_boot(start, Path(folder), seeds, progress)

    def _run_one_boot(
        self, start: boxes.Starter, builds: Path, seeds: random.Random, progress: Callable[[], None]
    ) -> None:
        def attempt(plan: Plan) -> Counter[str]:
            try:
                return trial(start, plan, builds, self.tally)
            except Finding as finding:
                self.finding = f"{finding}\n{plan}"
                raise _Over from None
            finally:
                progress()

        in_guest = self.backend in ("qemu", "svm")
        honest = functools.cache(lambda name: attempt(Plan(name, 0)))

        # Drawing each lie through Hypothesis would take longer than telling it. And it would repeat
        # its seeds, so it does not pick those.
        @hypothesis.seed(seeds.getrandbits(32))
        @_SETTINGS
        @hypothesis.given(st.sampled_from(self.programs), st.data())
        def lie_to(name: str, data: st.DataObject) -> None:
            if self._is_over:
                raise _Over
            plan = _plan(data.draw, name, seeds.getrandbits(32), honest(name), in_guest)
            attempt(plan)

        try:
            lie_to()
        except (_Over, hypothesis.errors.Flaky):
            # To stop within an example whose start it has seen before looks flaky to Hypothesis.
            if not self._is_over:
                raise
