"""The small machine: two CPUs, two MIEEs, and two frames that anybody may try to use.

A has a secret. B has none, and is in league with the OS, which therefore sees all of it.

After each move the machine is *settled*: the OS overwrites its registers and frames with constants,
and each running MIEE fills its registers and its writable memory. Either could do so at any time.
That keeps the states few, and leaves something to be found wherever a scrub is missing.
"""

import copy
import dataclasses
import functools
import hashlib
from array import array
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

from minibox._abi.anchors import Anchor, AnchorName
from minibox._abi.monitor import ABI_VERSION, PAGE_SIZE, Feature
from minibox.model import (
    Caller,
    CodeTree,
    Config,
    Descriptor,
    Frame,
    Kind,
    Miee,
    Model,
    Parameter,
    Permission,
    Process,
    Register,
)
from minibox.model._state import Console, Context, SparseRam

CPUS = (0, 1)
MONITOR_FRAME, CONFIG_FRAME, FREE_FRAMES, DEVICE_FRAME = 0, 15, (16, 17), 18
TABLES = 4
"""The frames of page tables that an MIEE needs."""
READ_ONLY, TWICE, UNMAPPED = 32, 33, 40
"""Pages of an RE. Below these, page n is frame n. The first two lead to a free frame."""

CODE, DATA, HEAP, OTHER_HEAP = range(0x40_0000, 0x40_4000, PAGE_SIZE)
# The data page starts with constants from the image. The rest is scratch, and holds the secret.
DESCRIPTOR, BAD_DESCRIPTOR, ZEROS, ANCHOR, GUARD_SECRET = (DATA + n * 0x100 for n in range(5))
PUBLIC = DATA + 0x7F8
SCRATCH = DATA + 0x800
FRAME = DATA + 0xE00
LATER_CODE = b"\x90" * PAGE_SIZE
OS_BYTES = b"\x05" * PAGE_SIZE

CONFIG = Config(ABI_VERSION, 0, (CODE,), CODE + 16, CODE + 32, FRAME, CodeTree([LATER_CODE]).root)
_ROOT_SECRET = bytes(range(32))
_TOKEN = 0x77


class Who(NamedTuple):
    """An MIEE, with the frames that its RE means to build it from."""

    name: str
    tag: int
    tables: int
    code: int
    data: int
    buffer: int

    @property
    def handle(self) -> int:
        return int.from_bytes(bytes([self.tag]) * 16)

    @property
    def other(self) -> "Who":
        return B if self is A else A

    def __str__(self) -> str:
        return self.name


A, B = Who("A", 1, 1, 5, 6, 13), Who("B", 2, 7, 11, 12, 14)
TOKEN = int.from_bytes(bytes([_TOKEN]) * 16)


def re_address(page: int) -> int:
    return 0x7000_0000 + page * PAGE_SIZE


@functools.cache
def _process(who: Who, remapped: int | None) -> Process:
    """The RE's address space. The OS may have made the first free page lead to another frame."""
    process = Process(root=who.tag * PAGE_SIZE)
    process.map(re_address(0), 0, DEVICE_FRAME + 1)
    process.map(re_address(READ_ONLY), FREE_FRAMES[0], writable=False)
    for page in (TWICE, TWICE + 1):
        process.map(re_address(page), FREE_FRAMES[0])
    if remapped is not None:
        process.map(re_address(FREE_FRAMES[0]), remapped)
    return process


def _data_page() -> bytes:
    # The bytes that go out end where the secret begins.
    kinds = ((Kind.OUT, 5, SCRATCH - 5), (Kind.IN, 3, SCRATCH + 8), (Kind.INTEGER, 0, 9))
    secret = b"g" * 32
    constants = {
        DESCRIPTOR: Descriptor(7, tuple(Parameter(*each) for each in kinds)).pack(),
        BAD_DESCRIPTOR: Descriptor(7, (Parameter(Kind.IN, 8, CODE),)).pack(),
        ZEROS: AnchorName().pack(),
        ANCHOR: Anchor(b"c" * 32, guard=hashlib.sha256(secret).digest()).pack(),
        GUARD_SECRET: secret,
        PUBLIC: b"a public",
    }
    page = bytearray(PAGE_SIZE)
    for address, contents in constants.items():
        page[address - DATA : address - DATA + len(contents)] = contents
    return bytes(page)


_OS_CONTENTS = dict.fromkeys(range(MONITOR_FRAME + 1, DEVICE_FRAME), OS_BYTES)
_OS_CONTENTS |= {who.code: who.name.encode() * PAGE_SIZE for who in (A, B)}
_OS_CONTENTS |= {who.data: _data_page() for who in (A, B)}
_OS_CONTENTS[CONFIG_FRAME] = CONFIG.pack().ljust(PAGE_SIZE, b"\0")


def _frozen(value: Any) -> Hashable:
    """Return something hashable that is equal for equal states. Order counts in a queue alone."""
    if type(value).__hash__ is not None:
        return value  # type: ignore[no-any-return]
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.compare)
        return tuple([_frozen(getattr(value, name)) for name in names])
    if isinstance(value, array):
        return value.tobytes()
    if type(value) is dict:
        return frozenset([(key, _frozen(each)) for key, each in value.items()])
    return (frozenset if isinstance(value, set) else tuple)([_frozen(each) for each in value])


class World:
    def __init__(self, monitor: type[Model], secret: int, *, checked: bool) -> None:
        self.model = monitor(
            DEVICE_FRAME,
            monitor_frames=1,
            features=sum(Feature),
            root_secret=_ROOT_SECRET,
            checked=checked,
        )
        self.secret = secret
        self.draw(_TOKEN)
        self.settle()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.model, twin.secret = copy.copy(self.model), self.secret
        return twin

    def draw(self, byte: int = _TOKEN) -> None:
        """Fix what the monitor takes for random, so that equal states stay equal."""
        self.model.entropy = lambda size: bytes([byte]) * size

    def miee(self, who: Who) -> Miee | None:
        return next((each for each in self.model.miees.values() if each.tag == who.tag), None)

    def cpu_of(self, who: Who) -> int | None:
        runs = ((cpu, self.model.cpus[cpu].run) for cpu in CPUS)
        tags = ((cpu, self.model.miees[run.slot].tag) for cpu, run in runs if run)
        return next((cpu for cpu, tag in tags if tag == who.tag), None)

    def caller(
        self, who: Who, cpu: int | None = None, remapped: int | None = None
    ) -> Caller | None:
        """The process that is meant to own this MIEE, on a CPU that the OS has."""
        free = [each for each in CPUS if cpu in (None, each) and not self.model.cpus[each].run]
        return Caller(_process(who, remapped), free[0]) if free else None

    def settle(self) -> None:
        model = self.model
        assert isinstance(model.ram, SparseRam)
        for frame, contents in _OS_CONTENTS.items():
            if model.is_os_frame(frame):
                model.ram.frames[frame] = contents
        model.console = Console(model.console.keys)
        for cpu in model.cpus:
            cpu.os = Context(array("Q", [0x05] * len(Register)), 5, 5, b"\x05")
            if cpu.run:
                self._fill(model.miees[cpu.run.slot])

    def _fill(self, miee: Miee) -> None:
        byte = self.secret if miee.tag == A.tag else B.tag
        context, ram = miee.context, self.model.ram
        context.registers[: Register.RIP] = array("Q", [byte] * Register.RIP)
        context.fs, context.gs, context.vector = byte, byte, bytes([byte])
        for address, (frame, permissions) in miee.pages.items():
            if permissions & Permission.WRITE:
                start = SCRATCH - DATA if address == DATA else 0
                end = FRAME - DATA if miee.in_upcall and address == DATA else PAGE_SIZE
                ram.write(frame, start, bytes([byte]) * (end - start))
        if miee.in_upcall and DATA in miee.pages:  # Whatever brought it here, it will do the same.
            cause = FRAME - DATA + Frame.OFFSETS["cause"]
            ram.write(miee.pages[DATA].frame, cause, bytes(PAGE_SIZE - cause))

    def view(self) -> dict[str, object]:
        """Return what the OS can see without a move, by its name."""
        model, theirs = self.model, self.miee(B)
        seen: dict[str, object] = {"which frames are the OS's": model.owners.keys()}
        for number, cpu in enumerate(model.cpus):
            seen[f"whether an MIEE runs on CPU {number}"] = bool(cpu.run)
            seen[f"the OS's registers on CPU {number}"] = cpu.os
        # The keys that the monitor has discarded on the way to the console's code are not B's.
        seen["the state of B"] = theirs and dataclasses.replace(theirs, greeting=None)
        for frame in model.os_frames:
            if frame not in model.owners or (theirs and model.owners[frame] == theirs.slot):
                seen[f"frame {frame}"] = model.ram.read(frame)
        return seen

    def key(self) -> Hashable:
        """Name the state, but for the time and the count of calls, which only move on."""
        model = copy.copy(self.model)
        for miee in model.miees.values():
            miee.sequence = 0
            miee.alarm = miee.alarm and (1 if miee.alarm <= model.now else 2)
        for cpu in model.cpus:
            cpu.run = cpu.run and cpu.run._replace(entered=0, deadline=cpu.run.deadline - model.now)
        model.now = 0
        state = {name: value for name, value in vars(model).items() if name != "entropy"}
        measured = {slot: miee.measurement.digest() for slot, miee in model.miees.items()}
        return _frozen([state, measured])
