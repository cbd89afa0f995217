"""The state machine. Its rules make moves, and the session compares both sides after each step.

Hypothesis picks each move, how often it is repeated, and a seed for its details. Those depend on
the model's state, and so on secrets and times that a target chose, which Hypothesis would take for
flakiness if it drew them itself.
"""

import functools
from collections.abc import Callable, Collection

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from conformance.scenario import Scenario
from conformance.session import Raced, Session
from conformance.target import Target
from conformance.wire import Capability

from . import (
    aiming,
    anchor_moves,
    console_moves,
    instructions,
    large_moves,
    miee_moves,
    os_moves,
    race_moves,
)
from .world import Dice, Move, Spent, World

Around = Callable[[Session, Callable[[], object]], None]
Wanted = Callable[[], Collection[aiming.Outcome]]

_STEPS_PER_TRIP = 32
_LACKS = (*["nothing"] * 5, "root", "token", "console")
_SEEDS = st.integers(0, (1 << 32) - 1)
_TIMES = st.integers(1, 6)
_MEDDLING = (
    os_moves.touch,
    os_moves.remap,
    os_moves.meddle_with_shared,
    os_moves.wait,
    os_moves.unknown_call,
    anchor_moves.break_storage,
    console_moves.type_something,
)
_RUNNING = (miee_moves.access, miee_moves.execute, miee_moves.loop)
_BESIDE = (*[os_moves.any_call] * 4, os_moves.touch, miee_moves.access)


def _beside_a_running_miee(world: World, dice: Dice) -> None:
    if not world.session.can(Capability.SECOND_CPU):
        return
    if not world.looping():
        miee_moves.loop(world, dice)
    if not world.looping():
        return
    world.beside = dice.choice(world.looping())
    try:
        dice.choice(_BESIDE)(world, dice)
    finally:
        world.beside = None


_ANY: tuple[Move, ...] = (
    *[os_moves.any_call, miee_moves.any_work, race_moves.race] * 4,
    *_MEDDLING,
    *_RUNNING,
    os_moves.build,
    os_moves.call_in_turn,
    instructions.unleash,
    _beside_a_running_miee,
)


class Hypercalls(RuleBasedStateMachine):
    """`around` is given each move to make, with the session that the move adds to.

    `wanted` returns the outcomes of hypercalls at which some moves are to aim.
    """

    def __init__(self, target: Target, name: str, around: Around, wanted: Wanted) -> None:
        super().__init__()
        self._target, self._name, self._around, self._wanted = target, name, around, wanted

    @initialize(seed=_SEEDS)
    def boot(self, seed: int) -> None:
        self._begin(Dice(f"{self._name} {seed}"))

    def teardown(self) -> None:
        if hasattr(self, "_world"):
            self._around(self._world.session, self._world.session.settle)

    def _begin(self, dice: Dice) -> None:
        self.teardown()
        can, lack = self._target.capabilities, dice.choice(_LACKS)
        start = Scenario(
            self._name,
            root=bool(can & Capability.ROOT) and not (lack == "root" and can & Capability.NO_ROOT),
            claimed=not (lack == "token" and can & Capability.REBOOT),
            console=bool(can & Capability.CONSOLE) and lack != "console",
            seed=dice.getrandbits(32),
        )
        self._world = World(Session(self._target, start, _STEPS_PER_TRIP))
        self._around(self._world.session, self._world.map_arena)

    def _make(self, move: Move, seed: int, times: int) -> None:
        # Hypothesis favours a few seeds, which must not always give the same details.
        session = self._world.session
        dice = Dice(f"{session.scenario.seed} {seed} {len(session.steps)}")
        # Its simplest run, to which it keeps coming back, would be one rule over and over.
        move, times = (move, times) if seed else (dice.choice(_ANY), dice.randint(1, 4))
        for _ in range(times):
            try:
                self._around(self._world.session, lambda: self._world.attempt(move, dice))
            except (Raced, Spent):
                self._begin(dice)

    @rule(seed=_SEEDS, times=_TIMES)
    def advance_some_miee(self, seed: int, times: int) -> None:
        self._make(os_moves.call_in_turn, seed, times)

    @rule(seed=_SEEDS)
    def build(self, seed: int) -> None:
        self._make(os_moves.build, seed, 1)

    @rule(name=st.sampled_from(os_moves.CALLS), seed=_SEEDS, times=_TIMES)
    def call_from_outside(self, name: str, seed: int, times: int) -> None:
        self._make(functools.partial(os_moves.call, name=name), seed, times)

    @rule(name=st.sampled_from(miee_moves.CALLS), seed=_SEEDS, times=_TIMES)
    def call_from_inside(self, name: str, seed: int, times: int) -> None:
        self._make(functools.partial(miee_moves.call, name=name), seed, times)

    @rule(seed=_SEEDS, times=_TIMES)
    def work_outside(self, seed: int, times: int) -> None:
        self._make(os_moves.any_call, seed, 3 * times)

    @rule(seed=_SEEDS, times=_TIMES)
    def work_inside(self, seed: int, times: int) -> None:
        self._make(miee_moves.any_work, seed, 3 * times)

    @rule(move=st.sampled_from(_MEDDLING), seed=_SEEDS, times=_TIMES)
    def meddle(self, move: Move, seed: int, times: int) -> None:
        self._make(move, seed, times)

    @rule(seed=_SEEDS, times=_TIMES)
    def share(self, seed: int, times: int) -> None:
        self._make(miee_moves.use_shared, seed, times)

    @rule(move=st.sampled_from(_RUNNING), seed=_SEEDS, times=st.integers(1, 2))
    def run(self, move: Move, seed: int, times: int) -> None:
        self._make(move, seed, times)

    @rule(seed=_SEEDS, times=_TIMES)
    def overlap(self, seed: int, times: int) -> None:
        self._make(_beside_a_running_miee, seed, times)

    @rule(seed=_SEEDS, times=_TIMES)
    def race(self, seed: int, times: int) -> None:
        self._make(race_moves.race, seed, times)

    @rule(seed=_SEEDS)
    def unleash(self, seed: int) -> None:
        self._make(instructions.unleash, seed, 1)

    @rule(seed=_SEEDS)
    def go_to_the_limits(self, seed: int) -> None:
        self._make(large_moves.now_and_then, seed, 1)

    @rule(seed=_SEEDS, times=_TIMES)
    def aim(self, seed: int, times: int) -> None:
        self._make(lambda world, dice: aiming.aim(world, dice, self._wanted()), seed, times)
