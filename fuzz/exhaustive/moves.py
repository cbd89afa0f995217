"""The kinds of move. Each is a step or two of the model, and returns what the OS learns by it."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from minibox._abi.hypercalls import Hypercall, Side
from minibox._abi.monitor import SLICE_UNIT_NS
from minibox.model import PAGE_SIZE, CallRecord, Model, Permission, Vector

from . import world as layout
from .world import CODE, DATA, HEAP, TOKEN, A, B, Who, World, re_address

PRIORITY = 1
R = Permission.READ
RW, RX = R | Permission.WRITE, R | Permission.EXECUTE


class Impossible(Exception):
    """Nobody is there to make the move: the MIEE is not running, or the OS has no CPU."""


class Move(NamedTuple):
    text: str
    make: Callable[[World], object]
    hypercall: str | None = None


def _shown(name: str, arguments: tuple[int, ...]) -> str:
    names = {TOKEN: "token", A.handle: "A", B.handle: "B"}
    names |= {re_address(page): f"page {page}" for page in range(layout.UNMAPPED + 1)}
    words = (names.get(each, hex(each) if each > 0xFF else str(int(each))) for each in arguments)
    return f"{name}({', '.join(words)})"


def _cpu(world: World, who: Who) -> int:
    if (cpu := world.cpu_of(who)) is None:
        raise Impossible
    return cpu


def outside(
    who: Who, name: str, *arguments: int, cpu: int | None = None, remapped: int | None = None
) -> Move:
    """A hypercall by the process that is meant to own `who`."""

    def make(world: World) -> object:
        if not (caller := world.caller(who, cpu, remapped)):
            raise Impossible
        return world.model.re_call(caller, name, *arguments)

    place = "" if cpu is None else f" on CPU {cpu}"
    if remapped is not None:
        place += f", with page {layout.FREE_FRAMES[0]} on frame {remapped}"
    return Move(f"the RE of {who} calls {_shown(name, arguments)}{place}", make, name)


def inside(who: Who, name: str, *arguments: int) -> Move:
    def make(world: World) -> object:
        outcome = world.model.miee_call(_cpu(world, who), name, *arguments)
        return outcome if who is B else None

    return Move(f"{who} calls {_shown(name, arguments)}", make, name)


def after(prepare: Callable[[World], object], move: Move, note: str = "") -> Move:
    def make(world: World) -> object:
        prepare(world)
        return move.make(world)

    return move._replace(text=move.text + note, make=make)


def only_if(holds: Callable[[World], object], move: Move) -> Move:
    def check(world: World) -> None:
        if not holds(world):
            raise Impossible

    return after(check, move)


def claim_token() -> Move:
    return after(World.draw, outside(A, "claim_token"))


def create(who: Who) -> Move:
    move = after(
        lambda world: world.draw(who.tag), outside(who, "create", TOKEN, PRIORITY, who.tag)
    )
    return only_if(lambda world: not world.miee(who), move)


def on_pages(who: Who, name: str, page: int, pages: int = 1, *more: int) -> Move:
    """`donate`, `reclaim`, or one of the calls that enter."""
    return outside(who, name, who.handle, re_address(page), pages, *more)


def add(who: Who, page: int, address: int, permissions: int) -> Move:
    return outside(who, "add", who.handle, re_address(page), address, 1, permissions)


def finalize(who: Who) -> Move:
    return outside(who, "finalize", who.handle, re_address(layout.CONFIG_FRAME))


def enter(who: Who, name: str, cpu: int, buffer: int | None = None, skew: int = 0) -> Move:
    """`start`, `resume` or `reply`. A reply's sequence number is off by `skew`."""
    page = who.buffer if buffer is None else buffer
    entry = (0,) if name == "start" else ()
    move = outside(who, name, who.handle, re_address(page), 1, *entry, cpu=cpu)

    def answer(world: World) -> None:
        if (miee := world.miee(who)) and world.model.is_os_frame(page):
            record = CallRecord(miee.sequence + skew & (1 << 64) - 1, 0, 3)
            world.model.ram.write(page, 0, record.pack())

    return after(answer, move, ", out of sequence" if skew else "") if name == "reply" else move


def set_alarm(who: Who) -> Move:
    def make(world: World) -> None:
        world.model.miee_call(_cpu(world, who), "set_alarm", world.model.now + 1)

    return Move(f"{who} sets an alarm", make, "set_alarm")


def make_code(who: Who, address: int) -> Move:
    """The MIEE writes the page that is under its code root, if it can, and asks to run it."""

    def write(world: World) -> None:
        cpu = _cpu(world, who)
        page = world.model.running_on(cpu).pages.get(address)
        if page and page.permissions & Permission.WRITE:
            world.model.store(cpu, address, layout.LATER_CODE)

    return after(write, inside(who, "make_code", address, 0, 0, 0), ", having written that code")


def load(who: Who, address: int) -> Move:
    """A load from a page that the MIEE has. Faults are moves of their own."""

    def make(world: World) -> object:
        cpu = _cpu(world, who)
        if address not in world.model.running_on(cpu).pages:
            raise Impossible
        data = world.model.load(cpu, address, PAGE_SIZE)
        return data if who is B else None

    return Move(f"{who} reads {address:#x}", make)


def use_shared(who: Who) -> Move:
    def make(world: World) -> object:
        cpu = _cpu(world, who)
        if HEAP not in world.model.running_on(cpu).sharing.addresses:
            raise Impossible
        world.model.store(cpu, HEAP, b"public")
        return world.model.load(cpu, HEAP, PAGE_SIZE)

    return Move(f"{who} writes and reads its shared page", make)


def show(who: Who) -> Move:
    def make(world: World) -> object:
        byte = world.secret if who is A else B.tag
        outcome = world.model.miee_call(_cpu(world, who), "console_put", byte)
        return outcome if who is B else None

    return Move(f"{who} shows a byte at the console", make, "console_put")


def type_key(who: Who) -> Move:
    """The user types the next letter of the code; after that, the secret, if the banner was A's."""

    def make(world: World) -> None:
        miee, console = world.miee(who), world.model.console
        if console.keys or not (miee and miee.greeting):
            raise Impossible
        is_trusted = who is A and miee.greeting.accepted
        console.keys = bytes([world.secret]) if is_trusted else miee.greeting.code[:1]

    return Move(f"the user types a key for {who}", make)


def fault(who: Who) -> Move:
    def make(world: World) -> None:
        world.model.fault(_cpu(world, who), Vector.PAGE, world.secret if who is A else 0)

    return Move(f"{who} faults", make)


def touches(frame: int) -> Iterator[Move]:
    def by_cpu(text: str, make: Callable[[World], object]) -> Move:
        return only_if(lambda world: world.caller(A), Move(f"the OS {text} frame {frame}", make))

    yield by_cpu("reads", lambda world: world.model.os_read(frame))
    yield by_cpu("writes", lambda world: world.model.os_write(frame, 8, b"x"))
    yield Move(f"a device reads frame {frame}", lambda world: world.model.dma_read(frame))
    yield Move(
        f"a device writes frame {frame}", lambda world: world.model.dma_write(frame, 8, b"x")
    )


def interrupt(cpu: int) -> Move:
    move = Move(f"an interrupt comes on CPU {cpu}", lambda world: world.model.interrupt(cpu))
    return only_if(lambda world: world.model.cpus[cpu].run, move)


def slice_passes() -> Move:
    return Move("a time slice passes", lambda world: world.model.advance(PRIORITY * SLICE_UNIT_NS))


def restart() -> Move:
    return Move("the machine restarts", lambda world: world.model.restart())


def _candidates(who: Who, side: Side, argument: str) -> tuple[int, ...]:
    if side is Side.RE and argument in ("source", "buffer", "page"):
        return tuple(map(re_address, (who.buffer, A.data, layout.FREE_FRAMES[0])))
    known = {
        "handle": (who.handle, who.other.handle),
        "token": (TOKEN, 0),
        "tag": (A.tag, B.tag),
        "pages": (1,),
        "permissions": (R, RW, RX),
    }
    addresses = ("address", "target", "input", "output")
    return known.get(
        argument, (CODE, DATA, layout.SCRATCH, HEAP) if argument in addresses else (0, 1)
    )


def guessed(who: Who, call: Hypercall) -> Iterator[Move]:
    """Make a hypercall with every choice of arguments that their names suggest."""
    choices = (_candidates(who, call.side, value.name) for value in call.arguments)
    for arguments in itertools.product(*choices):
        yield (outside if call.side is Side.RE else inside)(who, call.name, *arguments)


def added_by(monitor: type[Model], who: Who) -> Iterator[Move]:
    for call in monitor._added:
        yield from guessed(who, call)
