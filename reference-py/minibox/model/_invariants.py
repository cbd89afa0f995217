"""The guarantees, as checks on one step of the model.

Each compares the machine before and after the step. They are written from the guarantees and not
from the rules, so they also judge a subclass that changes a rule. `replies` and `confined` are
mostly the work of the runtime and the broker; what is checked here is the monitor's share.
"""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence

from .._abi.anchors import Anchor, AnchorName
from .._abi.console import BANNER, CONSOLE_CODE_SIZE, CONSOLE_NO_KEY, PLAIN
from .._abi.hypercalls import Status
from .._abi.monitor import (
    DIGEST_SIZE,
    PAGE_SIZE,
    SLICE_UNIT_NS,
    CallRecord,
    Cause,
    Frame,
    Permission,
    Registers,
)
from .._measurement import Proof, root_from
from . import _access as access
from ._anchors import name_at
from ._convention import Outcome
from ._keys import decrypt
from ._running import COMES_IN, GOES_OUT
from ._state import ZERO_PAGE, Machine, Miee, Phase, Process, Register, Violation
from ._step import Span, Step
from ._stores import OsTable, OwnTable, digest_of
from ._switching import ARGUMENTS, sanitize_flags


def _miee_bytes(miee: Miee, address: int, size: int) -> list[Span]:
    return [(miee.pages[base].frame, at, n) for base, at, n in access.pieces(address, size)]


def _buffer_bytes(buffer: Sequence[int], position: int, size: int) -> list[Span]:
    return [(buffer[base // PAGE_SIZE], at, n) for base, at, n in access.pieces(position, size)]


def exclusive(step: Step) -> Iterator[str]:
    after = step.after
    held = {f: miee.slot for miee in after.miees.values() for f in (*miee.spare, *miee.used)}
    count = sum(len(miee.spare) + len(miee.used) for miee in after.miees.values())
    if count != len(held) or held != after.owners:
        yield "a frame has two owners, or its owner does not hold it"
    if any(frame not in after.os_frames for frame in step.moved | step.written):
        yield "a frame of the monitor or of a device was changed or given away"
    for miee in after.miees.values():
        frames = {page.frame for page in miee.pages.values()}.union(miee.tables.values())
        if len(frames) < len(miee.pages) + len(miee.tables) or frames.difference(miee.used):
            yield "an MIEE maps a frame twice, or one that is not its own"
        if not miee.pages.keys().isdisjoint(miee.sharing.addresses):
            yield "an address of an MIEE is both private and shared"
    for run in (cpu.run for cpu in after.cpus if cpu.run):
        if not all(map(after.is_os_frame, run.shared)):
            yield "an MIEE reaches, as a shared page, a frame that is not the OS's"
    if step.kind in ("os_read", "dma_read") and not step.before.is_os_frame(step.given["frame"]):
        if isinstance(step.result, bytes) and any(step.result):
            yield "the OS or a device read a frame that is not the OS's"
    elif step.kind in ("os_write", "dma_write"):
        kept = step.written & after.owners.keys()
        yield from (f"the OS or a device changed frame {frame}" for frame in kept)


def scrubbed(step: Step) -> Iterator[str]:
    ram = step.after.ram
    spare = {frame for miee in step.after.miees.values() for frame in miee.spare}
    moved = step.moved - step.after.owners.keys() if step.did("add") else step.moved
    for frame in (spare & step.written) | moved | _newly_spare(step, spare):
        contents = ram.read(frame)
        if step.kind == "os_write" and frame == step.given["frame"]:
            offset = step.given["offset"]
            contents = contents[:offset] + contents[offset + len(step.given["data"]) :]
        if contents != ZERO_PAGE[: len(contents)]:
            yield f"frame {frame} changed hands with data in it"
    if step.kind != "restart":
        yield from _leaked_registers(step)


def _newly_spare(step: Step, spare: set[int]) -> set[int]:
    return spare.difference(*(miee.spare for miee in step.before.miees.values()))


def _leaked_registers(step: Step) -> Iterator[str]:
    call = step.hypercall[0]
    for number, (old, new) in enumerate(zip(step.before.cpus, step.after.cpus, strict=True)):
        declared: tuple[Register, ...] = ()
        if old.run and not new.run:
            declared = (Register.RAX, *ARGUMENTS[:2])
            value = step.did("exit").get("value") or step.did("finish").get("size", 0)
            if new.os.registers[ARGUMENTS[1]] != value:
                yield "a run ended with a value that the MIEE did not give"
        elif step.kind == "vmcall" and number == step.given["caller"].cpu:
            words = sum(value.words for value in call.results) if call and not step.refused else 0
            declared = (Register.RAX, *ARGUMENTS[:words])
        expected = copy.copy(old.os) if declared else old.os
        for register in declared:
            expected.registers[register] = new.os.registers[register]
        if expected != new.os:
            yield f"a register of the OS on CPU {number} changed that is no result"


def _frames_behind(process: Process, source: int, pages: int) -> Iterator[int | None]:
    """Yield the frame that each page of a range is mapped to, if it is user-writable."""
    for page in range(source // PAGE_SIZE, source // PAGE_SIZE + pages):
        mapping, _ = process.lookup(page)
        if mapping and mapping.frame is not None and mapping.user_writable:
            yield mapping.frame + page - mapping.page
        else:
            yield None


def _shared_unasked(step: Step) -> Iterator[str]:
    for old, new in zip(step.before.cpus, step.after.cpus, strict=True):
        if new.run and not old.run:
            source, pages, _ = step.after.miees[new.run.slot].sharing
            if new.run.shared != tuple(_frames_behind(step.given["caller"].process, source, pages)):
                yield "an MIEE shares frames that its RE does not map there now"
    for was, now in step.survivors():
        if was.sharing[:2] != now.sharing[:2] and step.did("share").get("handle") != now.handle:
            yield "pages are shared that the RE did not offer"
        if was.sharing.addresses != now.sharing.addresses and was is not step.actor:
            yield "shared pages were mapped without the MIEE's asking"


def own_pages(step: Step) -> Iterator[str]:
    yield from _shared_unasked(step)
    given = step.moved & step.after.owners.keys()
    arguments = step.did("donate") or step.did("add")
    if given and not arguments:
        yield "an MIEE got frames that nobody gave"
    elif given:
        process = step.given["caller"].process
        own = set(_frames_behind(process, arguments["source"], arguments["pages"]))
        for frame in given:
            miee = step.after.miees[step.after.owners[frame]]
            if frame not in own or not step.before.is_os_frame(frame):
                yield f"frame {frame} was not the caller's to give"
            if (miee.root, miee.handle) != (process.root, arguments["handle"]):
                yield f"frame {frame} went to an MIEE that the caller did not register"
    for old, new in step.survivors():
        if old.phase is not Phase.BUILDING and old is not step.actor and old.pages != new.pages:
            yield "a registered MIEE's address space changed without its asking"


def _interrupted_registers(step: Step, old: Miee, new: Miee) -> list[int] | None:
    """Return the registers of an MIEE that did not take the step, looking through a tick."""
    if new.in_upcall == old.in_upcall:
        return list(new.context.registers)
    frame = Frame.unpack(access.read(step.after, new, new.config.upcall_frame, Frame.SIZE))
    due = frame.cause == Cause.TICK and 0 < old.alarm <= step.after.now
    return [getattr(frame.registers, name) for name in Registers.MEMBERS] if due else None


def entry(step: Step) -> Iterator[str]:
    for old, new in step.survivors():
        still = old.phase is new.phase and old.in_upcall == new.in_upcall
        if old is step.actor or (still and old.context == new.context):
            continue
        registers, expected = _interrupted_registers(step, old, new), list(old.context.registers)
        if registers is None:
            yield "the upcall was entered with no fault and no alarm due"
            continue
        if new.phase is Phase.RUNNING and old.phase is Phase.BUILDING:
            yield "an MIEE ran before it was measured"
        elif new.phase is Phase.RUNNING and old.phase is Phase.READY:
            expected = [0] * len(expected)
            expected[Register.RIP] = registers[Register.RIP]
            if registers[Register.RIP] not in filter(None, new.config.entries):
                yield "an MIEE started outside its measured entries"
        elif new.phase is Phase.READY and old.phase not in (Phase.BUILDING, Phase.READY):
            yield "an MIEE that had not finished can be started again"
        elif new.phase is Phase.RUNNING and old.phase is Phase.CALLING:
            for register in (Register.RAX, ARGUMENTS[0]):
                expected[register] = registers[register]
        for values in (registers, expected):
            values[Register.RFLAGS] = sanitize_flags(values[Register.RFLAGS])
        rest = [(context.fs, context.gs, context.vector) for context in (old.context, new.context)]
        if registers != expected or rest[0] != rest[1]:
            yield "an MIEE did not go on from where it stopped"
    for slot, old in step.before.miees.items():
        if old.phase is Phase.ENDED and step.after.miees.get(slot, old).phase is not Phase.ENDED:
            yield "an MIEE that had ended came back"


def _arguments_and_results(step: Step) -> Iterator[str]:
    given = step.did("receive") or step.did("finish")
    if not (step.actor and given):
        return
    miee, expected, run = step.actor, copy.copy(step.before), step.before.cpu_of(step.actor).run
    assert run
    if "input" in given:
        results = access.read(expected, miee, given["input"], given["size"])
        access.write_buffer(expected, run.buffer, 0, results)
    else:
        arguments = access.read_buffer(expected, run.buffer, 0, given["size"])
        access.write(expected, miee, given["output"], arguments)
    ticked = step.after.miees[miee.slot].in_upcall != miee.in_upcall
    if expected.ram != step.after.ram and not ticked:
        yield "other bytes crossed than the arguments or results that the MIEE named"


def copied(step: Step) -> Iterator[str]:
    yield from _arguments_and_results(step)
    for old, new in step.survivors():
        frames = step.written & old.used.keys()
        if old is step.actor or not frames:
            continue
        allowed: list[Span] = []
        if new.in_upcall and not old.in_upcall:
            allowed += _miee_bytes(old, old.config.upcall_frame, Frame.SIZE)
        for parameter in old.pending.parameters if old.pending and step.did("reply") else ():
            if parameter.kind in COMES_IN:
                allowed += _miee_bytes(old, parameter.value, parameter.size)
        if step.changed_outside(frames, allowed):
            yield "an MIEE's memory changed outside the parameters that it declared"
    if step.actor and step.did("call_out"):
        run, pending = step.before.cpu_of(step.actor).run, step.after.miees[step.actor.slot].pending
        assert run
        assert pending
        allowed = _buffer_bytes(run.buffer, 0, CallRecord.SIZE)
        for parameter, offset in zip(pending.parameters, pending.offsets, strict=True):
            if parameter.kind in GOES_OUT:
                allowed += _buffer_bytes(run.buffer, offset, parameter.size)
        if step.changed_outside(step.written, allowed):
            yield "a call wrote outside its record and the parameters that go out"


def replies(step: Step) -> Iterator[str]:
    for old, new in step.survivors():
        if old.phase is Phase.CALLING and new.phase is not Phase.CALLING:
            run = step.after.cpu_of(new).run if new.phase is Phase.RUNNING else None
            record = run and CallRecord.unpack(step.before.ram.read(run.buffer[0]))
            if not (record and step.did("reply") and record.sequence == old.sequence):
                yield "a call ended without its reply"


def measured(step: Step) -> Iterator[str]:
    if step.kind == "fetch" and step.result and step.actor:
        address = step.given["address"]
        if address - address % PAGE_SIZE in step.actor.sharing.addresses:
            yield "a shared page was executed"
    for old, new in step.survivors():
        if old.pcrs and (old.config, old.identity) != (new.config, new.identity):
            yield "an identity changed"
        if old.pages == new.pages and new.used.keys().isdisjoint(step.written):
            continue
        touched = {page for _, page in new.pages.items() - old.pages.items()}
        touched |= {page for page in new.pages.values() if page.frame in step.written}
        for frame, permissions in touched:
            if not permissions & Permission.EXECUTE:
                continue
            contents, reason = step.after.ram.read(frame), new.code.get(frame)
            if permissions & Permission.WRITE:
                yield "a page is writable and executable"
            elif isinstance(reason, Proof):
                if root_from(contents, reason) != new.config.code_root:
                    yield "an executable page is not under the code root"
            elif reason != contents or not (step.did("add") or old.code.get(frame) == reason):
                yield "an executable page was never measured"


def sealed(step: Step) -> Iterator[str]:
    if step.actor and (arguments := step.did("unseal")):
        blob = access.read(step.before, step.actor, arguments["blob"], arguments["size"])
        root = step.before.root_secret
        if root is None or decrypt(root, step.actor.identity, blob) is None:
            yield "a blob opened for another identity or platform"


def _anchors(machine: Machine) -> dict[AnchorName, Anchor] | None:
    store = machine.anchors
    if isinstance(store, OsTable) and store.entries is not None:
        return {entry.name: entry.anchor for entry in store.entries if entry.anchor != Anchor()}
    return store.anchors if isinstance(store, OwnTable) else None


def _leases(step: Step) -> Iterator[str]:
    held = [name for miee in step.after.miees.values() for name in miee.leases]
    if len(set(held)) < len(held):
        yield "two MIEEs hold one lease"
    if any(miee.leases for miee in step.after.miees.values() if miee.phase is Phase.ENDED):
        yield "a lease outlived its MIEE"
    for old, new in step.survivors():
        if old.leases == new.leases:
            continue
        if not old.leases <= new.leases:
            yield "a lease ended before its MIEE"
        for name in (name for name in new.leases - old.leases if name.identity != old.identity):
            address = step.did("anchor_lease").get("secret")
            secret = access.read(step.before, old, address, DIGEST_SIZE) if address else None
            guard = (_anchors(step.before) or {}).get(name, Anchor()).guard
            if secret is None or hashlib.sha256(secret).digest() != guard:
                yield "another identity's anchor was leased without its secret"


def fresh(step: Step) -> Iterator[str]:
    yield from _leases(step)
    before, after = step.before.anchors, step.after.anchors
    if before == after and not step.did("anchor_swap"):
        return
    expected, found = _anchors(step.before), _anchors(step.after)
    if step.actor and expected is not None and (swap := step.did("anchor_swap")):
        name = name_at(step.before, step.actor, swap["name"])
        old = expected.get(name, Anchor())
        named = access.read(step.before, step.actor, swap["expected"], DIGEST_SIZE)
        if name not in step.actor.leases or named not in (old.current, old.pending):
            yield "an anchor was swapped without its lease, or from another hash"
        new = Anchor.unpack(access.read(step.before, step.actor, swap["anchor"], Anchor.SIZE))
        expected = {n: a for n, a in (expected | {name: new}).items() if a != Anchor()}
    if expected is not None and found is not None and expected != found:
        yield "an anchor is not what its last swap made it"
    if isinstance(before, OsTable) and isinstance(after, OsTable):
        if before.index != after.index and not step.did("anchor_swap"):
            yield "the index changed without a swap"
        if after.entries is not None:
            digest = digest_of(after.entries) if after.entries else bytes(DIGEST_SIZE)
            if digest != after.index.digest:
                yield "the table is not the one that the index anchors"


def attended(step: Step) -> Iterator[str]:
    holders = [miee for miee in step.after.miees.values() if miee.greeting]
    if len(holders) > 1 or any(miee.phase is Phase.ENDED for miee in holders):
        yield "the console has two holders, or one that has ended"
    before, after = step.before.console, step.after.console
    said = after.screen[len(before.screen) :]
    heard = before.keys[: len(before.keys) - len(after.keys)]
    old = step.actor and step.actor.greeting
    new = step.actor and step.after.miees[step.actor.slot].greeting
    if not (step.actor and new):
        if said or heard:
            yield "the console served someone who does not hold it"
        return
    banner = BANNER % (step.actor.identity.hex().encode(), new.code.ljust(CONSOLE_CODE_SIZE))
    due = banner[len(banner) - len(old.unshown if old else banner) : len(banner) - len(new.unshown)]
    own = said[len(due) :]
    if not said.startswith(due) or not PLAIN.issuperset(own):
        yield "the console showed what is neither its holder's banner nor plain text"
    was_accepted = bool(old and old.accepted)
    if new.accepted and not was_accepted and new.code not in (old.typed if old else b"") + heard:
        yield "an MIEE was accepted whose code nobody typed"
    call = step.hypercall[0]
    got = call and call.name == "console_get" and step.result != (Status.OK, (CONSOLE_NO_KEY,))
    if not new.accepted and (own or got):
        yield "bytes passed between the user and an MIEE that was not accepted"


def confined(step: Step) -> Iterator[str]:
    if not step.actor:
        return
    slot = step.actor.slot
    foreign = {frame for frame in step.written if step.before.owners.get(frame) != slot}
    if step.kind == "store" and (run := step.before.cpus[step.given["cpu"]].run):
        foreign -= set(run.shared)
    if step.moved or (foreign and not (step.did("call_out") or step.did("finish"))):
        yield "an MIEE changed memory that is not its own"
    if any(step.after.miees.get(n) != old for n, old in step.before.miees.items() if n != slot):
        yield "an MIEE changed another"


def preempted(step: Step) -> Iterator[str]:
    for old, new in zip(step.before.cpus, step.after.cpus, strict=True):
        if new.run:
            entered = old.run.entered if old.run else step.before.now
            length = step.after.miees[new.run.slot].priority * SLICE_UNIT_NS
            if step.after.now - entered >= length:
                yield "an MIEE has the CPU past the end of its slice"
    if step.kind == "interrupt" and step.after.cpus[step.given["cpu"]].run:
        yield "an interrupt did not reach the OS"


def atomic(step: Step) -> Iterator[str]:
    if not step.refused:
        return
    expected = copy.copy(step.before)
    if step.result == Outcome(Status.WRITE_FAILED):
        expected.anchors.restart()
    if step.actor:
        new = step.after.miees[step.actor.slot]
        if new.alarm != step.actor.alarm and 0 < step.actor.alarm <= step.after.now:
            return  # A tick was due, and came with the refusal.
        old_context, new_context = expected.miees[new.slot].context, new.context
    else:
        cpu = step.given["caller"].cpu
        old_context, new_context = expected.cpus[cpu].os, step.after.cpus[cpu].os
    for register in (Register.RAX, Register.RIP):
        old_context.registers[register] = new_context.registers[register]
    digests = [[m.measurement.digest() for m in s.miees.values()] for s in (expected, step.after)]
    if expected != step.after or digests[0] != digests[1]:
        yield "a refused hypercall changed something"


GUARANTEES: dict[str, Callable[[Step], Iterator[str]]] = {
    "exclusive": exclusive,
    "scrubbed": scrubbed,
    "own-pages": own_pages,
    "entry": entry,
    "copied": copied,
    "replies": replies,
    "measured": measured,
    "sealed": sealed,
    "fresh": fresh,
    "attended": attended,
    "confined": confined,
    "preempted": preempted,
    "atomic": atomic,
}


def check(step: Step) -> None:
    for name, guarantee in GUARANTEES.items():
        for message in guarantee(step):
            raise Violation(name, message)
