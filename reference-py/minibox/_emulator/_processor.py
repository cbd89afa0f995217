"""Executes an MIEE's instructions, and turns what they do into steps of the model."""

import os
import re
import time

from .._abi.monitor import GATE_ADDRESS, Permission, Vector
from ..model import _access as access
from ..model._model import Model
from ..model._shared import shared_pages
from ..model._state import Miee, Register
from ._engine import DEADLINE, Engine
from ._ram import FlatRam
from ._tables import MONITOR_FRAMES, Tables

_INT = 0xCD
_DIVISION = re.compile(rb"[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67]*[\xf6\xf7]")


class Processor:
    """A model with a CPU. The OS's frames start at `model.os_frames.start`."""

    def __init__(self, os_frames: int, root_secret: bytes | None, features: int = 0) -> None:
        frames = MONITOR_FRAMES + os_frames
        self.ram = FlatRam(frames)
        self.model = Model(
            frames,
            monitor_frames=MONITOR_FRAMES,
            features=features,
            root_secret=root_secret,
            entropy=os.urandom,
            ram=self.ram,
            checked=False,
        )
        self._tables = Tables(self.ram)
        self._engine = Engine(self.ram)
        self._loaded: Miee | None = None

    def catch_up(self) -> None:
        """Advance the model's time to the host's. Do it before an entry, which starts a slice."""
        self.model.advance(max(0, time.monotonic_ns() - self.model.now))

    def run(self, cpu: int) -> None:
        """Run the MIEE that the model has on this CPU until it stops."""
        while self.model.cpus[cpu].run:
            self.step(cpu)

    def step(self, cpu: int) -> None:
        """Run it until its next hypercall, fault, alarm or the end of its slice."""
        model = self.model
        miee, run = model.running_on(cpu), model.cpus[cpu].run
        assert run
        self._load(miee)
        waits_for_tick = miee.alarm and not miee.in_upcall
        deadline = min(run.deadline, miee.alarm) if waits_for_tick else run.deadline
        event = self._engine.run(miee.context, miee.config.syscall_entry, deadline)

        if event == Vector.OPCODE and miee.context.registers[Register.RIP] == GATE_ADDRESS:
            # If the slice has run out, the MIEE stays at the gate and traps again when resumed.
            self.catch_up()
            if model.cpus[cpu].run:
                model.gate(cpu)
            return
        if event != DEADLINE:
            self._fault(cpu, miee, event)
        self.catch_up()

    def patch(self, address: int, data: bytes) -> None:
        """Change the only MIEE's memory, as the host can. It is no step of the model."""
        (miee,) = self.model.miees.values()
        if access.permits(miee, address, len(data), Permission.READ):
            access.write(self.model, miee, address, data)
            self._engine.flush_code()

    def _load(self, miee: Miee) -> None:
        stale_entries, stale_code = self._tables.mirror(miee) if miee.changed else (False, False)
        if miee.sharing.addresses:
            stale_entries |= self._tables.mirror_shared(miee, shared_pages(self.model, miee))
        if stale_code:
            self._engine.flush_code()
        if self._loaded is not miee:
            self._engine.reset(self._tables.root(miee))
            self._loaded = miee
        elif stale_entries:
            self._engine.flush_tlb(self._tables.root(miee))

    def _fault(self, cpu: int, miee: Miee, vector: int) -> None:
        address = self._engine.fault_address()
        self._loaded = None
        if self._is_closed_gate(miee, vector, address):
            miee.context.registers[Register.RIP] -= 2
            vector = Vector.PROTECTION
        self.model.fault(cpu, vector, address or 0)

    def _is_closed_gate(self, miee: Miee, vector: int, address: int | None) -> bool:
        """Tell whether this was an `int` that Linux's descriptor table would refuse to ring 3.

        Unicorn reports one like the exception of that number, with RIP just past it.
        """
        rip = miee.context.registers[Register.RIP]
        if vector in (Vector.BREAKPOINT, Vector.OVERFLOW, Vector.OPCODE) or address is not None:
            return False
        if vector == Vector.DIVIDE and _DIVISION.match(self._code(miee, rip, 15)):
            return False
        return self._code(miee, rip - 2, 2) == bytes([_INT, vector])

    def _code(self, miee: Miee, address: int, size: int) -> bytes:
        end = access.first_denied(miee, address, size, Permission.EXECUTE)
        return access.read(self.model, miee, address, size if end is None else end - address)
