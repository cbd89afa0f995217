"""The agent's operations, done to a model. The oracle and the target `model` both build on this."""

import abc
import functools
import struct
from collections.abc import Sequence
from itertools import repeat

from minibox._abi.anchors import AnchorChange
from minibox._abi.hypercalls import BY_NAME, BY_NUMBER, RESULT_WORDS
from minibox._abi.monitor import PAGE_SIZE
from minibox.model import Caller, Model, Process, Refused, Register, Status, Stop
from minibox.model._stores import OsTable, OwnTable
from minibox.model._switching import ARGUMENTS

from . import mix, wire
from .steps import Unplayable
from .target import Operation
from .wire import BY_DEVICE, POOL_END, POOL_FIRST, WireKind, WireRights

ENTRY_USER_WRITABLE, ENTRY_LARGE, ENTRY_FRAME = 0x7, 0x80, 0xF_FFFF_FFFF_F000
ENTERING = {BY_NAME[name].number for name in ("start", "resume", "reply")}
_TABLE_ENTRIES = 512
_METHODS = {kind: f"_{kind.name.lower()}" for kind in WireKind}


class ModelAgent(abc.ABC):
    """Each operation is the method that is named after its `WireKind`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.processes: list[Process] = []
        self.unmap_all()

    @abc.abstractmethod
    def run(self, cpu: int) -> bool:
        """Run the MIEE on a CPU until it stops. Return whether more time could take it further."""

    @abc.abstractmethod
    def run_into_loop(self, cpu: int) -> None:
        """Let the MIEE on a CPU reach its loop, and leave it running."""

    def do(self, operation: Operation) -> bytes:
        result: bytes | None = getattr(self, _METHODS[operation.kind])(operation.body)
        return result or b""

    def unmap_all(self) -> None:
        self.processes = [Process(root=PAGE_SIZE * (n + 1)) for n in range(wire.PROCESSES)]

    def frame(self, page: int) -> int:
        ram = self.model.os_frames
        if page >= POOL_FIRST:
            return page - POOL_FIRST + ram.start
        return 1 if page == wire.MONITOR_PAGE else ram.stop

    def vmcall(self, call: wire.WireCall, number: int) -> None:
        registers = self.model.cpus[call.cpu].os.registers
        registers[Register.RAX] = number
        for register, word in zip(ARGUMENTS, call.arguments, strict=True):
            registers[register] = word
        self.model.vmcall(Caller(self.processes[call.process], call.cpu))

    def outcome(self, cpu: int) -> bytes:
        registers = self.model.cpus[cpu].os.registers
        results = tuple(registers[register] for register in ARGUMENTS[:RESULT_WORDS])
        return wire.WireOutcome(registers[Register.RAX], results).pack()

    def _call(self, body: bytes) -> bytes:
        call = wire.WireCall.unpack(body)
        self.vmcall(call, call.number)
        while self.model.cpus[call.cpu].run and self.run(call.cpu) and call.persist:
            if self.model.stopped(call.cpu) == (Status.OK, (Stop.PREEMPTED, 0)):
                self.vmcall(call, BY_NAME["resume"].number)
        return self.outcome(call.cpu)

    def _during(self, body: bytes) -> bytes:
        call = wire.WireCall.unpack(body)
        other = wire.WireOperation.unpack(body, call.SIZE)
        self.vmcall(call, call.number)
        self.run_into_loop(call.cpu)
        result = self.do(Operation(WireKind(other.kind), body[call.SIZE + other.SIZE :]))
        self.model.interrupt(call.cpu)
        return self.outcome(call.cpu) + result

    def _race(self, body: bytes) -> bytes:
        """A model takes one step at a time, so the seeds choose which call comes first."""
        calls = [body[: wire.WireCall.SIZE], body[wire.WireCall.SIZE :]]
        for call in sorted(calls, key=lambda each: wire.WireCall.unpack(each).seed):
            self._call(call)
        return self.outcome(0) + self.outcome(1)

    def _map(self, body: bytes) -> None:
        new = wire.WireMap.unpack(body)
        frame = self.frame(new.page) if new.rights == WireRights.WRITABLE else None
        self.processes[new.process].map(new.address, frame, new.pages)

    def _entry(self, body: bytes) -> None:
        entry = wire.WireEntry.unpack(body)
        process, pages = self.processes[entry.process], _TABLE_ENTRIES ** (entry.level - 1)
        start = entry.address - entry.address % (pages * PAGE_SIZE)
        frame = self.frame((entry.bits & ENTRY_FRAME) // PAGE_SIZE)
        process.map(start, None, pages)
        if entry.keep or ~entry.bits & ENTRY_USER_WRITABLE:
            return
        if entry.bits & ENTRY_LARGE:
            # Bit 12 of a large page's entry selects a memory type, and is no part of the address.
            first = (entry.bits & ENTRY_FRAME) // PAGE_SIZE & -pages
            if entry.level < 4:
                process.map(start, first - POOL_FIRST + self.model.os_frames.start, pages)
            return
        if entry.level != 2:
            raise Unplayable("only a table of 4 KiB pages can be linked")
        for index, (word,) in enumerate(struct.iter_unpack("<Q", self.model.ram.read(frame))):
            if not ~word & ENTRY_USER_WRITABLE:
                mapped = self.frame((word & ENTRY_FRAME) // PAGE_SIZE)
                process.map(start + index * PAGE_SIZE, mapped, table=frame)

    def _read(self, body: bytes) -> bytes:
        access = wire.WireAccess.unpack(body)
        read = self.model.dma_read if access.by == BY_DEVICE else self.model.os_read
        return read(self.frame(access.page), access.offset, access.size) or bytes(access.size)

    def _write(self, body: bytes) -> None:
        access = wire.WireAccess.unpack(body)
        write = self.model.dma_write if access.by == BY_DEVICE else self.model.os_write
        write(self.frame(access.page), access.offset, body[access.SIZE :])

    def _fill(self, body: bytes) -> None:
        fill = wire.WireFill.unpack(body)
        for page in range(fill.page, fill.page + fill.pages):
            if not self.model.is_os_frame(self.frame(page)):
                raise Unplayable("the OS can fill only its own pages")
            self.model.ram.write(self.frame(page), 0, mix.pattern(fill.seed, page))

    def _advance(self, body: bytes) -> None:
        self.model.advance(int.from_bytes(body, "little"))

    def _restart(self, body: bytes) -> None:
        self.model.restart()

    def _storage(self, body: bytes) -> None:
        state, store = wire.WireStorage.unpack(body), self.model.anchors
        assert isinstance(store, OwnTable | OsTable)
        store.failing, store.damaged = bool(state.failing), bool(state.damaged)
        if isinstance(store, OsTable) and body[state.SIZE :]:
            store.index = AnchorChange.unpack(body, state.SIZE)

    def _type(self, body: bytes) -> None:
        self.model.console.room = int.from_bytes(body[:4], "little")
        self.model.console.keys += body[4:]

    def _screen(self, body: bytes) -> bytes:
        shown, self.model.console.screen = self.model.console.screen, b""
        return len(self.model.console.keys).to_bytes(4, "little") + shown

    # These only look, so they ask the rules directly and are no steps of the model.

    def _survey(self, body: bytes) -> bytes:
        caller, token = Caller(self.processes[0]), int.from_bytes(body, "little")
        found = (
            (slot, self.model.survey(caller, token, slot)) for slot in sorted(self.model.miees)
        )
        return b"".join(wire.WireSlot(slot, pages, tag).pack() for slot, (tag, pages) in found)

    def _probe(self, body: bytes) -> bytes:
        probe = wire.WireProbe.unpack(body)
        call, handle = BY_NUMBER[probe.number], probe.handle[0] | probe.handle[1] << 64
        zeros = [0] * (len(call.arguments) - 1)
        try:
            getattr(self.model, call.name)(Caller(self.processes[probe.process]), handle, *zeros)
        except Refused as refusal:
            return refusal.status.to_bytes(4, "little")
        raise AssertionError("a probe succeeded")

    def _frames_in(self, ranges: bytes) -> list[int]:
        shift = self.frame(POOL_FIRST) - POOL_FIRST
        return [page + shift for page in pages_in(ranges)]

    def _digest(self, body: bytes) -> bytes:
        return mix.digest(map(self.model.ram.read, self._frames_in(body))).to_bytes(8, "little")

    def _inspect(self, body: bytes) -> bytes:
        owners = map(self.model.owners.get, self._frames_in(body), repeat(wire.WireOwner.OS))
        return self.model.now.to_bytes(8, "little") + bytes(owners)


@functools.lru_cache
def pages_in(ranges: bytes) -> Sequence[int]:
    """Return the pages that some `WireRange` records name."""
    spans = struct.iter_unpack(f"<{wire.WireRange.FORMAT}", ranges)
    return [page for first, count in spans for page in range(first, min(first + count, POOL_END))]
