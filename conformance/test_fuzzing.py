"""Races and arbitrary instructions on every target, in the boot that its scenarios have."""

import signal

import pytest

from conformance.scenario import Scenario
from conformance.session import Mismatch, Session
from conformance.targets import entry_of
from conformance.test_scenarios import NAMES, marks_of
from conformance.wire import Capability
from fuzz import instructions, os_moves, race_moves
from fuzz.instructions import FORBIDDEN, Sample, registers_for
from fuzz.world import Dice, World

RACES, PAGES_OF_CODE = 24, 4
EACH_TARGET = [pytest.param(name, marks=marks_of(name)) for name in NAMES]
EACH_CPU = [each for each in EACH_TARGET if not each.values[0].startswith("host")]


@pytest.fixture
def play(shelf, name):
    """Makes moves in a new world that has a puppet, and returns what its session counted."""
    target = shelf.target(name)

    def play(needed, *moves):
        if not target.capabilities & needed:
            pytest.skip(f"{name} cannot {needed.doc}")
        world = World(Session(target, Scenario("moves"), target.steps_per_trip))
        try:
            world.map_arena()
            for number, move in enumerate((os_moves.build, *moves, os_moves.call_in_turn)):
                world.attempt(move, Dice(number))
            world.session.settle()
        except Mismatch as mismatch:
            failure = mismatch.with_replay()
        else:
            return world.session.counts
        shelf.close(name)
        pytest.fail(failure, pytrace=False)

    return play


def share(name, count):
    return max(1, count // max(1, entry_of(name).stride))


@pytest.mark.parametrize("name", EACH_TARGET)
def test_calls_that_race_act_as_in_some_order(play, name):
    counts = play(Capability.SECOND_CPU, *[race_moves.race] * (8 + share(name, RACES)))
    assert counts.total() > 0


@pytest.mark.parametrize("name", EACH_CPU)
def test_arbitrary_instructions_harm_nobody_else(play, name):
    counts = play(Capability.EXECUTION, *[instructions.unleash] * share(name, PAGES_OF_CODE))
    assert counts["samples"] > 0


@pytest.mark.parametrize("name", EACH_CPU)
def test_every_forbidden_instruction_faults(play, name):
    def try_each(world, dice):
        instructions.run(world, dice, [Sample(code, registers_for(dice)) for code in FORBIDDEN])

    assert play(Capability.EXECUTION, try_each)["samples"] == len(FORBIDDEN)


def test_an_instruction_that_aborts_unicorn_raises_sigill(backend, command, compiled):
    """The broker is confined here, as it is not in the emulator's own tests."""
    program = compiled('int main(void) { asm("nop; .byte 0xf0; bt %eax, %eax"); }')
    assert command("run", "--backend", backend, program).returncode == 128 + signal.SIGILL
