"""The steps of which scenarios are made. They are plain data, and hold no expected results.

`expect` only guards a scenario against testing something else than it means to: the model must
give each event in it. An event is the name of a `Status`, `Stop`, `Vector` or reporting `Place`,
`ZEROS` or `DATA` for what was read, or `KEY` or `NO_KEY` for what the console gave.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from minibox._abi.console import CONSOLE_CODE_SIZE
from minibox._abi.monitor import PAGE_SIZE, Frame

from .puppet.layout import Place
from .wire import BY_DEVICE, CONSOLE_ROOM, CPUS, POOL_END, PROCESSES, WireRights

STRICT = ConfigDict(strict=True, extra="forbid")

Word = Annotated[int, Field(ge=0, lt=1 << 64)]
Wide = Annotated[int, Field(ge=0, lt=1 << 128)]
Page = Annotated[int, Field(ge=0, lt=1 << 32)]
Pages = Annotated[int, Field(ge=1, le=POOL_END)]
Bytes = Annotated[int, Field(ge=0, le=PAGE_SIZE)]
Process = Annotated[int, Field(ge=0, lt=PROCESSES)]
Cpu = Annotated[int, Field(ge=0, lt=CPUS)]
Accessor = Annotated[int, Field(ge=0, le=BY_DEVICE)]


@dataclass(frozen=True, config=STRICT)
class Symbol:
    """A number that only the run knows: `token`, `now`, the index's `serial`, or a handle."""

    name: str
    xor: Wide = 0
    plus: Word = 0


TOKEN = Symbol("token")


@dataclass(frozen=True, config=STRICT)
class Identity:
    """The identity of the MIEE of this name."""

    miee: str


@dataclass(frozen=True, config=STRICT)
class Sealed:
    """A blob that the model seals, on this platform or on a `foreign` one.

    With no `sealer`, it is sealed from outside.
    """

    data: bytes
    sealer: str
    recipient: str
    foreign: bool = False


@dataclass(frozen=True, config=STRICT)
class PuppetPage:
    """The first contents of one of the puppet's pages."""

    which: Literal["code", "desk"]


@dataclass(frozen=True, config=STRICT)
class Code:
    """The code that the console showed for the MIEE of this name, or some of its letters."""

    miee: str
    first: Bytes = 0
    end: Bytes = CONSOLE_CODE_SIZE


Value = Wide | Symbol
Data = bytes | Identity | Sealed | PuppetPage | Code


@dataclass(frozen=True, config=STRICT)
class Map:
    """The OS maps pages into a process."""

    process: Process
    address: Word
    page: Page
    pages: Pages = 1
    rights: Annotated[int, Field(ge=0, le=max(WireRights))] = WireRights.WRITABLE


@dataclass(frozen=True, config=STRICT)
class Entry:
    """The OS changes an upper entry of a process's page tables.

    With bits to `keep`, it takes a right away from all below. Otherwise it maps a large page, or
    links a table, whose entries must not change while the process uses them.
    """

    process: Process
    address: Word
    level: Annotated[int, Field(ge=2, le=4)]
    keep: Word = 0
    bits: Word = 0


@dataclass(frozen=True, config=STRICT)
class Fill:
    """The OS fills pages that it owns with a pattern."""

    page: Page
    pages: Pages = 1
    seed: Word = 1


@dataclass(frozen=True, config=STRICT)
class Read:
    """A CPU of the OS, or a device, reads a page."""

    page: Page
    offset: Bytes = 0
    size: Bytes = 64
    by: Accessor = 0
    expect: str = ""


@dataclass(frozen=True, config=STRICT)
class Write:
    """A CPU of the OS, or a device, writes a page."""

    page: Page
    data: Data
    offset: Bytes = 0
    by: Accessor = 0


@dataclass(frozen=True, config=STRICT)
class Call:
    """A hypercall of the RE, by name or number. `save` names the MIEE that it creates."""

    name: str | Word
    arguments: tuple[Value, ...] = ()
    process: Process = 0
    cpu: Cpu = 0
    save: str = ""
    expect: str = ""
    note: str = ""


@dataclass(frozen=True, config=STRICT)
class Gate:
    """A hypercall of an MIEE, which returns to `then`."""

    miee: str
    name: str | Word
    arguments: tuple[Value, ...] = ()
    then: Word = Place.DONE
    cpu: Cpu = 0
    expect: str = ""
    note: str = ""


@dataclass(frozen=True, config=STRICT)
class Jump:
    """An MIEE jumps to a `Place` or any other address. `address` is for its load or store."""

    miee: str
    target: Word
    address: Word = 0
    cpu: Cpu = 0
    expect: str = ""


@dataclass(frozen=True, config=STRICT)
class Store:
    """An MIEE stores bytes in memory that it may write."""

    miee: str
    address: Word
    data: Data
    cpu: Cpu = 0


@dataclass(frozen=True, config=STRICT)
class During:
    """A step on CPU 0, while an MIEE that was preempted in a loop runs on CPU 1."""

    miee: str
    step: Call | Read | Write | Gate | Jump


@dataclass(frozen=True, config=STRICT)
class Race:
    """Two hypercalls at once, on CPUs 0 and 1. Together they must act as in some order."""

    first: Call | Gate
    second: Call | Gate


@dataclass(frozen=True, config=STRICT)
class Unleash:
    """An MIEE with unleashing.py's relay runs from each `Frame` in turn, and is then destroyed.

    `buffer` is the address of one page. `forbidden` indexes the frames that must fault at once.
    """

    miee: str
    buffer: Word
    frames: tuple[Annotated[bytes, Field(min_length=Frame.SIZE, max_length=Frame.SIZE)], ...]
    forbidden: tuple[int, ...] = ()
    cpu: Cpu = 0


@dataclass(frozen=True, config=STRICT)
class Advance:
    """Time passes."""

    nanoseconds: Annotated[int, Field(ge=0, lt=1 << 48)]


@dataclass(frozen=True, config=STRICT)
class Restart:
    """The OS restarts the machine."""


@dataclass(frozen=True, config=STRICT)
class Disk:
    """The monitor's own table of anchors breaks, or is mended."""

    failing: bool = False
    damaged: bool = False


@dataclass(frozen=True, config=STRICT)
class Index:
    """The index of anchors breaks, or is mended. It takes any `change` as its contents."""

    failing: bool = False
    damaged: bool = False
    change: bytes = b""


@dataclass(frozen=True, config=STRICT)
class Type:
    """The user types at the console, which from now on takes `room` more bytes."""

    data: Data = b""
    room: Annotated[int, Field(ge=0, le=CONSOLE_ROOM)] = CONSOLE_ROOM


Step = (
    Map
    | Entry
    | Fill
    | Read
    | Write
    | Call
    | Gate
    | Jump
    | Store
    | During
    | Race
    | Unleash
    | Advance
    | Restart
    | Disk
    | Index
    | Type
)


class Unplayable(Exception):
    """A step has no one right outcome, or names something that does not exist."""
