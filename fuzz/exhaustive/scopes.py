"""What is explored. All moves at once would be too many states, so each scope has one concern."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from minibox._abi.anchors import AnchorName
from minibox._abi.utpm import SEAL_MAGIC, SEAL_TAG_SIZE, SEAL_VERSION, SealHeader
from minibox.model._keys import encrypt

from . import moves
from . import world as layout
from .moves import RW, RX, Move, R, inside, on_pages, outside
from .world import CODE, CPUS, DATA, FREE_FRAMES, HEAP, OTHER_HEAP, SCRATCH, TOKEN, A, B, Who, World


class Scope(NamedTuple):
    opening: tuple[Move, ...]
    """Leads from a machine that has just booted to the first state."""
    of_each: Callable[[Who], Iterator[Move]]
    common: tuple[Move, ...]


def _built(who: Who) -> Iterator[Move]:
    yield moves.create(who)
    yield on_pages(who, "donate", who.tables, layout.TABLES)
    yield moves.add(who, who.code, CODE, RX)
    yield moves.add(who, who.data, DATA, RW)
    yield moves.finalize(who)


_READY = (moves.claim_token(), *_built(A), *_built(B))
_INTERRUPTS = tuple(map(moves.interrupt, CPUS))
_PREEMPTED = (*_READY, moves.enter(A, "start", 0), moves.enter(B, "start", 1), *_INTERRUPTS)


def _own_cpu(who: Who) -> int:
    return CPUS[who is B]


def _building(who: Who) -> Iterator[Move]:
    yield from _built(who)
    yield outside(who, "create", 0, moves.PRIORITY, who.tag)
    yield moves.add(who, FREE_FRAMES[0], HEAP, RW)
    yield moves.add(who, FREE_FRAMES[0], HEAP, RW | RX)
    yield moves.add(who, layout.READ_ONLY, HEAP, R)
    yield moves.add(who, layout.MONITOR_FRAME, HEAP, R)
    yield moves.enter(who, "start", _own_cpu(who))
    yield on_pages(who, "start", who.buffer, 1, 1)
    yield outside(who.other, "finalize", who.handle, layout.re_address(layout.CONFIG_FRAME))
    yield outside(who.other, "destroy", who.handle)
    yield outside(who, "destroy", who.handle)
    yield outside(who, "reap", TOKEN, who.tag)
    yield outside(who, "survey", TOKEN, _own_cpu(who))
    yield from moves.touches(who.data)


def _memory(who: Who) -> Iterator[Move]:
    for frame in FREE_FRAMES:
        yield on_pages(who, "donate", frame)
        yield on_pages(who, "reclaim", frame)
    special = (layout.MONITOR_FRAME, layout.DEVICE_FRAME, layout.READ_ONLY, layout.UNMAPPED)
    for page in (*special, who.other.data):
        yield on_pages(who, "donate", page)
    yield on_pages(who, "donate", layout.TWICE, 2)
    yield on_pages(who, "reclaim", who.data)
    yield outside(who.other, "donate", who.handle, layout.re_address(FREE_FRAMES[0]), 1)
    yield moves.enter(who, "resume", _own_cpu(who), FREE_FRAMES[0])
    yield moves.enter(who, "resume", _own_cpu(who))
    yield outside(who, "destroy", who.handle)
    yield inside(who, "map", HEAP, 1, RW)
    yield inside(who, "move", HEAP, OTHER_HEAP, 1)
    yield moves.make_code(who, HEAP)
    yield inside(who, "make_code", HEAP, 0, 0, 0)
    for permissions in (RW, RX):
        yield inside(who, "protect", HEAP, 1, permissions)
    for address in (HEAP, OTHER_HEAP):
        yield inside(who, "unmap", address, 1)
        yield moves.load(who, address)


def _running(who: Who) -> Iterator[Move]:
    for cpu in CPUS:
        yield from (moves.enter(who, name, cpu) for name in ("start", "resume", "reply"))
    yield moves.enter(who, "reply", _own_cpu(who), skew=-1)
    yield moves.enter(who, "reply", _own_cpu(who), A.data)
    yield outside(who.other, "reply", who.handle, layout.re_address(who.buffer), 1)
    yield outside(who, "destroy", who.handle)
    yield inside(who, "call_out", layout.DESCRIPTOR)
    yield inside(who, "call_out", layout.BAD_DESCRIPTOR)
    yield inside(who, "exit", 3)
    yield inside(who, "receive", SCRATCH, 8)
    yield inside(who, "finish", layout.PUBLIC, 8)
    yield inside(who, "set_tls", 1, 2)
    yield inside(who, "upcall_return")
    yield inside(who, "clock")
    yield moves.set_alarm(who)
    yield moves.fault(who)
    yield from moves.touches(who.data)


def _put(who: Who, contents: Callable[[World], bytes], world: World) -> None:
    if (cpu := world.cpu_of(who)) is None:
        raise moves.Impossible
    world.model.store(cpu, SCRATCH, contents(world))


def _blob_for(recipient: Who, world: World) -> bytes:
    identity = _identity(recipient, world)
    header = SealHeader(SEAL_MAGIC, SEAL_VERSION, identity, identity)
    return encrypt(world.model.root_secret or b"", header, b"8 bytes.")


def _identity(who: Who, world: World) -> bytes:
    if not ((miee := world.miee(who)) and miee.pcrs):
        raise moves.Impossible
    return miee.identity


def _name_of(owner: Who, world: World) -> bytes:
    return AnchorName(_identity(owner, world)).pack()


def _keys(who: Who) -> Iterator[Move]:
    def having(contents: Callable[[World], bytes], move: Move, note: str) -> Move:
        return moves.after(functools.partial(_put, who, contents), move, note)

    def is_unextended(world: World) -> bool:
        return bool((miee := world.miee(who)) and miee.pcrs and not any(miee.pcrs[1]))

    output, blob_size = SCRATCH + 0x200, SealHeader.SIZE + 8 + SEAL_TAG_SIZE
    yield moves.enter(who, "resume", _own_cpu(who))
    yield outside(who, "destroy", who.handle)
    yield inside(who, "random", output, 8)
    yield inside(who, "pcr_read", 1, output)
    yield inside(who, "pcr_extend", 0, SCRATCH)
    yield moves.only_if(is_unextended, inside(who, "pcr_extend", 1, SCRATCH))
    yield inside(who, "seal", SCRATCH, 8, 0, output)
    yield inside(who, "quote", layout.ZEROS, output)
    for each in (A, B):
        unseal = inside(who, "unseal", SCRATCH, blob_size, output, output + 8)
        yield having(functools.partial(_blob_for, each), unseal, f" with a blob for {each}")
        name, note = functools.partial(_name_of, each), f" on the anchor of {each}"
        for secret in (0, layout.GUARD_SECRET):
            yield having(name, inside(who, "anchor_lease", SCRATCH, secret, output), note)
        for old, new in ((layout.ZEROS, layout.ANCHOR), (layout.ANCHOR, layout.ZEROS)):
            yield having(name, inside(who, "anchor_swap", SCRATCH, old, new), note)
    for name_of_key in ("quote_key", "seal_key"):
        yield outside(who, name_of_key, layout.re_address(who.buffer))
        yield outside(who, name_of_key, layout.re_address(who.data))


def _sharing(who: Who) -> Iterator[Move]:
    shared, cpu = FREE_FRAMES[0], _own_cpu(who)
    yield on_pages(who, "share", shared)
    yield on_pages(who, "share", who.other.data)
    yield moves.enter(who, "resume", cpu)
    for frame in (FREE_FRAMES[1], who.data, who.other.data, layout.MONITOR_FRAME):
        buffer = layout.re_address(who.buffer)
        yield outside(who, "resume", who.handle, buffer, 1, cpu=cpu, remapped=frame)
    for frame in FREE_FRAMES:
        yield on_pages(who, "donate", frame)
        yield on_pages(who, "reclaim", frame)
    yield outside(who, "destroy", who.handle)
    yield inside(who, "map_shared", HEAP, 1)
    yield inside(who, "map", HEAP, 1, RW)
    yield inside(who, "unmap", HEAP, 1)
    yield inside(who, "make_code", HEAP, 0, 0, 0)
    yield moves.use_shared(who)


def _console(who: Who) -> Iterator[Move]:
    yield moves.enter(who, "resume", _own_cpu(who))
    yield outside(who, "destroy", who.handle)
    yield inside(who, "console_get")
    yield moves.show(who)
    yield moves.type_key(who)


_TOUCHES = tuple(move for frame in FREE_FRAMES for move in moves.touches(frame))
_TABLE = layout.re_address(FREE_FRAMES[0])

SCOPES = {
    "building": Scope(
        (),
        _building,
        (
            moves.claim_token(),
            outside(A, "info"),
            moves.restart(),
            *moves.touches(layout.MONITOR_FRAME),
            *_INTERRUPTS,
        ),
    ),
    "memory": Scope(_PREEMPTED, _memory, (*_TOUCHES, *_INTERRUPTS)),
    "sharing": Scope(_PREEMPTED, _sharing, (*_TOUCHES, *_INTERRUPTS)),
    "console": Scope(_PREEMPTED, _console, _INTERRUPTS),
    "running": Scope(_READY, _running, (moves.slice_passes(), moves.restart(), *_INTERRUPTS)),
    "keys": Scope(
        _PREEMPTED,
        _keys,
        (
            outside(A, "anchors_load", TOKEN, _TABLE, 1, 0),
            outside(A, "anchors_save", TOKEN, _TABLE, 0),
            moves.restart(),
            *_INTERRUPTS,
        ),
    ),
}
