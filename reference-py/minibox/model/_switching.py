"""Giving a CPU to an MIEE and taking it back, and entering the MIEE's upcall.

Each world keeps its own `Context`. Only `deliver` writes to one on behalf of the other.
"""

from collections.abc import Iterable, Sequence

from .._abi.hypercalls import Status
from .._abi.monitor import (
    FLAGS_FIXED,
    FLAGS_USER,
    MIEE_END,
    SLICE_UNIT_NS,
    Cause,
    Config,
    Frame,
    Permission,
    Registers,
    Stop,
)
from . import _access as access
from ._state import Context, Machine, Miee, Phase, Register, Run

ARGUMENTS = (Register.RDI, Register.RSI, Register.RDX, Register.R10, Register.R8, Register.R9)


def deliver(context: Context, status: Status, results: Iterable[int] = ()) -> None:
    """Complete a hypercall."""
    context.registers[Register.RAX] = status
    for register, word in zip(ARGUMENTS, results, strict=False):
        context.registers[register] = word


def enter(machine: Machine, cpu: int, miee: Miee, lent: Sequence[int]) -> None:
    deadline = machine.now + miee.priority * SLICE_UNIT_NS
    split = len(lent) - miee.sharing.pages
    buffer, shared = tuple(lent[:split]), tuple(lent[split:])
    machine.cpus[cpu].run = Run(miee.slot, buffer, machine.now, deadline, shared)
    miee.phase = Phase.RUNNING
    tick_if_due(machine, miee)


def leave(machine: Machine, miee: Miee, stop: Stop, value: int = 0) -> None:
    """End the RE's hypercall in which the MIEE is running."""
    cpu = machine.cpu_of(miee)
    cpu.run = None
    deliver(cpu.os, Status.OK, (stop, value))
    if stop is Stop.CALLED:
        miee.phase = Phase.CALLING
    elif stop is Stop.PREEMPTED:
        miee.phase = Phase.PREEMPTED
    elif stop is Stop.FINISHED:
        miee.phase = Phase.READY
    else:
        end(machine, miee)


def end(machine: Machine, miee: Miee) -> None:
    """Make sure that an idle MIEE never runs again. It keeps its frames until they are taken."""
    miee.phase = Phase.ENDED
    miee.context = Context()
    miee.pending = None
    for name in miee.leases:
        machine.anchors.unlock(name)
    miee.leases = frozenset()
    miee.greeting = None
    for forgotten in (miee.pages, miee.tables, miee.changed, miee.code, miee.pcrs):
        forgotten.clear()


def sanitize_flags(flags: int) -> int:
    return flags & FLAGS_USER | FLAGS_FIXED


def frame_is_writable(miee: Miee, config: Config) -> bool:
    return access.permits(miee, config.upcall_frame, Frame.SIZE, Permission.WRITE)


def upcall(machine: Machine, miee: Miee, cause: Cause, vector: int = 0, address: int = 0) -> None:
    if miee.in_upcall or not frame_is_writable(miee, miee.config):
        leave(machine, miee, Stop.FAULTED)
        return
    registers = miee.context.registers
    registers[Register.RFLAGS] = sanitize_flags(registers[Register.RFLAGS])
    frame = Frame(Registers(*registers), cause, vector, address)
    access.write(machine, miee, miee.config.upcall_frame, frame.pack())
    miee.in_upcall = True
    registers[Register.RIP] = miee.config.upcall_entry
    registers[Register.RSP] = registers[Register.RDI] = miee.config.upcall_frame
    registers[Register.RFLAGS] = FLAGS_FIXED


def tick_if_due(machine: Machine, miee: Miee) -> None:
    due = miee.phase is Phase.RUNNING and 0 < miee.alarm <= machine.now
    if due and not miee.in_upcall and miee.context.registers[Register.RIP] < MIEE_END:
        miee.alarm = 0
        upcall(machine, miee, Cause.TICK)
