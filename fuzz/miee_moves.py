"""What MIEEs do."""

from conformance import steps
from conformance.oracle import NEVER
from conformance.puppet.layout import TRAPS, Place
from conformance.scenarios.flaws import OVERHEAD
from conformance.scenarios.script import CODE_PAGES, CODE_TREE, FRAME, RW, SCRATCH, Miee, R
from conformance.steps import Symbol, Value
from conformance.wire import CPUS, Capability
from minibox import model
from minibox._abi.hypercalls import BY_NAME, HYPERCALLS, Side
from minibox._abi.monitor import ENTRIES, PAGE_SIZE, PARAMETERS, SLICE_UNIT_NS, Registers
from minibox._abi.utpm import PCRS, QUOTE_KEY_SIZE, SealHeader
from minibox.model import Descriptor

from . import anchor_moves, arguments, console_moves, os_moves
from .world import Crowded, Dice, World

CALLS = [call.name for call in HYPERCALLS if call.side is Side.MIEE]

_ACCESSES = (Place.LOAD, Place.STORE, Place.LOAD_FS, Place.LOAD_GS)
_OTHER_PLACES = (Place.NOTHING, Place.SYSCALL, *TRAPS)
_POINTERS = ("output", "input", "digest", "data", "sealer")


def puppet(world: World, dice: Dice) -> tuple[Miee, model.Miee]:
    """Return a puppet that waits for a command. If none does, build one."""
    if not world.obedient():
        os_moves.load(world, dice).finalize(flags=dice.randrange(2)).start()
    if not world.obedient():
        raise Crowded
    miee = dice.choice(world.obedient())
    state = world.state_of(miee)
    assert state
    return miee, state


def _cpu(world: World, dice: Dice) -> int:
    return 0 if world.beside else dice.randrange(CPUS)


def call(world: World, dice: Dice, name: str) -> None:
    miee, state = puppet(world, dice)
    good = _suitable(world, dice, miee, state, name)
    values = arguments.perhaps_flawed(dice, BY_NAME[name], good, state)
    then = arguments.wild_address(dice, state) if dice.one_in(24) else Place.DONE
    miee.gate(name, *values, then=then, cpu=_cpu(world, dice))
    if name == "make_code" and isinstance(values[0], int):
        miee.jump(values[0])
    elif name == "call_out" and not dice.one_in(3):
        miee.enter("reply", "")
    elif name == "finish" and not dice.one_in(3):
        miee.start(dice.choice((0, ENTRIES - 1)))


def any_work(world: World, dice: Dice) -> None:
    """Make a call, the likelier the more ways it has to fail, or see what such calls have done."""
    if dice.one_in(6):
        access(world, dice)
    else:
        call(world, dice, dice.choices(CALLS, [len(BY_NAME[name].failures) for name in CALLS])[0])


def _suitable(
    world: World, dice: Dice, miee: Miee, state: model.Miee, name: str
) -> dict[str, Value]:
    """Return the arguments of a call, having stored what they point to."""
    wanted = [argument.name for argument in BY_NAME[name].arguments]
    good: dict[str, Value] = {n: arguments.pointer(dice, state) for n in wanted if n in _POINTERS}
    match name:
        case "map":
            address, pages = arguments.empty_address(dice), 1 + dice.randrange(3)
            return {"address": address, "pages": pages, "permissions": dice.choice((RW, RW, R, 0))}
        case "map_shared":
            if not state.sharing.pages and not dice.one_in(4):
                miee.call("share", *world.region(1 + dice.randrange(3), miee.process).span)
            return {"address": arguments.empty_address(dice), "pages": 1 + dice.randrange(2)}
        case "unmap" | "protect" | "move":
            address, pages = arguments.mapped_range(dice, state)
            good = {"target": arguments.empty_address(dice), "permissions": dice.choice((R, RW, 0))}
            return good | {"address": address, "pages": pages}
        case "make_code":
            address, leaf = arguments.mapped_range(dice, state)[0], dice.randrange(len(CODE_PAGES))
            miee.store(address, CODE_PAGES[leaf])
            miee.store(SCRATCH, CODE_TREE.proof(leaf))
            return {"address": address, "leaf": leaf, "proof": SCRATCH, "depth": CODE_TREE.depth}
        case "call_out":
            count, address = dice.choice((1, 2, 3, PARAMETERS)), arguments.pointer(dice, state)
            parameters = tuple(arguments.parameter(dice, state) for _ in range(count))
            miee.store(address, Descriptor(dice.randrange(256), parameters).pack())
            return {"descriptor": address}
        case "receive" | "finish":
            room = miee.buffer.pages * PAGE_SIZE
            return good | {"size": dice.choice((32, 0, 1, PAGE_SIZE + 1, room, room + 1))}
        case "set_tls":
            return {"fs": arguments.pointer(dice, state), "gs": dice.randrange(16)}
        case "set_alarm":
            soon = Symbol("now", plus=dice.choice((1000, SLICE_UNIT_NS)))
            exact = world.session.can(Capability.EXACT_TIME)
            return {"nanoseconds": dice.choice((1, 0, NEVER, soon if exact else 1))}
        case "seal":
            size = dice.choice((40, 0, 1, 16, 1000))
            if isinstance(output := good["output"], int):
                world.blobs[miee.name] = output, size + OVERHEAD
            return good | {"size": size, "recipient": _recipient(world, dice, miee)}
        case "anchor_lease":
            return good | anchor_moves.lease_arguments(world, dice, miee)
        case "anchor_swap":
            return anchor_moves.swap_arguments(world, dice, miee, state)
        case "console_put" | "console_get":
            return console_moves.arguments(world, dice, miee)
        case "unseal":
            blob, size = _blob(world, dice, miee)
            return good | {"blob": blob, "size": size}
    return good | {"size": dice.choice((32, 0, 1, 100)), "index": dice.randrange(PCRS), "value": 7}


def _recipient(world: World, dice: Dice, miee: Miee) -> int:
    if not dice.one_in(2):
        return 0
    miee.store(SCRATCH, steps.Identity(dice.choice(world.cast).name))
    return SCRATCH


def _blob(world: World, dice: Dice, miee: Miee) -> tuple[int, int]:
    """Return the MIEE's own last blob or one from the model, perhaps with a byte changed."""
    if miee.name not in world.blobs or dice.one_in(3):
        recipient = dice.choice(world.cast) if dice.one_in(4) else miee
        data = dice.randbytes(dice.choice((40, 0, 1)))
        sealer, point = ("", QUOTE_KEY_SIZE) if dice.one_in(3) else (miee.name, 0)
        miee.store(SCRATCH, steps.Sealed(data, sealer, recipient.name, dice.one_in(6)))
        world.blobs[miee.name] = SCRATCH, len(data) + OVERHEAD + point
    address, size = world.blobs[miee.name]
    if dice.one_in(3):
        # Eight bytes, so that they differ from whatever nonce or tag the target chose.
        miee.store(address + dice.choice([*SealHeader.OFFSETS.values(), size - 8]), b"tampered")
    return address, size


def access(world: World, dice: Dice) -> None:
    """Load, store or fetch, and come back from the fault if there is one."""
    miee, state = puppet(world, dice)
    near = arguments.empty_address(dice) if dice.one_in(2) else arguments.pointer(dice, state)
    address = arguments.wild_address(dice, state) if dice.one_in(3) else near
    miee.jump(address if dice.one_in(8) else dice.choice(_ACCESSES), address, cpu=_cpu(world, dice))
    _perhaps_leave_upcall(world, dice, miee)


def use_shared(world: World, dice: Dice) -> None:
    """Load, store or fetch in a shared page, perhaps after the OS has been at it."""
    miee, state = puppet(world, dice)
    if not state.sharing.addresses:
        call(world, dice, "map_shared")
        return
    if dice.one_in(2):
        os_moves.meddle_with_shared(world, dice)
    address = dice.choice(state.sharing.addresses) + dice.choice((0, 8, PAGE_SIZE - 8))
    place = dice.choice((Place.LOAD, Place.STORE))
    miee.jump(address if dice.one_in(8) else place, address, cpu=_cpu(world, dice))
    _perhaps_leave_upcall(world, dice, miee)


def execute(world: World, dice: Dice) -> None:
    """Run an instruction that traps, or `syscall`."""
    miee, _ = puppet(world, dice)
    miee.jump(dice.choice(_OTHER_PLACES), cpu=_cpu(world, dice))
    _perhaps_leave_upcall(world, dice, miee)


def _perhaps_leave_upcall(world: World, dice: Dice, miee: Miee) -> None:
    state = world.state_of(miee)
    if not state or not state.in_upcall or dice.one_in(4):
        return
    if dice.one_in(3):
        miee.store(FRAME + Registers.OFFSETS["rflags"], dice.randbytes(8))
    if dice.one_in(6):
        miee.gate("protect", FRAME - FRAME % PAGE_SIZE, 1, dice.choice((R, 0)))
    miee.leave_upcall()


def loop(world: World, dice: Dice) -> None:
    """Loop until preempted, or until a tick."""
    miee, state = puppet(world, dice)
    if dice.one_in(4) and not state.in_upcall:
        miee.gate("clock")
        miee.gate("set_alarm", Symbol("now", plus=3 * SLICE_UNIT_NS // 2), then=Place.SPIN)
    else:
        miee.jump(dice.choice((Place.WAIT, Place.SPIN)), cpu=_cpu(world, dice))
