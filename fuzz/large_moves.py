"""Batches and buffers up to their limits. They need the whole pool, so each ends its run."""

from conformance import steps
from conformance.scenarios.script import EDGE, FAR, FREE, RW, SCRATCH, Miee, R, Region, address_of
from conformance.wire import POOL_END, POOL_FIRST
from minibox._abi.monitor import BATCH_PAGES, BUFFER_PAGES, PAGE_SIZE
from minibox.model import CallRecord, Descriptor, Kind, Parameter

from . import os_moves
from .world import ARENA_PAGES, Dice, Spent, World

_FIRST = POOL_FIRST + ARENA_PAGES
_POOL = Region(address_of(_FIRST), _FIRST, POOL_END - _FIRST)
_BUFFER = _POOL.part(0, BUFFER_PAGES + 1)
_GIFTS = [_POOL.part(_BUFFER.pages + n * (BATCH_PAGES + 9), BATCH_PAGES + 9) for n in range(2)]
_PLACES = (FREE, EDGE + PAGE_SIZE, FAR - 100 * PAGE_SIZE, FAR + BATCH_PAGES * PAGE_SIZE)
_ODDS = 32


def _count(dice: Dice, limit: int = BATCH_PAGES) -> int:
    return dice.choice((limit, limit, limit, limit - 1, limit + 1, dice.randint(1, limit)))


def _mark(world: World, dice: Dice, region: Region) -> None:
    """Put data where a loop that stops early or late would show it."""
    for page in (0, dice.randrange(BATCH_PAGES), BATCH_PAGES - 1, BATCH_PAGES):
        world.do(steps.Fill(region.page + page))


def _spoil_one_page(world: World, dice: Dice, miee: Miee, region: Region) -> None:
    """Each condition is tested on the whole range, so its last page is the likeliest."""
    index = dice.choice((BATCH_PAGES - 1, dice.randrange(1, BATCH_PAGES)))
    place = region.part(index)
    world.do(steps.Map(miee.process, place.address, dice.choice((region.page, miee.image.page))))
    miee.call("donate", region.address, BATCH_PAGES)
    world.do(steps.Map(miee.process, place.address, place.page))


def _call_out(world: World, dice: Dice, miee: Miee, address: int) -> None:
    miee.call("reply", _BUFFER.address, _count(dice, BUFFER_PAGES))
    size = BUFFER_PAGES * PAGE_SIZE - CallRecord.SIZE + dice.choice((0, 0, -1, 1))
    parameter = Parameter(dice.choice((Kind.OUT, Kind.IN, Kind.OUT_IN)), size, address)
    miee.store(SCRATCH, Descriptor(1, (parameter,)).pack())
    miee.gate("call_out", SCRATCH)
    world.do(steps.Write(_BUFFER.page + BUFFER_PAGES - 1, dice.randbytes(64), PAGE_SIZE - 64))
    miee.call("reply", _BUFFER.address, BUFFER_PAGES)


def _work(world: World, dice: Dice, miee: Miee, address: int) -> int:
    """Return where the large range is afterwards."""
    other, pages = dice.choice(_PLACES), _count(dice)
    match dice.randrange(7):
        case 0:
            miee.gate("map", other, pages, RW)
        case 1:
            miee.gate("unmap", address, pages)
        case 2:
            miee.gate("protect", address, pages, dice.choice((0, R, RW)))
        case 3:
            miee.gate("move", address, other, pages)
        case 4:
            miee.call("reclaim", dice.choice(_GIFTS).part(dice.choice((0, 9))).address, pages)
        case 5:
            miee.store(address + pages * PAGE_SIZE - 8, dice.randbytes(8))
        case _:
            _call_out(world, dice, miee, address)
    state = world.state_of(miee)
    return other if state and other in state.pages else address


def fill_the_pool(world: World, dice: Dice) -> None:
    miee = os_moves.load(world, dice)
    world.do(steps.Map(miee.process, _POOL.address, _POOL.page, _POOL.pages))
    for gift in _GIFTS:
        _mark(world, dice, gift)
    if dice.one_in(2):
        _spoil_one_page(world, dice, miee, _GIFTS[0])
    miee.call("donate", _GIFTS[0].part(BATCH_PAGES + 1).address, 8)
    miee.call("donate", _GIFTS[0].address, _count(dice))
    address = dice.choice(_PLACES)
    miee.call("add", _GIFTS[1].address, address, _count(dice), RW)
    miee.finalize().start()
    for _ in range(8):
        address = _work(world, dice, miee, address)
    for _ in range(3):
        miee.call("destroy")
    raise Spent


def now_and_then(world: World, dice: Dice) -> None:
    if dice.one_in(_ODDS):
        fill_the_pool(world, dice)
