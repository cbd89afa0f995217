"""Goes for an outcome that chance has missed, with a flaw from the conformance suite's table.

The flaw is staged among the MIEEs, leases and mappings that the run has so far. So it may give
another status than it does in its scenario, and a later run then tries again.
"""

import functools
from collections.abc import Collection, Iterator

from conformance.scenario import Scenario
from conformance.scenarios.flaws import forms
from conformance.scenarios.script import Script
from conformance.scenarios.stage import Stage
from conformance.wire import POOL_FIRST, Capability
from minibox._abi.hypercalls import BY_NAME, HYPERCALLS, Status
from minibox._abi.monitor import SLOTS

from .world import ARENA_PAGES, Dice, Spent, World

Outcome = tuple[str, Status]

OUTCOMES = frozenset(
    (call.name, status) for call in HYPERCALLS for status in (Status.OK, *call.failures)
)
"""Every hypercall with every status that it can give."""

_FIRST_NAME = 1 << 16


class _Annex(Script):
    """Its pages and names are none of a `World`'s."""

    def __init__(self, *, root: bool, console: bool) -> None:
        super().__init__(root=root, console=console)
        self._next_page, self._names = POOL_FIRST + ARENA_PAGES, _FIRST_NAME


def _uses_console(name: str) -> bool:
    return Status.NO_CONSOLE in BY_NAME[name].failures


@functools.cache
def _staged(name: str, status: Status, form: int) -> Scenario:
    settings = forms(name, status)[form] if status else {}
    console = _uses_console(name) and settings.get("console", True)
    script = _Annex(root=settings.get("root", True), console=console)
    Stage(script, BY_NAME[name]).attempt(settings, status.name)
    return script.finish(name, "", claimed=(name, status) != ("claim_token", Status.OK))


def _stagings(outcome: Outcome, capabilities: int) -> Iterator[Scenario]:
    count = len(forms(*outcome)) if outcome[1] else 1
    staged = (_staged(*outcome, form) for form in range(count))
    return (each for each in staged if not each.lacking(capabilities))


@functools.cache
def within_reach(capabilities: int) -> frozenset[Outcome]:
    """Return the outcomes that a target with these capabilities can be brought to give."""
    return frozenset(
        outcome
        for outcome in OUTCOMES
        if not BY_NAME[outcome[0]].failures or any(_stagings(outcome, capabilities))
    )


def _suits(staged: Scenario, world: World) -> bool:
    needs, start = staged.needs(), world.session.scenario
    wrong_root = Capability.NO_ROOT if start.root else Capability.ROOT
    wrong_console = _uses_console(staged.name) and start.console != staged.console
    return staged.claimed and wrong_root not in needs and not wrong_console


def aim(world: World, dice: Dice, wanted: Collection[Outcome]) -> None:
    """The run also ends if nothing that is wanted suits it: the next may lack a root or console."""
    refusable = sorted(outcome for outcome in wanted if BY_NAME[outcome[0]].failures)
    capabilities = world.session.target.capabilities
    for outcome in dice.sample(refusable, len(refusable)):
        if suited := [each for each in _stagings(outcome, capabilities) if _suits(each, world)]:
            world.make_room()
            for miee in world.living()[SLOTS // 2 :]:
                miee.call("destroy")
            for step in dice.choice(suited).steps:
                world.do(step)
            break
    if refusable:
        raise Spent
