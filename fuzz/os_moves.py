"""What the OS, its devices and the REs do."""

import dataclasses

from conformance import steps
from conformance.model_agent import ENTRY_LARGE, ENTRY_USER_WRITABLE
from conformance.puppet.layout import Place
from conformance.scenarios.script import CONFIG, FRAME, RW, RX, Miee, R, address_of
from conformance.steps import TOKEN, Value
from conformance.wire import (
    ABSENT_PAGE,
    BY_DEVICE,
    CPUS,
    DEVICE_PAGE,
    MONITOR_PAGE,
    POOL_FIRST,
    PROCESSES,
    WireRights,
)
from minibox import model
from minibox._abi.hypercalls import BY_NAME, HYPERCALLS, Side
from minibox._abi.monitor import ENTRIES, PAGE_SIZE, PRIORITY_MAX, SLICE_UNIT_NS, SLOTS
from minibox.model import CallRecord, Config, Phase

from . import anchor_moves, arguments
from .arguments import ALIAS_PAGES, ALIASES, LARGE_PAGE
from .world import Dice, World

CALLS = [call.name for call in HYPERCALLS if call.side is Side.RE]
_NEXT = {
    Phase.BUILDING: ("finalize", "add", "add", "donate"),
    Phase.READY: ("start",),
    Phase.PREEMPTED: ("resume", "resume", "reclaim", "destroy"),
    Phase.CALLING: ("reply", "donate", "reclaim", "share"),
    Phase.ENDED: ("destroy", "reap"),
}


def load(world: World, dice: Dice) -> Miee:
    """Put the puppet in a new MIEE. Tags repeat."""
    world.make_room()
    return world.loaded(
        spares=dice.choice((0, 1, 4, 8)),
        process=dice.randrange(PROCESSES),
        priority=dice.choice((1, 3, PRIORITY_MAX, PRIORITY_MAX)),
        tag=dice.randint(1, 4),
    )


def build(world: World, dice: Dice) -> None:
    """Go some of the way to starting a puppet."""
    miee = dice.choice(
        world.living(lambda state: state.phase is Phase.BUILDING) or [load(world, dice)]
    )
    if dice.one_in(4):
        miee = load(world, dice)
    names = ["add"] * dice.randrange(4) + ["finalize", "start"]
    for name in names[: len(names) - dice.choice((0, 0, 1, 2))]:
        call_about(world, dice, miee, name)


def call_in_turn(world: World, dice: Dice) -> None:
    """Make a call that suits the state of some MIEE."""
    miee = dice.choice(world.living() or [load(world, dice)])
    if state := world.state_of(miee):
        call_about(world, dice, miee, dice.choice(_NEXT[state.phase]))


def call(world: World, dice: Dice, name: str) -> None:
    """Make a call about an MIEE that it suits, or about any that there is or has been."""
    living = world.living() or [load(world, dice)]
    suited = world.living(lambda state: name in _NEXT.get(state.phase, ()))
    ended = world.living(lambda state: state.phase is Phase.ENDED)
    running = [world.beside] if world.beside and dice.one_in(2) else []
    among = running or dice.choice((suited, suited, suited, living, ended, world.cast)) or living
    call_about(world, dice, dice.choice(among), name)


def any_call(world: World, dice: Dice) -> None:
    """A call is the likelier the more ways it has to fail."""
    call(world, dice, dice.choices(CALLS, [len(BY_NAME[name].failures) for name in CALLS])[0])


def unknown_call(world: World, dice: Dice) -> None:
    number = dice.choice(HYPERCALLS).number
    world.call(dice.choice((number | 0x100, number | 0x20, number | 1 << 32, number | 1 << 63)))


def call_about(world: World, dice: Dice, miee: Miee, name: str) -> None:
    process = dice.randrange(PROCESSES) if dice.one_in(10) else miee.process
    cpu = 0 if world.beside else dice.randrange(CPUS)
    state = world.state_of(miee)
    good: dict[str, Value] = {"handle": miee.handle, "token": TOKEN, "tag": miee.tag}
    good |= _suitable(world, dice, miee, state, name)
    values = arguments.perhaps_flawed(dice, BY_NAME[name], good, state)
    if ALIASES in values and ALIASES not in good.values():
        _map_anything(world, dice, process, ALIASES)
    if name == "create":
        new = Miee(world, f"bare{len(world.session.steps)}", process, miee.tag)
        world.hypercall(steps.Call(name, tuple(values), process, cpu, new.name))
        world.cast += [new] if world.state_of(new) else []
    else:
        world.hypercall(steps.Call(name, tuple(values), process, cpu))


def _suitable(
    world: World, dice: Dice, miee: Miee, state: model.Miee | None, name: str
) -> dict[str, Value]:
    """Return the other arguments of a call, having prepared the pages that they name."""
    match name:
        case "create":
            return {"priority": 1 + dice.randrange(3)}
        case "survey":
            return {"slot": dice.randrange(SLOTS)}
        case "anchors_load" | "anchors_save":
            return anchor_moves.table_arguments(world, dice, miee.process)
        case "quote_key" | "seal_key":
            return {"page": world.region(1, miee.process).address}
        case "finalize":
            page = world.region(1, miee.process)
            world.do(steps.Write(page.page, _config(dice, state).pack()))
            return {"config": page.address}
        case "donate" | "add":
            source, pages = _to_give(world, dice, miee)
            return {
                "source": source,
                "pages": pages,
                "address": arguments.empty_address(dice),
                "permissions": dice.choice((RW, R, RX, 0)),
            }
        case "share":
            region = world.region(1 + dice.randrange(3), miee.process, filled=dice.one_in(2))
            return {"source": region.address, "pages": region.pages}
        case "reclaim":
            spare = dice.choice([*state.spare] if state and state.spare else [POOL_FIRST])
            source, pages = address_of(spare), 1 + dice.randrange(2)
            if dice.one_in(5):
                source, pages = _aliased(world, miee, spare, spare)
            return {"source": source, "pages": pages}
        case "start" | "resume" | "reply":
            _prepare_buffer(world, dice, miee, state)
            entry = dice.choice((0, ENTRIES - 1))
            return {"buffer": miee.buffer.address, "pages": miee.buffer.pages, "entry": entry}
    return {}


def _aliased(world: World, miee: Miee, *pages: int) -> tuple[int, int]:
    for index, page in enumerate(pages):
        world.do(steps.Map(miee.process, ALIASES + index * PAGE_SIZE, page))
    return ALIASES, len(pages)


def _to_give(world: World, dice: Dice, miee: Miee) -> tuple[int, int]:
    """Mostly free pages. Else pages in any order, with one that is lent, repeated or in use."""
    region = world.region(1 + dice.randrange(3), miee.process, filled=dice.one_in(2))
    if not dice.one_in(2 if world.beside else 4):
        return region.span
    lent = world.beside.buffer.page if world.beside else arguments.any_page(dice)
    if shared := world.shared_by(world.beside or dice.choice(world.cast)):
        lent = dice.choice((lent, *shared))
    return _aliased(world, miee, region.page, dice.choice((lent, region.page, region.page - 1)))


def _config(dice: Dice, state: model.Miee | None) -> Config:
    config = dataclasses.replace(CONFIG, flags=dice.randrange(2))
    for _ in range(dice.choice((0, 0, 1, 2))):
        address = arguments.wild_address(dice, state)
        changes: list[dict[str, object]] = [
            {"version": dice.randrange(3)},
            {"flags": 1 << dice.randrange(32)},
            {"entries": (address,)},
            {"entries": (Place.ENTRY, address)},
            {"syscall_entry": address},
            {"upcall_entry": address},
            {"upcall_frame": address},
            {"upcall_frame": FRAME + dice.choice((8, 0x80, 0xF0))},
        ]
        config = dataclasses.replace(config, **dice.choice(changes))  # type: ignore[arg-type]
    return config


def _prepare_buffer(world: World, dice: Dice, miee: Miee, state: model.Miee | None) -> None:
    """Perhaps move to another buffer, and write a reply there: not always to the pending call."""
    own_pages = world.session.symbols.own_pages
    usable = hasattr(miee, "buffer") and own_pages(miee.process, *miee.buffer.span)
    if not usable or dice.one_in(3):
        miee.buffer = world.region(dice.choice((3, 2, 3, 1)), miee.process)
    if state and state.pending:
        sequence = state.sequence + (dice.choice((1, -1, 1 << 32)) if dice.one_in(8) else 0)
        reply = dice.randbytes(CallRecord.SIZE + dice.choice((0, 40, 2000)) - 8)
        world.do(steps.Write(miee.buffer.page, sequence.to_bytes(8, "little") + reply))


def touch(world: World, dice: Dice) -> None:
    """A CPU or a device reads or writes a page, whoever owns it."""
    running = world.beside and world.state_of(world.beside)
    owned = [*running.used] if running else [*world.machine.owners]
    pages = owned if owned and not dice.one_in(3) else [arguments.any_page(dice)]
    page = MONITOR_PAGE if dice.one_in(12) else dice.choice(pages)
    offset, size = dice.choice(((0, 64), (8, 1), (PAGE_SIZE - 8, 8), (0, PAGE_SIZE)))
    by = 0 if world.beside else dice.choice((0, 1, BY_DEVICE))
    if dice.one_in(2):
        world.do(steps.Write(page, dice.randbytes(size), offset, by))
    else:
        world.do(steps.Read(page, offset, size, by))


def remap(world: World, dice: Dice) -> None:
    """Change a process's page tables, under a buffer too."""
    process = dice.randrange(PROCESSES)
    if dice.one_in(4):
        rights = ENTRY_USER_WRITABLE & ~dice.choice((0, 0, 1, 2, 4))
        entry = POOL_FIRST * PAGE_SIZE | ENTRY_LARGE | rights
        world.do(steps.Entry(process, LARGE_PAGE, level=2, bits=entry))
        return
    alias = ALIASES + dice.randrange(ALIAS_PAGES) * PAGE_SIZE
    _map_anything(world, dice, process, dice.choice((alias, address_of(arguments.any_page(dice)))))


def meddle_with_shared(world: World, dice: Dice) -> None:
    """Write a page that some MIEE shares, or put another in its place."""
    for miee in world.living(lambda state: bool(state.sharing.pages))[-2:]:
        state = world.state_of(miee)
        assert state
        address = state.sharing.source + dice.randrange(state.sharing.pages) * PAGE_SIZE
        if dice.one_in(3) and (pages := world.shared_by(miee)):
            world.do(steps.Write(dice.choice(pages), dice.randbytes(64), 0, dice.randrange(CPUS)))
        elif dice.one_in(3):
            _map_anything(world, dice, miee.process, address)
        else:
            world.do(steps.Map(miee.process, address, world.region(1, miee.process).page))


def _map_anything(world: World, dice: Dice, process: int, address: int) -> None:
    owned = [*world.machine.owners] or [POOL_FIRST]
    special = (DEVICE_PAGE, MONITOR_PAGE, ABSENT_PAGE)
    page = dice.choice(dice.choice((special, owned, [arguments.any_page(dice)])))
    rights = dice.choice(list(WireRights)) if dice.one_in(3) else WireRights.WRITABLE
    world.do(steps.Map(process, address, page, 1, rights))


def wait(world: World, dice: Dice) -> None:
    """Time passes, or now and then the machine restarts."""
    if dice.one_in(24):
        world.do(steps.Restart())
    else:
        world.do(steps.Advance(dice.choice((1, 999, 1000, SLICE_UNIT_NS, 1 << 40))))
