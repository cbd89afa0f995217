"""The state of a machine: its memory, the OS's processes, its CPUs and its MIEEs."""

from __future__ import annotations

import abc
import enum
import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from .._abi.anchors import Anchor, AnchorName
from .._abi.hypercalls import Hypercall, Status
from .._abi.monitor import FLAGS_FIXED, PAGE_SIZE, Config, Parameter, Registers
from .._measurement import Hash, Proof

ZERO_PAGE = bytes(PAGE_SIZE)

Register = enum.IntEnum(
    "Register", "RAX RCX RDX RBX RSP RBP RSI RDI R8 R9 R10 R11 R12 R13 R14 R15 RIP RFLAGS", start=0
)


_State = TypeVar("_State")


def replace(state: _State, **changes: object) -> _State:
    """Do as `dataclasses.replace` in a fraction of the time: each checked step copies a machine."""
    twin = object.__new__(type(state))
    twin.__dict__ = state.__dict__ | changes
    return twin


class Refused(Exception):
    """Raised by a hypercall, before it changes anything, to fail with a status."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.name)
        self.status = status


class Violation(AssertionError):
    """A step broke the guarantee that `guarantee` names."""

    def __init__(self, guarantee: str, message: str) -> None:
        super().__init__(f"{guarantee}: {message}")
        self.guarantee = guarantee


def refuse_if(condition: object, status: Status) -> None:
    if condition:
        raise Refused(status)


class Ram(Protocol):
    """The contents of physical memory. An access stays within one frame."""

    def read(self, frame: int, offset: int = 0, size: int = PAGE_SIZE) -> bytes: ...

    def write(self, frame: int, offset: int, data: bytes) -> None: ...

    def scrub(self, frame: int) -> None: ...


@dataclass
class SparseRam:
    """Memory that stores only the frames that are not zero, so it is cheap to copy and compare."""

    frames: dict[int, bytes] = field(default_factory=dict)

    def read(self, frame: int, offset: int = 0, size: int = PAGE_SIZE) -> bytes:
        return self.frames.get(frame, ZERO_PAGE)[offset : offset + size]

    def write(self, frame: int, offset: int, data: bytes) -> None:
        old = self.frames.pop(frame, ZERO_PAGE)
        new = old[:offset] + data + old[offset + len(data) :]
        if new != ZERO_PAGE:
            self.frames[frame] = new

    def scrub(self, frame: int) -> None:
        self.frames.pop(frame, None)

    def __copy__(self) -> SparseRam:
        return SparseRam(self.frames.copy())


class AnchorStore(abc.ABC):
    """Where a monitor keeps anchors. Reading, writing and locking may raise `Refused`."""

    @abc.abstractmethod
    def read(self, name: AnchorName) -> Anchor: ...

    @abc.abstractmethod
    def write(self, name: AnchorName, anchor: Anchor) -> None: ...

    def lock(self, name: AnchorName) -> None:  # noqa: B027
        """Keep other monitors from leasing an anchor, if any share the store."""

    def unlock(self, name: AnchorName) -> None:  # noqa: B027
        """Undo `lock`."""

    def restart(self) -> None:  # noqa: B027
        """Forget what was only in memory."""

    def __copy__(self) -> AnchorStore:
        return replace(self)


class Mapping(NamedTuple):
    """Consecutive pages of a process, on consecutive frames."""

    page: int
    pages: int
    frame: int | None
    user_writable: bool
    table: int | None


@dataclass
class Process:
    """An address space. The OS controls it, and may change it between any two steps."""

    root: int
    """The page-table root, without PCID and flag bits. The OS may give two processes the same."""
    mappings: list[Mapping] = field(default_factory=list, kw_only=True)

    def map(
        self,
        address: int,
        frame: int | None,
        pages: int = 1,
        *,
        user: bool = True,
        writable: bool = True,
        table: int | None = None,
    ) -> None:
        """Map pages over whatever was there, or unmap them if `frame` is None.

        `table` names a frame that the walk to these pages passes through, where that matters.
        """
        new = Mapping(address // PAGE_SIZE, pages, frame, user and writable, table)
        self.mappings = [new, *(old for old in self.mappings if old[:2] != new[:2])]

    def lookup(self, page: int) -> tuple[Mapping | None, int]:
        """Return the mapping of a page, and the page at which that mapping stops applying."""
        end = 1 << 64
        for mapping in self.mappings:
            if mapping.page <= page < mapping.page + mapping.pages:
                return mapping, min(end, mapping.page + mapping.pages)
            if mapping.page > page:
                end = min(end, mapping.page)
        return None, end


class Caller(NamedTuple):
    """Who makes a hypercall of the RE."""

    process: Process
    cpu: int = 0


def _reset_registers() -> array[int]:
    return array("Q", Registers(rflags=FLAGS_FIXED).pack())


@dataclass
class Context:
    """Every register of one world."""

    registers: array[int] = field(default_factory=_reset_registers)
    """Indexed by `Register`."""
    fs: int = 0
    gs: int = 0
    vector: bytes = b""
    """The x87 and vector state, which the monitor never looks into. Empty means freshly reset."""

    def __copy__(self) -> Context:
        return Context(self.registers[:], self.fs, self.gs, self.vector)


class Phase(enum.Enum):
    """Where an MIEE is in its life."""

    BUILDING = enum.auto()
    READY = enum.auto()
    RUNNING = enum.auto()
    PREEMPTED = enum.auto()
    CALLING = enum.auto()
    ENDED = enum.auto()


class Page(NamedTuple):
    frame: int
    permissions: int


class Table(NamedTuple):
    """A page table, named by the addresses that it covers: those with `address >> shift`."""

    shift: int
    prefix: int


class PendingCall(NamedTuple):
    """What the monitor saves of a call, so that the RE has no say in where the reply goes."""

    parameters: tuple[Parameter, ...]
    offsets: tuple[int, ...]
    size: int


class Greeting(NamedTuple):
    """How far the holder of the console has come with the user."""

    unshown: bytes
    """The rest of the banner."""
    code: bytes = b""
    typed: bytes = b""
    """The latest keys."""

    @property
    def accepted(self) -> bool:
        return not self.unshown and self.typed == self.code


@dataclass
class Console:
    """The console's device. Its user may change it between any two steps."""

    keys: bytes = b""
    """Typed, and not yet taken."""
    screen: bytes = b""
    room: int = 1 << 32
    """How many more bytes it takes without waiting."""

    def show(self, data: bytes) -> None:
        self.screen += data
        self.room -= len(data)

    def take(self) -> bytes:
        taken, self.keys = self.keys[:1], self.keys[1:]
        return taken


class Sharing(NamedTuple):
    """An MIEE's shared pages. Both sides name addresses, and only a `Run` has frames."""

    source: int = 0
    pages: int = 0
    """What the RE has offered."""
    addresses: range = range(0)
    """Where the MIEE has mapped them."""


@dataclass
class Miee:
    """An isolated execution environment."""

    slot: int
    handle: int
    root: int
    priority: int
    tag: int
    phase: Phase = Phase.BUILDING

    spare: OrderedDict[int, None] = field(default_factory=OrderedDict)
    """The queue of frames that it owns and does not use."""
    used: dict[int, None] = field(default_factory=dict)
    """The frames of its pages and tables, in the order in which they were put to use."""
    pages: dict[int, Page] = field(default_factory=dict)
    tables: dict[tuple[int, int], int] = field(default_factory=dict)
    """The frame of each `Table`."""
    changed: set[int] = field(default_factory=set, compare=False)
    """Addresses whose mapping has changed. A CPU that mirrors the mappings empties it."""

    measurement: Hash = field(default_factory=hashlib.sha256, compare=False)
    config: Config = field(default_factory=Config)
    pcrs: list[bytes] = field(default_factory=list)
    code: dict[int, Proof | bytes] = field(default_factory=dict)
    """Why each executable frame is: its proof, or the contents that were measured."""

    context: Context = field(default_factory=Context)
    in_upcall: bool = False
    alarm: int = 0
    sequence: int = 0
    pending: PendingCall | None = None
    leases: frozenset[AnchorName] = frozenset()
    greeting: Greeting | None = None
    """Set while it holds the console."""
    sharing: Sharing = field(default_factory=Sharing)

    @property
    def identity(self) -> bytes:
        return self.pcrs[0]

    def __copy__(self) -> Miee:
        return replace(
            self,
            spare=self.spare.copy(),
            used=self.used.copy(),
            pages=self.pages.copy(),
            tables=self.tables.copy(),
            changed=self.changed.copy(),
            measurement=self.measurement.copy(),
            pcrs=self.pcrs.copy(),
            code=self.code.copy(),
            context=self.context.__copy__(),
        )


class Run(NamedTuple):
    """An RE's hypercall, during which an MIEE has the CPU."""

    slot: int
    buffer: tuple[int, ...]
    entered: int
    deadline: int
    shared: tuple[int, ...] = ()
    """The frames in the third state: the OS owns them, and this MIEE reaches them too."""


@dataclass
class Cpu:
    os: Context = field(default_factory=Context)
    run: Run | None = None


@dataclass
class Machine:
    """All that a monitor knows. Frames below `os_frames` are its own; those above are no RAM."""

    os_frames: range
    ram: Ram
    cpus: list[Cpu]
    features: int
    root_secret: bytes | None
    entropy: Callable[[int], bytes] = field(compare=False)
    anchors: AnchorStore

    now: int = 1
    token: int | None = None
    miees: dict[int, Miee] = field(default_factory=dict)
    """By slot."""
    owners: dict[int, int] = field(default_factory=dict)
    """The slot of each frame that an MIEE owns."""
    console: Console = field(default_factory=Console)
    """Unused without `Feature.CONSOLE`."""
    notes: dict[Hashable, Hashable] = field(default_factory=dict)
    """For the state of a subclass. It is copied and compared with the rest."""

    _added: ClassVar[tuple[Hypercall, ...]] = ()
    """The hypercalls that a subclass adds."""

    def running_on(self, cpu: int) -> Miee:
        run = self.cpus[cpu].run
        if run is None:
            raise ValueError(f"no MIEE is running on CPU {cpu}")
        return self.miees[run.slot]

    def cpu_of(self, miee: Miee) -> Cpu:
        return next(cpu for cpu in self.cpus if cpu.run and cpu.run.slot == miee.slot)

    def is_os_frame(self, frame: int) -> bool:
        return frame in self.os_frames and frame not in self.owners
