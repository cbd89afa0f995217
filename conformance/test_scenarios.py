"""Plays the scenarios, and fuzzes a little, on every target."""

import os
from pathlib import Path

import pytest

from conformance.scenario import BadScenario, load
from conformance.scenarios import every_scenario
from conformance.session import Mismatch, platform_of, play
from conformance.targets import TARGETS, entry_of
from fuzz.campaign import Campaign

FUZZ_STEPS = 600

# `make conform` sets these.
CHOSEN = os.environ.get("MINIBOX_TARGET")
FILE = os.environ.get("MINIBOX_SCENARIO")
ONLY = os.environ.get("MINIBOX_ONLY", "")
SUITE = [scenario for name, scenario in every_scenario().items() if ONLY in name]
SCENARIOS = [load(Path(FILE))] if FILE else SUITE
NAMES = [CHOSEN] if CHOSEN else [name for name, entry in TARGETS.items() if entry.stride]


def marks_of(name):
    """A group goes to one worker, so that one boot serves it."""
    marks = [] if name == "host" else [pytest.mark.slow]
    return [*marks, pytest.mark.xdist_group(name)] if entry_of(name).workers == 1 else marks


def sample_for(name):
    entry = entry_of(name)
    return [
        scenario
        for number, scenario in enumerate(SCENARIOS)
        if (entry.stride and number % entry.stride == 0) or scenario.name.startswith(entry.besides)
    ]


CASES = [
    pytest.param(name, scenario, id=f"{name}-{scenario.name}", marks=marks_of(name))
    for name in (NAMES if CHOSEN else TARGETS)
    for scenario in (SCENARIOS if CHOSEN else sample_for(name))
]


def player_of(shelf, name, scenario):
    """The first of a target and its deputies that can play a scenario, or else the nearest."""
    tried = []
    for each in (name, *(entry_of(name).deputies if CHOSEN else ())):
        tried.append((each, shelf.target(each, may_skip=not CHOSEN)))
        if not scenario.lacking(tried[-1][1].capabilities):
            break
    return min(tried, key=lambda one: (sum(scenario.needs()) & ~one[1].capabilities).bit_count())


@pytest.mark.parametrize(("name", "scenario"), CASES)
def test_scenario(shelf, name, scenario, request):
    notes = request.node.user_properties
    notes += [("target", name), ("scenario", scenario.name), ("about", scenario.about)]
    notes += [("guarantee", guarantee) for guarantee in scenario.shows]
    player, target = player_of(shelf, name, scenario)
    notes += [("player", player), ("machine", target.description)]
    notes += [("features", platform_of(target).features)]
    if lacking := scenario.lacking(target.capabilities):
        pytest.skip(f"{player} cannot {lacking}")
    try:
        notes.append(("steps", len(play(target, scenario).steps)))
    except BadScenario as error:
        failure = str(error)
    except Mismatch as mismatch:
        failure = mismatch.with_replay()
    else:
        return
    # Its state is unknown now, and it may have died.
    shelf.close(player)
    pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks_of(name)) for name in NAMES])
def test_fuzzing(shelf, name):
    """It is here so that the scenarios' boot serves it too."""
    campaign = Campaign(seed=5, most_steps=FUZZ_STEPS / max(1, entry_of(name).stride))
    campaign.run(shelf.target(name))
    if campaign.mismatch:
        shelf.close(name)
        pytest.fail(campaign.mismatch.with_replay(), pytrace=False)
