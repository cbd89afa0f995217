"""Arguments for the anchors' hypercalls, and what happens to their storage."""

from conformance import steps
from conformance.scenarios import anchoring
from conformance.scenarios.anchoring import ANCHOR, EXPECTED, GUARD, KEY, NAME, SECRET, ZEROS
from conformance.scenarios.script import Miee
from conformance.steps import TOKEN, Symbol, Value
from conformance.wire import Capability
from minibox import model
from minibox._abi.anchors import Anchor
from minibox.model._stores import OsTable

from .world import Dice, World

_FOLDERS, _HASHES = 2, 3


def table_arguments(world: World, dice: Dice, process: int) -> dict[str, Value]:
    """The table holds only the latest change, which is enough while it has one place."""
    page = world.region(1, process).address
    serial = Symbol("serial", xor=int(dice.one_in(4)))
    return {"source": page, "pages": 1, "page": page, "serial": serial}


def serve_table(world: World, dice: Dice) -> None:
    """Do what an honest OS would, most of the time."""
    table = world.machine.anchors
    if not isinstance(table, OsTable) or dice.one_in(6):
        return
    page = world.region()
    if table.entries is None:
        world.call("anchors_load", TOKEN, *page.span, anchoring.SERIAL)
    if not table.saved:
        world.call("anchors_save", TOKEN, page.address, anchoring.SERIAL)


def _hash(dice: Dice) -> bytes:
    return anchoring.digest(dice.randrange(_HASHES))


def lease_arguments(world: World, dice: Dice, miee: Miee) -> dict[str, Value]:
    serve_table(world, dice)
    owner = dice.choice(world.cast) if dice.one_in(2) else None
    anchoring.name(miee, dice.randrange(_FOLDERS), owner)
    miee.store(SECRET, dice.choice((KEY, KEY, GUARD)))
    return {"name": NAME, "secret": dice.choice((SECRET, SECRET, 0))}


def swap_arguments(world: World, dice: Dice, miee: Miee, state: model.Miee) -> dict[str, Value]:
    serve_table(world, dice)
    if not state.leases and not dice.one_in(4):
        anchoring.name(miee, dice.randrange(_FOLDERS))
        anchoring.lease(miee)
    new = Anchor(_hash(dice), _hash(dice), dice.choice((GUARD, ZEROS)))
    miee.store(EXPECTED, dice.choice((ZEROS, _hash(dice))) + new.pack())
    return {"name": NAME, "expected": EXPECTED, "anchor": ANCHOR}


def break_storage(world: World, dice: Dice) -> None:
    """Or mend it."""
    kind = steps.Index if world.session.can(Capability.INDEX) else steps.Disk
    world.do(kind(failing=dice.one_in(3), damaged=dice.one_in(3)))
