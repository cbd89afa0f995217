"""The hypercalls that run an MIEE and carry its calls to the RE and back."""

from array import array

from .._abi.hypercalls import Status
from .._abi.monitor import (
    ADDRESS_MASK,
    BUFFER_PAGES,
    ENTRIES,
    FLAGS_FIXED,
    PAGE_SIZE,
    PARAMETER_ALIGNMENT,
    CallRecord,
    Descriptor,
    Kind,
    Parameter,
    Permission,
    Registers,
    Stop,
)
from . import _access as access
from . import _checks as check
from ._state import Caller, Machine, Miee, PendingCall, Phase, Register, refuse_if
from ._switching import deliver, enter, frame_is_writable, leave, sanitize_flags

GOES_OUT = frozenset({Kind.OUT, Kind.OUT_IN})
COMES_IN = frozenset({Kind.IN, Kind.OUT_IN})
_HAS_BYTES = GOES_OUT | COMES_IN


def _check_entry(
    machine: Machine, caller: Caller, handle: int, phase: Phase, buffer: int, pages: int
) -> tuple[Miee, list[int]]:
    miee = check.own_miee(machine, caller, handle)
    check.idle(miee)
    check.in_phase(miee, phase)
    check.count(pages, BUFFER_PAGES)
    check.re_range(buffer, pages)
    return miee, check.lent_frames(machine, caller, miee, buffer, pages)


def start(
    machine: Machine, caller: Caller, handle: int, buffer: int, pages: int, entry: int
) -> None:
    miee, frames = _check_entry(machine, caller, handle, Phase.READY, buffer, pages)
    refuse_if(entry >= ENTRIES or not miee.config.entries[entry], Status.BAD_ENTRY)

    registers = Registers(rip=miee.config.entries[entry], rflags=FLAGS_FIXED)
    miee.context.registers[:] = array("Q", registers.pack())
    enter(machine, caller.cpu, miee, frames)


def resume(machine: Machine, caller: Caller, handle: int, buffer: int, pages: int) -> None:
    miee, frames = _check_entry(machine, caller, handle, Phase.PREEMPTED, buffer, pages)

    enter(machine, caller.cpu, miee, frames)


def _record_field(header: bytes, name: str) -> int:
    offset = CallRecord.OFFSETS[name]
    return int.from_bytes(header[offset : offset + 8], "little")


def reply(machine: Machine, caller: Caller, handle: int, buffer: int, pages: int) -> None:
    miee, frames = _check_entry(machine, caller, handle, Phase.CALLING, buffer, pages)
    pending = miee.pending
    assert pending
    refuse_if(pending.size > pages * PAGE_SIZE, Status.BUFFER_TOO_SMALL)
    header = machine.ram.read(frames[0], 0, CallRecord.SIZE)
    refuse_if(_record_field(header, "sequence") != miee.sequence, Status.BAD_SEQUENCE)

    for parameter, offset in zip(pending.parameters, pending.offsets, strict=True):
        if parameter.kind in COMES_IN:
            data = access.read_buffer(machine, frames, offset, parameter.size)
            access.write(machine, miee, parameter.value, data)
    miee.pending = None
    deliver(miee.context, Status.OK, [_record_field(header, "result")])
    enter(machine, caller.cpu, miee, frames)


def _is_well_formed(parameter: Parameter) -> bool:
    if parameter.kind == Kind.NONE:
        return parameter.size == parameter.value == 0
    if parameter.kind == Kind.INTEGER:
        return parameter.size == 0
    return parameter.kind in _HAS_BYTES


def _lay_out(parameters: tuple[Parameter, ...]) -> PendingCall:
    offsets, end = [], CallRecord.SIZE
    for parameter in parameters:
        offsets.append(end)
        end += parameter.size + -parameter.size % PARAMETER_ALIGNMENT
    return PendingCall(parameters, tuple(offsets), end)


def call_out(machine: Machine, miee: Miee, descriptor: int) -> None:
    access.check_readable(miee, descriptor, Descriptor.SIZE)
    call = Descriptor.unpack(access.read(machine, miee, descriptor, Descriptor.SIZE))
    refuse_if(not all(map(_is_well_formed, call.parameters)), Status.BAD_PARAMETER)
    run = machine.cpu_of(miee).run
    assert run
    pending = _lay_out(call.parameters)
    refuse_if(pending.size > len(run.buffer) * PAGE_SIZE, Status.BUFFER_TOO_SMALL)
    for parameter in call.parameters:
        if parameter.kind in _HAS_BYTES:
            needed = Permission.WRITE if parameter.kind in COMES_IN else Permission.READ
            permitted = access.permits(miee, parameter.value, parameter.size, needed)
            refuse_if(not permitted, Status.BAD_BYTES)

    miee.pending = pending
    miee.sequence += 1
    placed = list(zip(call.parameters, pending.offsets, strict=True))
    # The RE learns offsets in its own buffer, never the MIEE's addresses.
    shown = tuple(Parameter(p.kind, p.size, at) if p.kind in _HAS_BYTES else p for p, at in placed)
    record = CallRecord(miee.sequence, call.number, 0, shown)
    access.write_buffer(machine, run.buffer, 0, record.pack())
    for parameter, offset in placed:
        if parameter.kind in GOES_OUT:
            data = access.read(machine, miee, parameter.value, parameter.size)
            access.write_buffer(machine, run.buffer, offset, data)
    leave(machine, miee, Stop.CALLED)


def exit(machine: Machine, miee: Miee, value: int) -> None:
    leave(machine, miee, Stop.EXITED, value)


def set_tls(machine: Machine, miee: Miee, fs: int, gs: int) -> None:
    refuse_if(max(fs, gs) > ADDRESS_MASK, Status.BAD_BASE)

    miee.context.fs, miee.context.gs = fs, gs


def upcall_return(machine: Machine, miee: Miee) -> None:
    refuse_if(not miee.in_upcall, Status.NOT_IN_UPCALL)
    refuse_if(not frame_is_writable(miee, miee.config), Status.BAD_FRAME)

    registers = miee.context.registers
    registers[:] = array("Q", access.read(machine, miee, miee.config.upcall_frame, Registers.SIZE))
    registers[Register.RIP] &= ADDRESS_MASK
    registers[Register.RFLAGS] = sanitize_flags(registers[Register.RFLAGS])
    miee.in_upcall = False


def clock(machine: Machine, miee: Miee) -> int:
    return machine.now


def set_alarm(machine: Machine, miee: Miee, nanoseconds: int) -> None:
    miee.alarm = nanoseconds
