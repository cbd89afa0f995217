"""Arguments for the console's hypercalls, and what its user does."""

from conformance import steps
from conformance.scenarios.console import BANNER_SIZE
from conformance.scenarios.script import Miee
from conformance.steps import Value
from conformance.wire import CONSOLE_ROOM
from minibox._abi.console import CONSOLE_CODE_SIZE

from .world import Dice, World


def type_something(world: World, dice: Dice) -> None:
    """A code, most often the holder's, or any bytes. The line may also become slow."""
    if not world.cast:
        return
    room = dice.choice((0, 1, 16, BANNER_SIZE - 1)) if dice.one_in(4) else CONSOLE_ROOM
    holders = world.living(lambda state: state.greeting is not None)
    if dice.one_in(2):
        whose = dice.choice(holders if holders and not dice.one_in(4) else world.cast)
        world.do(steps.Type(steps.Code(whose.name, int(dice.one_in(8))), room))
    if dice.one_in(2):
        world.do(steps.Type(dice.randbytes(dice.randrange(4)), room))


def arguments(world: World, dice: Dice, miee: Miee) -> dict[str, Value]:
    """A call discards only one key, so the holder first makes enough of them to meet a code."""
    type_something(world, dice)
    state = world.state_of(miee)
    if state and state.greeting and not state.greeting.accepted:
        for _ in world.machine.console.keys[: 2 * CONSOLE_CODE_SIZE]:
            miee.gate("console_get")
    return {"byte": dice.randrange(256)}
