"""Turns a step into operations, by rehearsing it on a copy of the oracle.

The rehearsal tells whether the step is playable, whether its run ends in a loop, and what can be
looked at afterwards without disturbing anything. So a step and the look take one round trip.
"""

import dataclasses
import functools
import random
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from minibox._abi.anchors import AnchorChange
from minibox._abi.hypercalls import ARGUMENT_WORDS, BY_NAME
from minibox._abi.monitor import (
    FLAGS_FIXED,
    FLAGS_USER,
    GATE_ADDRESS,
    PAGE_SIZE,
    Feature,
    Registers,
)
from minibox.model import Frame, Kind, Miee, Parameter, Permission, Phase, Register, Status, Stop
from minibox.model import _access as access
from minibox.model._convention import to_words
from minibox.model._switching import ARGUMENTS, frame_is_writable

from . import steps, wire
from .model_agent import ENTERING
from .oracle import Oracle
from .puppet import image
from .puppet.layout import (
    PUPPET_DATA_SIZE,
    PUPPET_DESK,
    PUPPET_VIEWS,
    Place,
    PuppetCommand,
    PuppetView,
)
from .puppet.simulated import FLAG_ALIGNMENT, FLAG_DIRECTION, FLAG_TRAP
from .steps import Step, Unplayable
from .symbols import Symbols
from .target import Operation
from .wire import POOL_END, POOL_FIRST, WireKind

_REPLY, _RESUME = BY_NAME["reply"].number, BY_NAME["resume"].number
_POOL = frozenset(range(POOL_FIRST, POOL_END))
_PROBES = {
    Phase.BUILDING: "add",
    Phase.READY: "start",
    Phase.PREEMPTED: "resume",
    Phase.CALLING: "reply",
    Phase.ENDED: "resume",
}


class Order(NamedTuple):
    """A command for a puppet, and the page of the buffer that brings it."""

    handle: int
    page: int
    command: PuppetCommand


@dataclass
class Plan:
    """A step's own operation, with those that prepare it and those that look afterwards."""

    main: Operation
    call: wire.WireCall | None = None
    """The RE's hypercall, if `main` is or holds one."""
    before: list[Operation] = field(default_factory=list)
    fetches: list[Operation] = field(default_factory=list)
    """Reads of the puppet's report and of its window, for what the target chose."""
    looks: list[Operation] = field(default_factory=list)
    foreseen: bool = False
    """Whether the oracle can tell every answer before the target has given one."""

    @property
    def operations(self) -> list[Operation]:
        return [*self.before, self.main, *self.fetches, *self.looks]


def read(page: int, offset: int, size: int, by: int = 0) -> Operation:
    return Operation(WireKind.READ, wire.WireAccess(by, page, offset, size).pack())


def write(page: int, offset: int, data: bytes, by: int = 0) -> Operation:
    return Operation(WireKind.WRITE, wire.WireAccess(by, page, offset, len(data)).pack() + data)


def _runs(numbers: Iterable[int], stride: int = 1) -> list[tuple[int, int]]:
    """Group ascending numbers. Return the first of each run and its length."""
    runs: list[tuple[int, int]] = []
    for number in numbers:
        if runs and runs[-1][0] + runs[-1][1] * stride == number:
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((number, 1))
    return runs


@functools.lru_cache
def digest_of(pages: frozenset[int]) -> Operation:
    ranges = (struct.pack("<II", *run) for run in _runs(sorted(pages)))
    return Operation(WireKind.DIGEST, b"".join(ranges))


def _check_pages(page: int, pages: int = 1, *, special: Sequence[int] = ()) -> None:
    if not (POOL_FIRST <= page <= POOL_END - pages or (page in special and pages == 1)):
        raise Unplayable(f"page {page:#x} is outside the pool")


def awaits_command(miee: Miee) -> bool:
    return miee.phase is Phase.CALLING and miee.context.registers[Register.RIP] == Place.REPLIED


class Planner:
    """Plans one step. `seed` chooses every register that the step leaves open.

    A puppet that is `blind` looks at none of its pages, for when nobody knows which it will have.
    """

    def __init__(
        self, oracle: Oracle, symbols: Symbols, seed: int, *, inspects: bool, blind: bool = False
    ) -> None:
        self._views = 0 if blind else PUPPET_VIEWS
        self._oracle, self._symbols, self._inspects = oracle, symbols, inspects
        self._dice = random.Random(seed)
        self._order: Order | None = None
        self._call: wire.WireCall | None = None
        self.named: set[int] = set()
        """The pages that the step brings into play."""

    def plan(self, step: Step) -> Plan:
        inner = step.step if isinstance(step, steps.During) else step
        plan = Plan(self._lower(inner), self._call)
        runner = self._runner(step) if isinstance(step, steps.During) else None

        after = self._oracle.understudy()
        for operation in self._commanding():
            after.do(operation)
        result = after.do(_overlap(runner, plan.main))
        if self._call:
            outcome = wire.WireOutcome.unpack(result[-wire.WireOutcome.SIZE :])
            self._fit_to_run(plan, after, outcome)
        plan.main = _overlap(runner, plan.main)
        plan.looks = list(self.looks(after))
        # What a device reads when it is denied is up to the bus.
        by_device = isinstance(step, steps.Read) and step.by == wire.BY_DEVICE
        plan.foreseen = not (runner or plan.fetches or after.model.drew or by_device)
        return plan

    def _lower(self, step: Step) -> Operation:
        match step:
            case steps.Map(process, address, page, pages, rights):
                special = (wire.MONITOR_PAGE, wire.DEVICE_PAGE, wire.ABSENT_PAGE)
                _check_pages(page, pages, special=special)
                inside = wire.WINDOW_START <= address <= wire.WINDOW_END - pages * PAGE_SIZE
                if address % PAGE_SIZE or not inside:
                    raise Unplayable(f"{address:#x} is no page of the window")
                self.named.update(range(page, page + pages))
                mapping = wire.WireMap(process, rights, address, page, pages)
                return Operation(WireKind.MAP, mapping.pack())
            case steps.Entry(process, address, level, keep, bits):
                entry = wire.WireEntry(process, level, address, keep, bits)
                return Operation(WireKind.ENTRY, entry.pack())
            case steps.Fill(page, pages, seed):
                _check_pages(page, pages)
                self.named.update(range(page, page + pages))
                return Operation(WireKind.FILL, wire.WireFill(page, pages, seed).pack())
            case steps.Read(page, offset, size, by):
                self._check_bytes(page, offset, size)
                return read(page, offset, size, by)
            case steps.Write(page, _, offset, by):
                data = self._symbols.data(step.data)
                self._check_bytes(page, offset, len(data))
                self.named.add(page)
                return write(page, offset, data, by)
            case steps.Advance(nanoseconds):
                return Operation(WireKind.ADVANCE, nanoseconds.to_bytes(8, "little"))
            case steps.Disk(failing, damaged):
                return Operation(WireKind.STORAGE, wire.WireStorage(failing, damaged).pack())
            case steps.Index(failing, damaged, change):
                return self._lower_index(wire.WireStorage(failing, damaged), change)
            case steps.Type(_, room):
                return self._lower_keys(self._symbols.data(step.data), room)
            case steps.Call():
                number, words = self._hypercall(step.name, step.arguments)
                return self._lower_call(self._wire_call(step.process, step.cpu, number, words))
            case steps.Gate() | steps.Jump() | steps.Store():
                return self._lower_command(step)
        return Operation(WireKind.RESTART)

    def _check_bytes(self, page: int, offset: int, size: int) -> None:
        _check_pages(page, special=[wire.MONITOR_PAGE])
        if offset + size > PAGE_SIZE:
            raise Unplayable("an access must stay within one page")
        if not size and page in self._oracle.model.owners:
            raise Unplayable("an access of no bytes is a touch to the model, and none to a CPU")

    def _lower_index(self, state: wire.WireStorage, change: bytes) -> Operation:
        loaded = getattr(self._oracle.model.anchors, "entries", None) is not None
        if change and (loaded or len(change) != AnchorChange.SIZE):
            raise Unplayable("the index takes one whole change, before the table is loaded")
        return Operation(WireKind.STORAGE, state.pack() + change)

    def _lower_keys(self, keys: bytes, room: int) -> Operation:
        model = self._oracle.model
        if (
            not model.features & Feature.CONSOLE
            or len(model.console.keys + keys) > wire.CONSOLE_ROOM
        ):
            raise Unplayable("there is no console, or too many keys wait at it")
        return Operation(WireKind.TYPE, room.to_bytes(4, "little") + keys)

    def _hypercall(self, name: str | int, given: Sequence[steps.Value]) -> tuple[int, list[int]]:
        values = [self._symbols.value(value) for value in given]
        if isinstance(name, int):
            return name, [value % (1 << 64) for value in values[:ARGUMENT_WORDS]]
        if name not in BY_NAME or len(values) != len(BY_NAME[name].arguments):
            raise Unplayable(f"no hypercall is named {name} and takes {len(values)} arguments")
        return BY_NAME[name].number, to_words(BY_NAME[name].arguments, values)

    def _wire_call(self, process: int, cpu: int, number: int, words: list[int]) -> wire.WireCall:
        words += [self._dice.getrandbits(64) for _ in range(ARGUMENT_WORDS - len(words))]
        return wire.WireCall(process, cpu, True, self._dice.getrandbits(32), number, tuple(words))

    def _entering(self, name: str, cpu: int, number: int) -> wire.WireCall:
        """Return a call that enters an MIEE from its own process, with its last buffer."""
        miee = self._symbols.miee(name)
        if miee.handle not in self._symbols.buffers:
            raise Unplayable(f"{name} has never run")
        words = [miee.handle % (1 << 64), miee.handle >> 64, *self._symbols.buffers[miee.handle]]
        return self._wire_call(self._symbols.process_of(miee), cpu, number, words)

    def _runner(self, step: steps.During) -> wire.WireCall:
        if getattr(step.step, "cpu", 0) or getattr(step.step, "by", 0):
            raise Unplayable("only CPU 0 can act while CPU 1 runs an MIEE")
        return self._entering(step.miee, 1, _RESUME)

    def _lower_call(self, call: wire.WireCall, command: PuppetCommand | None = None) -> Operation:
        """A reply to a puppet's report always brings a command: by default, to report again."""
        self._call = call
        handle, (buffer, *_) = call.arguments[0] | call.arguments[1] << 64, call.arguments[2:]
        miee = self._symbols.miee_with(handle)
        pages = self._symbols.own_pages(call.process, buffer, 1)
        if call.number == _REPLY and miee and awaits_command(miee) and pages:
            command = command or self._command(self._registers(Place.DONE))
            self._order = Order(handle, pages[0], command)
        elif command:
            raise Unplayable("the puppet is not waiting for a command, or its buffer is gone")
        return Operation(WireKind.CALL, call.pack())

    def _registers(self, target: int) -> list[int]:
        registers = [self._dice.getrandbits(64) for _ in range(len(Register))]
        registers[Register.RFLAGS] &= FLAGS_USER & ~FLAG_TRAP
        registers[Register.RFLAGS] |= FLAGS_FIXED
        registers[Register.RIP], registers[Register.RBX] = target, Place.DONE
        return registers

    def _command(self, registers: list[int], data: bytes = b"") -> PuppetCommand:
        seed = self._dice.getrandbits(64)
        return PuppetCommand(registers=Registers(*registers), vector_seed=seed, data=data)

    def _lower_command(self, step: steps.Gate | steps.Jump | steps.Store) -> Operation:
        data = b""
        if isinstance(step, steps.Gate):
            registers = self._registers(GATE_ADDRESS)
            registers[Register.RAX], words = self._hypercall(step.name, step.arguments)
            registers[Register.RCX] = step.then
            for register, word in zip(ARGUMENTS, words, strict=False):
                registers[register] = word
        elif isinstance(step, steps.Jump):
            registers = self._registers(step.target)
            registers[Register.RSI] = registers[Register.RDI] = step.address
            if step.address % 8:
                registers[Register.RFLAGS] &= ~FLAG_ALIGNMENT
            if step.target == Place.WAIT:
                registers[Register.RBX] = BY_NAME["call_out"].number
                registers[Register.RDI] = image.WAITING
        else:
            registers, data = self._registers(Place.COPY), self._symbols.data(step.data)
            if len(data) > PUPPET_DATA_SIZE:
                raise Unplayable(f"the puppet stores at most {PUPPET_DATA_SIZE} bytes at once")
            registers[Register.RSI], registers[Register.RDI] = image.DATA, step.address
            registers[Register.RCX] = len(data)
            registers[Register.RFLAGS] &= ~FLAG_DIRECTION
        call = self._entering(step.miee, step.cpu, _REPLY)
        return self._lower_call(call, self._command(registers, data))

    def _commanding(self) -> list[Operation]:
        if not self._order:
            return []
        command = self._order.command
        used = command.pack()[: PuppetCommand.OFFSETS["data"] + len(command.data)]
        return [write(self._order.page, image.COMMAND_IN_BUFFER, used)]

    def _fit_to_run(self, plan: Plan, after: Oracle, outcome: wire.WireOutcome) -> None:
        call = self._call
        assert call
        entered = call.number in ENTERING and outcome.status == Status.OK
        if entered and outcome.results[0] == Stop.PREEMPTED:
            plan.main = Operation(WireKind.CALL, dataclasses.replace(call, persist=False).pack())
        miee = next((m for m in after.model.miees.values() if _is_named(call, m)), None)
        if entered and miee and miee.phase is not Phase.ENDED:
            reports = self._order is not None and awaits_command(miee)
            if after.output and not (reports and _keeps_output(after, miee)):
                raise Unplayable("the puppet would not report what the target chose")
            if self._order:
                plan.fetches = self._aim(miee, after.output)
        elif entered and after.output:
            raise Unplayable("the puppet would not report what the target chose")
        plan.before = self._commanding()

    def _aim(self, miee: Miee, output: tuple[int, int] | None) -> list[Operation]:
        """Tell the puppet what to look at and to send. Return the reads that fetch the latter."""
        assert self._order
        assert self._call
        readable = (at for at, page in miee.pages.items() if page.permissions & Permission.READ)
        runs = _runs(sorted(set(readable) - {PUPPET_DESK}), PAGE_SIZE)
        views = tuple(
            PuppetView(*run) for run in self._dice.sample(runs, min(len(runs), self._views))
        )
        address, size = output or (0, 0)
        if not output and miee.in_upcall and frame_is_writable(miee, miee.config):
            address, size = miee.config.upcall_frame, Frame.SIZE
        pages = self._symbols.own_pages(self._call.process, *self._call.arguments[2:4])
        if image.WINDOW_IN_BUFFER + size > len(pages) * PAGE_SIZE or len(set(pages)) < len(pages):
            raise Unplayable("the buffer cannot hold what the puppet must send")
        window = Parameter(Kind.OUT, size, address) if size else Parameter()
        command = dataclasses.replace(self._order.command, views=views, window=window)
        self._order = self._order._replace(command=command)
        if not output:
            return []
        result = image.REPORT_IN_BUFFER + Registers.OFFSETS["rdi"]
        parts = [*access.pieces(result, 8), *access.pieces(image.WINDOW_IN_BUFFER, size)]
        return [read(pages[base // PAGE_SIZE], offset, count) for base, offset, count in parts]

    def looks(self, after: Oracle) -> Iterator[Operation]:
        """The monitor is asked before pages are read, since a wrong owner would lose a page."""
        model, named = after.model, _POOL.intersection(self._symbols.pages | self.named)
        if self._inspects:
            count = max([*named, *model.owners, POOL_FIRST]) + 1 - POOL_FIRST
            yield Operation(WireKind.INSPECT, wire.WireRange(POOL_FIRST, count).pack())
        # A token or handle that this very step makes is not known yet.
        known = self._oracle.model
        if model.token is not None and model.token == known.token:
            yield Operation(WireKind.SURVEY, model.token.to_bytes(16, "little"))
        for slot, miee in model.miees.items():
            if slot in known.miees:
                handle = (miee.handle % (1 << 64), miee.handle >> 64)
                number = BY_NAME[_PROBES[miee.phase]].number
                probe = wire.WireProbe(self._symbols.process_of(miee), number, handle)
                yield Operation(WireKind.PROBE, probe.pack())
        yield digest_of(named.difference(model.owners))
        if model.features & Feature.CONSOLE:
            yield Operation(WireKind.SCREEN)


def _keeps_output(after: Oracle, miee: Miee) -> bool:
    """An upcall would overwrite bytes that lie in its frame, and RDI, which reports the time."""
    if after.output and after.output != (0, 0):
        return access.read(after.model, miee, *after.output) == after.output_bytes
    reported = access.read(after.model, miee, image.REPORT + Registers.OFFSETS["rdi"], 8)
    return int.from_bytes(reported, "little") == after.model.now


def _is_named(call: wire.WireCall, miee: Miee) -> bool:
    return miee.handle == call.arguments[0] | call.arguments[1] << 64


def _overlap(runner: wire.WireCall | None, operation: Operation) -> Operation:
    return Operation(WireKind.DURING, runner.pack() + operation.pack()) if runner else operation
