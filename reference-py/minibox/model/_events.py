"""What happens to a machine besides hypercalls: accesses, faults, interrupts, time and restarts."""

from .._abi.monitor import ADDRESS_MASK, PAGE_SIZE, Cause, Permission, Stop, Vector
from . import _access as access
from . import _ownership as ownership
from ._shared import with_shared
from ._state import Cpu, Machine, Miee, Phase
from ._switching import end, leave, tick_if_due, upcall


def fault(machine: Machine, cpu: int, vector: int, address: int = 0) -> None:
    """The instruction of the MIEE that runs on this CPU raises an exception."""
    miee = machine.running_on(cpu)
    upcall(machine, miee, Cause.FAULT, vector, address if vector == Vector.PAGE else 0)


def _is_canonical(address: int) -> bool:
    return address <= ADDRESS_MASK or address >= (1 << 64) - ADDRESS_MASK - 1


def _seen_from(machine: Machine, cpu: int) -> Miee:
    return with_shared(machine, machine.running_on(cpu))


def _faults(machine: Machine, cpu: int, address: int, size: int, permission: int) -> bool:
    denied = access.first_denied(_seen_from(machine, cpu), address, size, permission)
    if denied is not None:
        fault(machine, cpu, Vector.PAGE if _is_canonical(denied) else Vector.PROTECTION, denied)
    return denied is not None


def load(machine: Machine, cpu: int, address: int, size: int) -> bytes | None:
    """The running MIEE reads its memory. If it may not, it faults and the result is None."""
    if _faults(machine, cpu, address, size, Permission.READ):
        return None
    return access.read(machine, _seen_from(machine, cpu), address, size)


def store(machine: Machine, cpu: int, address: int, data: bytes) -> bool:
    """The running MIEE writes its memory. If it may not, it faults and nothing is written."""
    if _faults(machine, cpu, address, len(data), Permission.WRITE):
        return False
    access.write(machine, _seen_from(machine, cpu), address, data)
    return True


def fetch(machine: Machine, cpu: int, address: int) -> bool:
    """The running MIEE executes from an address. If it may not, it faults."""
    return not _faults(machine, cpu, address, 1, Permission.EXECUTE)


def interrupt(machine: Machine, cpu: int) -> None:
    """An interrupt of the OS arrives. It ends any run on this CPU, unseen by the MIEE."""
    if machine.cpus[cpu].run:
        leave(machine, machine.running_on(cpu), Stop.PREEMPTED)


def advance(machine: Machine, nanoseconds: int) -> None:
    """Time passes: slices run out and alarms fall due."""
    if nanoseconds < 0:
        raise ValueError("time never goes back")
    machine.now += nanoseconds
    for cpu in machine.cpus:
        if cpu.run and machine.now >= cpu.run.deadline:
            leave(machine, machine.miees[cpu.run.slot], Stop.PREEMPTED)
        elif cpu.run:
            tick_if_due(machine, machine.miees[cpu.run.slot])


def _within_frame(offset: int, size: int) -> None:
    if not 0 <= offset <= offset + size <= PAGE_SIZE:
        raise ValueError("an access must stay within one frame")


def _touch(machine: Machine, frame: int) -> None:
    if frame not in machine.owners:
        return
    miee = machine.miees[machine.owners[frame]]
    if miee.phase is Phase.RUNNING:
        leave(machine, miee, Stop.KILLED)
    end(machine, miee)
    ownership.give_back(machine, miee, frame)


def os_read(machine: Machine, frame: int, offset: int = 0, size: int = PAGE_SIZE) -> bytes:
    """A CPU of the OS reads a frame. That ends an MIEE that owns it, and finds zeros."""
    _within_frame(offset, size)
    _touch(machine, frame)
    return machine.ram.read(frame, offset, size) if machine.is_os_frame(frame) else bytes(size)


def os_write(machine: Machine, frame: int, offset: int, data: bytes) -> None:
    """A CPU of the OS writes a frame. That ends an MIEE that owns it, and lands on zeros."""
    _within_frame(offset, len(data))
    _touch(machine, frame)
    if machine.is_os_frame(frame):
        machine.ram.write(frame, offset, data)


def dma_read(machine: Machine, frame: int, offset: int = 0, size: int = PAGE_SIZE) -> bytes | None:
    """A device reads a frame. Unless the OS owns it, the access is dropped: the result is None."""
    _within_frame(offset, size)
    return machine.ram.read(frame, offset, size) if machine.is_os_frame(frame) else None


def dma_write(machine: Machine, frame: int, offset: int, data: bytes) -> None:
    """A device writes a frame. Unless the OS owns it, the access is dropped."""
    _within_frame(offset, len(data))
    if machine.is_os_frame(frame):
        machine.ram.write(frame, offset, data)


def restart(machine: Machine) -> None:
    """The OS restarts the machine. Every MIEE is wiped first."""
    for miee in machine.miees.values():
        end(machine, miee)
        for frame in [*miee.spare, *miee.used]:
            ownership.give_back(machine, miee, frame)
    machine.miees.clear()
    machine.cpus = [Cpu() for _ in machine.cpus]
    machine.token = None
    machine.anchors.restart()
