"""Arguments for hypercalls: first ones that suit the model's state, then flaws."""

from conformance.oracle import NEVER
from conformance.puppet.layout import PUPPET_CODE, PUPPET_DESK
from conformance.scenarios.flaws import TOP
from conformance.scenarios.script import EDGE, FAR, FRAME_PAGE, FREE, SCRATCH, address_of
from conformance.steps import Symbol, Value
from conformance.wire import POOL_FIRST, WINDOW_START
from minibox import model
from minibox._abi import monitor, utpm
from minibox._abi.hypercalls import Hypercall
from minibox._abi.monitor import MIEE_END, MIEE_START, PAGE_SIZE, RE_END
from minibox.model import Kind, Parameter, Permission

from .world import ARENA_PAGES, Dice

ALIASES, ALIAS_PAGES = WINDOW_START + (1 << 30), 6
"""Where the OS maps any page with any rights."""
LARGE_PAGE = WINDOW_START + (1 << 31)
"""Where it maps the arena as one large page."""

_AREAS = (FREE, EDGE - PAGE_SIZE, FAR - PAGE_SIZE, MIEE_START, MIEE_END - 4 * PAGE_SIZE)
_RE_ADDRESSES = ("source", "buffer", "config", "page")
_RE_ENDS = (WINDOW_START + 8, 0, RE_END - PAGE_SIZE, RE_END, TOP - PAGE_SIZE, 1 << 56)
_LIMITS = {
    "pages": (monitor.BATCH_PAGES, monitor.BUFFER_PAGES, 1 << 52),
    "priority": (monitor.PRIORITY_MAX,),
    "slot": (monitor.SLOTS,),
    "entry": (monitor.ENTRIES,),
    "permissions": (2, 5, 7),
    "index": (utpm.PCRS,),
    "size": (monitor.RANDOM_SIZE, utpm.SEAL_SIZE, utpm.SealHeader.SIZE + utpm.SEAL_TAG_SIZE),
    "depth": (monitor.PROOF_DEPTH, 64),
    "byte": (0x1F, 0x7E, 0xFF),
    "leaf": (3,),
    "fs": (monitor.ADDRESS_MASK,),
    "gs": (monitor.ADDRESS_MASK,),
    "tag": (2,),
}


def any_page(dice: Dice) -> int:
    return POOL_FIRST + dice.randrange(ARENA_PAGES)


def empty_address(dice: Dice) -> int:
    """Return one that the puppet's image leaves empty: near a table's edge, or the space's."""
    return dice.choice(_AREAS) + dice.randrange(4) * PAGE_SIZE


def mapped_range(dice: Dice, miee: model.Miee) -> tuple[int, int]:
    """Return some of an MIEE's pages. Those that the puppet needs are seldom among them."""
    lowest = PUPPET_CODE if dice.one_in(16) else SCRATCH + PAGE_SIZE
    spared = range(PUPPET_CODE, lowest)
    address = dice.choice([at for at in sorted(miee.pages) if at not in spared] or [FREE])
    pages = 1
    while pages < 3 and address + pages * PAGE_SIZE in miee.pages and dice.one_in(2):
        pages += 1
    return address, pages


def pointer(dice: Dice, miee: model.Miee) -> int:
    """Return an address in a writable page, often so near its end that what is there crosses it."""
    writable = [
        address
        for address, page in sorted(miee.pages.items())
        if page.permissions & Permission.WRITE and address not in (PUPPET_DESK, FRAME_PAGE)
    ]
    offset = dice.choice((0, 0x100, 0x800, 0x803, PAGE_SIZE - 32, PAGE_SIZE - 31, PAGE_SIZE - 1))
    return dice.choice(writable or [SCRATCH]) + offset


def wild_address(dice: Dice, miee: model.Miee | None) -> int:
    """Return an address in any page of an MIEE, beside one, or at an end of its space."""
    bases = [MIEE_START, MIEE_END, 1 << 47, TOP, FREE | 1 << 48, FREE | 1 << 63]
    own = [*sorted(miee.pages), *miee.sharing.addresses] if miee else []
    base = dice.choice(own if own and not dice.one_in(3) else bases)
    return (base + dice.choice((0, -PAGE_SIZE, PAGE_SIZE, -8, 8, -1, PAGE_SIZE - 1))) % TOP


def wild_re_address(dice: Dice) -> int:
    """None is between the window and the ends: a real process has pages of its own there."""
    inside = (
        address_of(any_page(dice)),
        ALIASES,
        ALIASES + dice.randrange(ALIAS_PAGES) * PAGE_SIZE,
        LARGE_PAGE + dice.randrange(ARENA_PAGES) * PAGE_SIZE,
    )
    return dice.choice(_RE_ENDS if dice.one_in(3) else inside)


def parameter(dice: Dice, miee: model.Miee) -> Parameter:
    kind = dice.choice(list(Kind))
    if dice.one_in(12):
        size = dice.choice((0, 1, 2 * PAGE_SIZE, (1 << 32) - 1))
        return Parameter(dice.choice((kind, max(Kind) + 1)), size, wild_address(dice, miee))
    if kind in (Kind.NONE, Kind.INTEGER):
        return Parameter(kind, 0, dice.randrange(256) if kind is Kind.INTEGER else 0)
    return Parameter(kind, dice.choice((8, 0, 1, 31, 33, 1000, PAGE_SIZE)), pointer(dice, miee))


def _flawed(dice: Dice, name: str, good: Value, miee: model.Miee | None) -> Value:
    if name == "serial":
        return dice.choice((0, 1, 1 << 32, TOP - 1))
    if isinstance(good, Symbol):
        return dice.choice((Symbol(good.name, xor=1 << dice.randrange(128)), 0))
    if name in _RE_ADDRESSES:
        return wild_re_address(dice)
    if name in _LIMITS:
        near = [limit + step for limit in _LIMITS[name] for step in (1, 0, -1)]
        return dice.choice([*near, 0, good + 1, good - 1, good | 1 << 32, -1]) % TOP
    if name == "nanoseconds":
        return dice.choice((0, 1, NEVER, TOP - 1))
    return wild_address(dice, miee)


def perhaps_flawed(
    dice: Dice, call: Hypercall, good: dict[str, Value], miee: model.Miee | None
) -> list[Value]:
    """Return the arguments in order, with up to two of them spoiled."""
    names = [argument.name for argument in call.arguments]
    values = dict(good)
    for _ in range(dice.choice((0, 0, 0, 1, 1, 2)) if names else 0):
        name = dice.choice(names)
        values[name] = _flawed(dice, name, good[name], miee)
    return [values[name] for name in names]
