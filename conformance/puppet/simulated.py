"""Acts out puppet.S on the pure model, for the oracle.

Where CPUs or ports may differ, or the puppet has been made to do what nobody can follow, this
raises `Unplayable`. The suite tries each step here first, so no target is ever sent such a step.
"""

import struct
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import (
    ADDRESS_MASK,
    FLAGS_FIXED,
    GATE_ADDRESS,
    MIEE_END,
    PAGE_SIZE,
    Registers,
)
from minibox.model import Model, Permission, Register, Status, Vector
from minibox.model import _access as access
from minibox.model._shared import with_shared
from minibox.model._state import SparseRam

from .. import mix
from ..steps import Unplayable
from . import image
from .layout import (
    PUPPET_CODE,
    PUPPET_DESK,
    PUPPET_STUB,
    PUPPET_VIEWS,
    TRAPS,
    Place,
    PuppetCommand,
    PuppetDesk,
    PuppetReport,
    PuppetView,
)

FLAG_TRAP, FLAG_DIRECTION, FLAG_ALIGNMENT = 0x100, 0x400, 0x4_0000
STUB = PUPPET_STUB.to_bytes(2, "little")
_PRIVATE = PuppetDesk.OFFSETS["zero"]
_VIEWS = image.COMMAND + PuppetCommand.OFFSETS["views"]
_PLACES = frozenset(Place)
_KERNEL_START = (1 << 64) - ADDRESS_MASK - 1
_RAX, _RIP, _RFLAGS = Register.RAX, Register.RIP, Register.RFLAGS


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unplayable(otherwise)


@dataclass
class GuardedRam(SparseRam):
    """Refuses the start of each desk: what a real puppet keeps there is not acted out."""

    desks: set[int] = field(default_factory=set)

    @classmethod
    def over(cls, model: Model) -> "GuardedRam":
        assert isinstance(model.ram, SparseRam)
        started = (miee for miee in model.miees.values() if miee.sequence)
        desks = {miee.pages[PUPPET_DESK].frame for miee in started if PUPPET_DESK in miee.pages}
        return cls(model.ram.frames, desks)

    def read(self, frame: int, offset: int = 0, size: int = PAGE_SIZE) -> bytes:
        _require(frame not in self.desks or offset >= _PRIVATE, "the desk is the puppet's own")
        return super().read(frame, offset, size)

    def write(self, frame: int, offset: int, data: bytes) -> None:
        _require(frame not in self.desks or offset >= _PRIVATE, "the desk is the puppet's own")
        super().write(frame, offset, data)

    def scrub(self, frame: int) -> None:
        self.desks.discard(frame)
        super().scrub(frame)


class Puppet:
    """The MIEE that runs on one CPU. `gate` makes its hypercalls, and `events` notes the rest."""

    def __init__(
        self, model: Model, cpu: int, gate: Callable[[int, bool], None], events: set[str]
    ) -> None:
        self._model, self._cpu, self._gate, self._events = model, cpu, gate, events
        self._miee = model.running_on(cpu)
        self._registers = self._miee.context.registers

    def move(self) -> bool:
        """Act out the next instructions. True means that the puppet only waits now."""
        registers, rip = self._registers, self._registers[_RIP]
        stepping = registers[_RFLAGS] & FLAG_TRAP
        _require(not stepping or rip == Place.NOTHING, "the puppet single-steps only `nop`")
        if rip == GATE_ADDRESS:
            loops = (registers[_RAX], registers[Register.RCX]) == (Status.UNKNOWN_CALL, rip)
            self._gate(self._cpu, True)
            return loops
        _require(not MIEE_END <= rip < _KERNEL_START, "that jump's outcome is up to the port")
        if not access.permits(self._miee, rip, 1, Permission.EXECUTE):
            self._model.fetch(self._cpu, rip)
            self._events.add(Vector.PAGE.name)
            return False
        if not 0 <= rip - PUPPET_CODE < PAGE_SIZE:
            _require(self._holds(rip, STUB), "the puppet would run unknown code")
            registers[_RIP] = registers[Register.RBX]
            return False
        known = rip in _PLACES and self._holds(PUPPET_CODE, image.code())
        _require(known, "the puppet would run unknown code")
        return self._execute(Place(rip))

    def _execute(self, place: Place) -> bool:
        registers, context = self._registers, self._miee.context
        match place:
            case _ if place <= Place.DONE:
                self._report(place)
            case _ if place in TRAPS:
                self._trap(TRAPS[place])
            case Place.REPLIED:
                self._obey()
            case Place.SPIN:
                return True
            case Place.WAIT:
                registers[_RAX], registers[Register.RCX] = registers[Register.RBX], Place.WAITED
                self._gate(self._cpu, True)
            case Place.WAITED:
                registers[Register.RCX] = registers[_RAX]
                registers[_RIP] = Place.WAIT if registers[_RAX] else Place.DONE
                return registers[_RAX] != Status.OK
            case Place.NOTHING if registers[_RFLAGS] & FLAG_TRAP:
                self._trap(Vector.DEBUG)
            case Place.NOTHING:
                registers[_RIP] = Place.DONE
            case Place.LOAD | Place.LOAD_FS | Place.LOAD_GS:
                base = {Place.LOAD_FS: context.fs, Place.LOAD_GS: context.gs}.get(place, 0)
                self._load((base + registers[Register.RSI]) & mix.WORD)
            case Place.STORE:
                self._store(registers[Register.RDI])
            case Place.COPY:
                self._copy()
            case Place.SYSCALL:
                registers[Register.RCX], registers[Register.R11] = place + 2, registers[_RFLAGS]
                registers[_RIP] = self._miee.config.syscall_entry
        return False

    def _read(self, address: int, size: int) -> bytes:
        readable = access.permits(self._miee, address, size, Permission.READ)
        _require(readable, "the puppet would fault in the middle of its work")
        return access.read(self._model, self._miee, address, size)

    def _holds(self, address: int, expected: bytes) -> bool:
        return self._read(address, len(expected)) == expected

    def _trap(self, vector: Vector) -> None:
        self._registers[_RIP] += vector in (Vector.BREAKPOINT, Vector.DEBUG)
        self._model.fault(self._cpu, vector)
        self._events.add(vector.name)

    def _check_word(self, address: int) -> None:
        checked = self._registers[_RFLAGS] & FLAG_ALIGNMENT
        _require(not (checked and address % 8), "emulators do not check alignment")
        straddles = any(0 < edge - address < 8 for edge in (1 << 47, _KERNEL_START, 1 << 64))
        _require(not straddles, "CPUs differ on an access that is only partly canonical")

    def _finish(self, succeeded: bool, address: int) -> None:
        if succeeded:
            self._registers[_RIP] = Place.DONE
        else:
            canonical = not ADDRESS_MASK < address < _KERNEL_START
            self._events.add((Vector.PAGE if canonical else Vector.PROTECTION).name)

    def _load(self, address: int) -> None:
        self._check_word(address)
        _require(not MIEE_END - 8 < address <= ADDRESS_MASK, "that load is up to the port")
        _require(not -8 < address - PUPPET_DESK < PAGE_SIZE, "the desk is the puppet's own")
        loaded = self._model.load(self._cpu, address, 8)
        if loaded is not None:
            self._registers[_RAX] = int.from_bytes(loaded, "little")
            self._events.add("DATA" if any(loaded) else "ZEROS")
        self._finish(loaded is not None, address)

    def _store(self, address: int) -> None:
        self._check_word(address)
        word = self._registers[_RAX].to_bytes(8, "little")
        self._finish(self._model.store(self._cpu, address, word), address)

    def _copy(self) -> None:
        registers = self._registers
        source, target, size = (registers[r] for r in (Register.RSI, Register.RDI, Register.RCX))
        plain = source == image.DATA and not registers[_RFLAGS] & FLAG_DIRECTION
        seen = with_shared(self._model, self._miee)
        writable = plain and access.permits(seen, target, size, Permission.WRITE)
        _require(writable, "CPUs differ on how much of a faulting copy is done")
        self._finish(self._model.store(self._cpu, target, self._read(source, size)), target)
        registers[Register.RSI] += size
        registers[Register.RDI] += size
        registers[Register.RCX] = 0

    def _report(self, place: Place) -> None:
        if not access.permits(self._miee, PUPPET_DESK, PAGE_SIZE, Permission.WRITE):
            self._model.store(self._cpu, image.REPORT + Registers.OFFSETS["rip"], bytes(8))
            return
        start = _PRIVATE if self._miee.sequence else 0
        desks = (image.desk(avx)[start:] for avx in (False, True))
        intact = any(self._holds(PUPPET_DESK + start, desk) for desk in desks)
        intact &= self._holds(image.REPORT + PuppetReport.OFFSETS["stray"], bytes(8))
        _require(intact, "the desk is the puppet's own")
        views = self._read(_VIEWS, PUPPET_VIEWS * PuppetView.SIZE)
        digests = [
            mix.digest(self._read(address + n * PAGE_SIZE, PAGE_SIZE) for n in range(pages))
            for address, pages in struct.iter_unpack(f"<{PuppetView.FORMAT}", views)
        ]
        report = self._registers.tobytes() + struct.pack(f"<{1 + len(digests)}Q", 0, *digests)
        assert len(report) == PuppetReport.SIZE
        self._model.store(self._cpu, image.REPORT, report)
        self._events.add(place.name)

        self._registers[_RFLAGS] = FLAGS_FIXED
        self._registers[Register.RCX] = Place.REPLIED
        self._call("call_out", image.DESCRIPTOR)

    def _obey(self) -> None:
        if self._registers[_RAX] != Status.OK:
            self._call("exit", self._registers[_RAX])
            return
        offset = PuppetCommand.OFFSETS["registers"]
        self._registers[:] = array("Q", self._read(image.COMMAND + offset, Registers.SIZE))
        # The seed stands for the vector state, so that the model's invariants watch that too.
        self._miee.context.vector = self._read(image.COMMAND + offset + Registers.SIZE, 8)

    def _call(self, name: str, argument: int) -> None:
        self._registers[_RAX], self._registers[Register.RDI] = BY_NAME[name].number, argument
        self._gate(self._cpu, False)
