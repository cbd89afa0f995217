"""The RE's hypercalls that build an MIEE, give it memory and tear it down."""

from itertools import chain, islice

from .._abi.hypercalls import Status
from .._abi.monitor import (
    ABI_VERSION,
    BATCH_PAGES,
    DIGEST_SIZE,
    PRIORITY_MAX,
    SLOTS,
    Config,
    ConfigFlag,
    Permission,
)
from .._abi.utpm import PCRS
from .._measurement import measure_config, measure_page
from . import _checks as check
from . import _ownership as ownership
from ._access import permits
from ._state import Caller, Machine, Miee, Page, Phase, Refused, refuse_if
from ._switching import end, frame_is_writable


def _secret(machine: Machine) -> int:
    return int.from_bytes(machine.entropy(16), "little")


def info(machine: Machine, caller: Caller) -> tuple[int, int]:
    return ABI_VERSION, machine.features


def claim_token(machine: Machine, caller: Caller) -> int:
    refuse_if(machine.token is not None, Status.TOKEN_TAKEN)
    machine.token = _secret(machine)
    return machine.token


def create(machine: Machine, caller: Caller, token: int, priority: int, tag: int) -> int:
    check.token(machine, token)
    refuse_if(not 1 <= priority <= PRIORITY_MAX, Status.BAD_PRIORITY)
    free = [slot for slot in range(SLOTS) if slot not in machine.miees]
    refuse_if(not free, Status.NO_SLOT)

    miee = Miee(free[0], _secret(machine), caller.process.root, priority, tag)
    machine.miees[miee.slot] = miee
    return miee.handle


def donate(machine: Machine, caller: Caller, handle: int, source: int, pages: int) -> None:
    miee = check.own_miee(machine, caller, handle)
    check.alive(miee)
    check.count(pages)
    check.re_range(source, pages)
    frames = check.givable_frames(machine, caller, source, pages)

    for frame in frames:
        ownership.give_spare(machine, miee, frame)


def add(
    machine: Machine,
    caller: Caller,
    handle: int,
    source: int,
    address: int,
    pages: int,
    permissions: int,
) -> None:
    miee = check.own_miee(machine, caller, handle)
    check.in_phase(miee, Phase.BUILDING)
    check.count(pages)
    check.re_range(source, pages)
    addresses = check.miee_range(address, pages)
    valid = (*check.DATA_PERMISSIONS, check.READ_EXECUTE)
    refuse_if(permissions not in valid, Status.BAD_PERMISSIONS)
    frames = check.givable_frames(machine, caller, source, pages)
    check.empty(miee, addresses)
    check.quota(miee, addresses, new_pages=0)

    for page_address, frame in zip(addresses, frames, strict=True):
        ownership.take_tables(miee, page_address)
        ownership.give_measured(machine, miee, frame)
        ownership.set_page(miee, page_address, Page(frame, permissions))
        contents = machine.ram.read(frame)
        measure_page(miee.measurement, page_address, permissions, contents)
        if permissions & Permission.EXECUTE:
            miee.code[frame] = contents


def finalize(machine: Machine, caller: Caller, handle: int, config: int) -> int:
    miee = check.own_miee(machine, caller, handle)
    check.in_phase(miee, Phase.BUILDING)
    check.re_range(config, 1)
    (frame,) = check.os_frames(machine, caller, config, 1)
    copy = Config.unpack(machine.ram.read(frame))
    refuse_if(copy.version != ABI_VERSION or copy.flags & ~sum(ConfigFlag), Status.BAD_CONFIG)
    first, *others = copy.entries
    for entry in (first, *filter(None, others), copy.syscall_entry, copy.upcall_entry):
        refuse_if(not permits(miee, entry, 1, Permission.EXECUTE), Status.BAD_ENTRY)
    refuse_if(copy.upcall_frame % 16 or not frame_is_writable(miee, copy), Status.BAD_FRAME)

    miee.config = copy
    miee.pcrs = [measure_config(miee.measurement, copy)] + [bytes(DIGEST_SIZE)] * (PCRS - 1)
    miee.phase = Phase.READY
    return int.from_bytes(miee.identity, "little")


def reclaim(machine: Machine, caller: Caller, handle: int, source: int, pages: int) -> None:
    miee = check.own_miee(machine, caller, handle)
    check.alive(miee)
    check.count(pages)
    check.re_range(source, pages)
    frames = check.ram_frames(machine, caller, source, pages)
    refuse_if(any(frame not in miee.spare for frame in frames), Status.NOT_SPARE)
    check.distinct(frames)

    for frame in frames:
        ownership.give_back(machine, miee, frame)


def _tear_down(machine: Machine, miee: Miee) -> int:
    check.idle(miee)

    end(machine, miee)
    for frame in list(islice(chain(miee.spare, miee.used), BATCH_PAGES)):
        ownership.give_back(machine, miee, frame)
    remaining = len(miee.spare) + len(miee.used)
    if not remaining:
        del machine.miees[miee.slot]
    return remaining


def destroy(machine: Machine, caller: Caller, handle: int) -> int:
    return _tear_down(machine, check.own_miee(machine, caller, handle))


def reap(machine: Machine, caller: Caller, token: int, tag: int) -> int:
    check.token(machine, token)
    for slot in sorted(machine.miees):
        if machine.miees[slot].tag == tag:
            return _tear_down(machine, machine.miees[slot])
    raise Refused(Status.NO_SUCH_MIEE)


def survey(machine: Machine, caller: Caller, token: int, slot: int) -> tuple[int, int]:
    check.token(machine, token)
    refuse_if(slot not in machine.miees, Status.NO_SUCH_MIEE)
    miee = machine.miees[slot]
    return miee.tag, len(miee.spare) + len(miee.used)
