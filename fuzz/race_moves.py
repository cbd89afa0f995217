"""Two hypercalls at once, chosen so that they contend: for an MIEE, a page, a slot or a lease."""

import dataclasses
from collections.abc import Callable

from conformance import steps
from conformance.puppet.layout import Place
from conformance.scenarios import anchoring
from conformance.scenarios.script import RW, Miee, address_of
from conformance.steps import TOKEN
from conformance.wire import Capability
from minibox.model import Phase

from . import anchor_moves, arguments, miee_moves, os_moves
from .world import Dice, World

Side = steps.Call | steps.Gate
Pair = tuple[Side, Side]

_RIVALS = {
    Phase.BUILDING: ("add", "add", "finalize", "finalize", "start", "donate", "reclaim", "destroy"),
    Phase.READY: ("start", "start", "start", "destroy", "reap", "finalize"),
    Phase.PREEMPTED: ("resume", "resume", "resume", "destroy", "reap", "reclaim", "reply"),
    Phase.CALLING: ("reply", "reply", "donate", "reclaim", "reclaim", "survey"),
    Phase.ENDED: ("destroy", "reap", "survey", "create"),
}


def _call(miee: Miee, name: str, *values: steps.Value) -> steps.Call:
    return steps.Call(name, (miee.handle, *values), miee.process)


def _held(world: World, move: Callable[[], None]) -> Side:
    """Make the preparations of a move, and return its hypercall."""
    held: list[Side] = []
    world.held = held
    try:
        move()
    finally:
        world.held = None
    return held[-1]


def _spinner(world: World, dice: Dice) -> Miee:
    """Where time is real, each `resume` of it takes a slice, so the slice is short."""
    world.make_room()
    miee = world.puppet(dice.choice((0, 2)), priority=1)
    miee.jump(Place.SPIN)
    return miee


def _any_two(world: World, dice: Dice) -> Pair:
    first, second = (_held(world, lambda: os_moves.any_call(world, dice)) for _ in range(2))
    return first, second


def _for_one_miee(world: World, dice: Dice) -> Pair:
    phase = dice.choice(list(_RIVALS))
    suited = world.living(lambda state: state.phase is phase)
    if not suited and phase is Phase.PREEMPTED:
        suited = [_spinner(world, dice)]
    miee = dice.choice(suited or [os_moves.load(world, dice)])
    if not suited and phase is Phase.READY:
        miee.finalize()
    state = world.state_of(miee)
    names = _RIVALS[state.phase if state else Phase.ENDED]

    def rival() -> None:
        os_moves.call_about(world, dice, miee, dice.choice(names))

    return _held(world, rival), _held(world, rival)


def _for_one_page(world: World, dice: Dice) -> Pair:
    """Each side gives it away, takes it back, lends it, or has the monitor write it."""
    living = world.living(lambda state: state.phase is not Phase.ENDED) or [_spinner(world, dice)]
    one, other = dice.choice(living), dice.choice(living)
    state, address = world.state_of(one), world.region(2, one.process, filled=True).address
    pages = dice.randint(1, 2)
    first = _call(one, "donate", address, 2)
    if state and state.spare and dice.one_in(3):
        address, pages = address_of(next(iter(state.spare))), 1
        first = _call(one, "reclaim", address, 1) if dice.one_in(2) else _call(one, "destroy")
    elif state and state.phase is Phase.PREEMPTED:
        first = _call(one, "resume", address, 2)
    rivals = (
        *[_call(other, "donate", address, pages)] * 2,
        _call(other, "add", address, arguments.empty_address(dice), pages, RW),
        steps.Call("quote_key", (address,), other.process),
    )
    return first, dice.choice(rivals)


def _for_a_slot(world: World, dice: Dice) -> Pair:
    if world.machine.token is None:
        return steps.Call("claim_token"), steps.Call("claim_token", process=1)
    name = f"raced{len(world.session.steps)}"
    create = steps.Call("create", (TOKEN, 1, dice.randint(5, 6)), save=name)
    rivals = (
        steps.Call("create", (TOKEN, 1, 7), save=f"{name}b"),
        steps.Call("reap", (TOKEN, dice.randint(1, 7))),
    )
    return create, dice.choice(rivals)


def _for_spare_pages(world: World, dice: Dice) -> Pair:
    """The MIEE maps the pages that its RE gives or takes."""
    miee, state = miee_moves.puppet(world, dice)
    pages = min(max(1, len(state.spare)), 4)
    mapping = steps.Gate(miee.name, "map", (arguments.empty_address(dice), pages, RW))
    if not state.spare:
        return mapping, _call(miee, "donate", *world.region(4, miee.process).span)
    return mapping, _call(miee, "reclaim", address_of(next(iter(state.spare))), 1)


def _for_a_lease(world: World, dice: Dice) -> Pair:
    if len(world.obedient()) < 2:
        return _for_spare_pages(world, dice)
    anchor_moves.serve_table(world, dice)
    pair, folder = dice.sample(world.obedient(), 2), dice.randrange(64)
    for miee in pair:
        anchoring.name(miee, folder)
    values = (anchoring.NAME, 0, anchoring.FOUND)
    first, second = (steps.Gate(miee.name, "anchor_lease", values) for miee in pair)
    return first, second


_CONTESTS = (
    *[_for_one_miee] * 3,
    *[_for_one_page] * 2,
    _for_a_slot,
    _for_spare_pages,
    _for_a_lease,
    _any_two,
)


def race(world: World, dice: Dice) -> None:
    if not world.session.can(Capability.SECOND_CPU):
        return
    contest = _for_a_slot if world.machine.token is None else dice.choice(_CONTESTS)
    sides = dice.sample(contest(world, dice), 2)
    world.do(steps.Race(*(dataclasses.replace(side, cpu=cpu) for cpu, side in enumerate(sides))))
    for side in sides:
        if isinstance(side, steps.Call) and side.save in world.session.symbols.values:
            new = Miee(world, side.save, side.process, 0)
            if state := world.state_of(new):
                new.tag = state.tag
                world.cast.append(new)
