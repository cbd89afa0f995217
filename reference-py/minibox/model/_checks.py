"""The failure conditions that several hypercalls share. None of these changes anything."""

from collections.abc import Sequence

from .._abi.hypercalls import Status
from .._abi.monitor import BATCH_PAGES, MIEE_END, MIEE_START, PAGE_SIZE, RE_END, Permission
from ._ownership import missing_tables
from ._state import Caller, Machine, Miee, Phase, Refused, refuse_if

READ_WRITE = Permission.READ | Permission.WRITE
READ_EXECUTE = Permission.READ | Permission.EXECUTE
DATA_PERMISSIONS = (0, Permission.READ, READ_WRITE)


def token(machine: Machine, given: int) -> None:
    refuse_if(given != machine.token, Status.BAD_TOKEN)


def own_miee(machine: Machine, caller: Caller, handle: int) -> Miee:
    for miee in machine.miees.values():
        if miee.handle == handle:
            refuse_if(miee.root != caller.process.root, Status.WRONG_PROCESS)
            return miee
    raise Refused(Status.BAD_HANDLE)


def idle(miee: Miee) -> None:
    refuse_if(miee.phase is Phase.RUNNING, Status.BUSY)


def alive(miee: Miee) -> None:
    refuse_if(miee.phase is Phase.ENDED, Status.ENDED)


def in_phase(miee: Miee, phase: Phase) -> None:
    alive(miee)
    refuse_if(miee.phase is not phase, Status.WRONG_STATE)


def count(pages: int, limit: int = BATCH_PAGES) -> None:
    refuse_if(not 1 <= pages <= limit, Status.BAD_COUNT)


def re_range(address: int, pages: int) -> None:
    refuse_if(address % PAGE_SIZE or address + pages * PAGE_SIZE > RE_END, Status.BAD_RE_RANGE)


def miee_range(address: int, pages: int) -> range:
    """Return the address of each page."""
    end = address + pages * PAGE_SIZE
    refuse_if(address % PAGE_SIZE or address < MIEE_START or end > MIEE_END, Status.BAD_RANGE)
    return range(address, end, PAGE_SIZE)


def _translate(machine: Machine, caller: Caller, address: int, pages: int) -> list[int]:
    frames: list[int] = []
    page = address // PAGE_SIZE
    while len(frames) < pages:
        mapping, end = caller.process.lookup(page)
        if mapping is None or mapping.frame is None or not mapping.user_writable:
            raise Refused(Status.NOT_MAPPED)
        if mapping.table is not None and not machine.is_os_frame(mapping.table):
            raise Refused(Status.NOT_MAPPED)
        first = mapping.frame + page - mapping.page
        frames += range(first, first + min(end - page, pages - len(frames)))
        page = end
    return frames


def _in_ram(machine: Machine, frames: list[int]) -> list[int]:
    ram = machine.os_frames
    refuse_if(min(frames) not in ram or max(frames) not in ram, Status.NOT_RAM)
    return frames


def _unowned(machine: Machine, frames: list[int]) -> list[int]:
    refuse_if(not machine.owners.keys().isdisjoint(frames), Status.PAGE_IN_USE)
    return frames


def ram_frames(machine: Machine, caller: Caller, address: int, pages: int) -> list[int]:
    """Translate an RE range to frames of ordinary RAM, whoever owns them."""
    return _in_ram(machine, _translate(machine, caller, address, pages))


def os_frames(machine: Machine, caller: Caller, address: int, pages: int) -> list[int]:
    """Translate an RE range to frames that the OS owns."""
    return _unowned(machine, ram_frames(machine, caller, address, pages))


def lent_frames(machine: Machine, caller: Caller, miee: Miee, buffer: int, pages: int) -> list[int]:
    """Translate what an entry lends: the buffer, and after it the shared pages."""
    frames = _translate(machine, caller, buffer, pages)
    frames += _translate(machine, caller, miee.sharing.source, miee.sharing.pages)
    return _unowned(machine, _in_ram(machine, frames))


def os_frame(machine: Machine, caller: Caller, address: int) -> int:
    """Check and translate one page, which the monitor reads or writes at once."""
    re_range(address, 1)
    return os_frames(machine, caller, address, 1)[0]


def distinct(frames: Sequence[int]) -> None:
    refuse_if(len(set(frames)) < len(frames), Status.PAGE_REPEATED)


def givable_frames(machine: Machine, caller: Caller, address: int, pages: int) -> list[int]:
    """Translate an RE range to frames that the caller may give away."""
    frames = os_frames(machine, caller, address, pages)
    lent = {frame for cpu in machine.cpus if cpu.run for frame in cpu.run.buffer + cpu.run.shared}
    refuse_if(not lent.isdisjoint(frames), Status.PAGE_LENT)
    distinct(frames)
    return frames


def empty(miee: Miee, addresses: range) -> None:
    refuse_if(not miee.pages.keys().isdisjoint(addresses), Status.ADDRESS_IN_USE)
    refuse_if(any(at in addresses for at in miee.sharing.addresses), Status.ADDRESS_IN_USE)


def mapped(miee: Miee, addresses: range) -> None:
    refuse_if(any(address not in miee.pages for address in addresses), Status.ADDRESS_EMPTY)


def quota(miee: Miee, addresses: range, new_pages: int) -> None:
    needed = new_pages + len(missing_tables(miee, addresses))
    refuse_if(needed > len(miee.spare), Status.NO_MEMORY)
