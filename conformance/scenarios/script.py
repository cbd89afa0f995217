"""Writes scenarios: it picks pages and addresses, and builds puppets."""

import dataclasses
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from minibox._abi.monitor import ABI_VERSION, ENTRIES, PAGE_SIZE, PRIORITY_MAX, Registers
from minibox.model import CodeTree, Config, Descriptor, Parameter, Permission

from .. import steps
from ..puppet.layout import PUPPET_CODE, PUPPET_DATA_SIZE, PUPPET_DESK, Place
from ..puppet.simulated import STUB
from ..scenario import Scenario
from ..steps import TOKEN, Data, Step, Symbol, Value
from ..wire import POOL_FIRST, WINDOW_START, WireRights

R = Permission.READ
RW = Permission.READ | Permission.WRITE
RX = Permission.READ | Permission.EXECUTE

# A puppet's address space. Its code, desk and frame page are followed by pages for the steps.
FRAME_PAGE = PUPPET_DESK + PAGE_SIZE
FRAME = FRAME_PAGE + 0xF00
SCRATCH, SCRATCH_PAGES = FRAME_PAGE + PAGE_SIZE, 3
HOLE = SCRATCH + SCRATCH_PAGES * PAGE_SIZE
FREE = 0x50_0000
"""Empty, and under the page tables that a puppet has."""
EDGE = 0x5F_F000
"""The last page under those."""
FAR = 0x7000_0000_0000
"""It takes three more tables."""
TABLES = 4

CODE_PAGES = [STUB + bytes([leaf]) for leaf in range(3)]
CODE_TREE = CodeTree([page.ljust(PAGE_SIZE, b"\0") for page in CODE_PAGES])
CONFIG = Config(
    version=ABI_VERSION,
    entries=(Place.ENTRY, *[0] * (ENTRIES - 2), Place.LAST_ENTRY),
    syscall_entry=Place.SYSCALL_ENTRY,
    upcall_entry=Place.UPCALL,
    upcall_frame=FRAME,
    code_root=CODE_TREE.root,
)
MARKER = b"a secret that no one else may see or change. " * 2

_CHUNK_PAGES = 16
_AREAS = WINDOW_START + (1 << 30)
_S = TypeVar("_S", bound=Step)


class Region(NamedTuple):
    """Consecutive pages of the pool, and where a process maps them."""

    address: int
    page: int
    pages: int

    def part(self, first: int, pages: int = 1) -> "Region":
        return Region(self.address + first * PAGE_SIZE, self.page + first, pages)

    @property
    def span(self) -> tuple[int, int]:
        """As a hypercall takes it."""
        return self.address, self.pages


def address_of(page: int) -> int:
    """Return where a page of the pool is mapped, unless a scenario chooses otherwise."""
    return WINDOW_START + (page - POOL_FIRST) * PAGE_SIZE


class Script:
    """Steps in the making. Unless told otherwise, each hypercall is expected to succeed."""

    def __init__(self, *, root: bool = True, console: bool = False) -> None:
        self.root, self.console = root, console
        self.steps: list[Step] = []
        self._next_page, self._next_area, self._names = int(POOL_FIRST), _AREAS, 0
        self._mapped: dict[int, int] = {}

    def do(self, step: _S) -> _S:
        self.steps.append(step)
        return step

    def finish(self, name: str, about: str, *shows: str, claimed: bool = True) -> Scenario:
        seed = zlib.crc32(name.encode())
        return Scenario(
            name, tuple(self.steps), about, shows, self.root, claimed, seed, self.console
        )

    def region(self, pages: int = 1, process: int = 0, *, filled: bool = False) -> Region:
        """Return pages that nothing has used yet."""
        first = self._next_page
        self._next_page += pages
        if self._mapped.get(process, 0) < self._next_page:
            count = max(pages, _CHUNK_PAGES)
            self.do(steps.Map(process, address_of(first), first, count))
            self._mapped[process] = first + count
        if filled:
            self.do(steps.Fill(first, pages))
        return Region(address_of(first), first, pages)

    def area(self, pages: int = 1) -> int:
        """Return empty addresses, with more after them."""
        self._next_area += (pages + 1) * PAGE_SIZE
        return self._next_area - (pages + 1) * PAGE_SIZE

    def alias(self, *pages: int, process: int = 0, rights: int = WireRights.WRITABLE) -> Region:
        """Map any pages one after another, at new addresses."""
        address = self.area(len(pages))
        for index, page in enumerate(pages):
            self.do(steps.Map(process, address + index * PAGE_SIZE, page, 1, rights))
        return Region(address, pages[0], len(pages))

    def call(self, name: str | int, *arguments: Value, expect: str = "OK", **more: Any) -> None:
        self.do(steps.Call(name, arguments, expect=expect, **more))

    def overlap(self, running: "Miee") -> None:
        """Make the last step happen while this MIEE runs on CPU 1."""
        self.steps[-1] = steps.During(running.name, self.steps[-1])  # type: ignore[arg-type]

    def create(self, process: int = 0, priority: int = PRIORITY_MAX, tag: int = 0) -> "Miee":
        self._names += 1
        miee = Miee(self, f"m{self._names}", process, tag or 0x7A6_0000_0000 + self._names)
        self.call("create", TOKEN, priority, miee.tag, process=process, save=miee.name)
        return miee

    def write_puppet(self, image: Region) -> None:
        self.do(steps.Write(image.page, steps.PuppetPage("code")))
        self.do(steps.Write(image.page + 1, steps.PuppetPage("desk")))

    def loaded(self, spares: int = 0, **how: int) -> "Miee":
        """Return an MIEE that has the puppet's pages and is still being built."""
        miee = self.create(**how)
        miee.tables = miee.donate(TABLES + spares)
        miee.spares = miee.tables.part(TABLES, spares)
        miee.image = image = self.region(3 + SCRATCH_PAGES, miee.process)
        miee.buffer = self.region(2, miee.process)
        self.write_puppet(image)
        miee.add(image.part(0), PUPPET_CODE, RX)
        miee.add(image.part(1, image.pages - 1), PUPPET_DESK, RW)
        return miee

    def puppet(self, spares: int = 0, **how: int) -> "Miee":
        """Return a puppet that waits for its first command."""
        return self.loaded(spares, **how).finalize().start()

    def spinner(self, spares: int = 0, **how: int) -> "Miee":
        """Return a puppet that was preempted in an endless loop."""
        miee = self.puppet(spares, **how)
        miee.jump(Place.SPIN, expect="PREEMPTED")
        return miee


@dataclass
class Miee:
    """Adds the steps of one MIEE and of its RE to a script."""

    script: Script
    name: str
    process: int
    tag: int
    tables: Region = dataclasses.field(init=False)
    spares: Region = dataclasses.field(init=False)
    image: Region = dataclasses.field(init=False)
    buffer: Region = dataclasses.field(init=False)

    @property
    def handle(self) -> Symbol:
        return Symbol(self.name)

    def page_of(self, address: int) -> int:
        return self.image.page + (address - PUPPET_CODE) // PAGE_SIZE

    def call(self, name: str, *arguments: Value, **more: Any) -> None:
        self.script.call(name, self.handle, *arguments, **{"process": self.process, **more})

    def donate(self, pages: int) -> Region:
        region = self.script.region(pages, self.process)
        self.call("donate", *region.span)
        return region

    def add(self, region: Region, address: int, permissions: int, **more: Any) -> None:
        self.call("add", region.address, address, region.pages, permissions, **more)

    def finalize(self, expect: str = "OK", **changes: Any) -> "Miee":
        self.script.do(steps.Write(self.buffer.page, dataclasses.replace(CONFIG, **changes).pack()))
        self.call("finalize", self.buffer.address, expect=expect)
        return self

    def start(self, entry: int = 0, expect: str = "ENTRY", **more: Any) -> "Miee":
        self.call("start", *self.buffer.span, entry, expect=expect, **more)
        return self

    def enter(self, name: str, expect: str, **more: Any) -> None:
        self.call(name, *self.buffer.span, expect=expect, **more)

    def gate(self, name: str | int, *arguments: Value, expect: str = "OK", **more: Any) -> None:
        self.script.do(steps.Gate(self.name, name, arguments, expect=expect, **more))

    def jump(self, target: int, address: int = 0, *, expect: str = "DONE", cpu: int = 0) -> None:
        self.script.do(steps.Jump(self.name, target, address, cpu, expect))

    def load(self, address: int, expect: str, cpu: int = 0) -> None:
        self.jump(Place.LOAD, address, expect=expect, cpu=cpu)

    def store(self, address: int, data: Data, cpu: int = 0) -> None:
        if not isinstance(data, bytes):
            self.script.do(steps.Store(self.name, address, data, cpu))
            return
        for start in range(0, len(data), PUPPET_DATA_SIZE):
            part = data[start : start + PUPPET_DATA_SIZE]
            self.script.do(steps.Store(self.name, address + start, part, cpu))

    def faults(self, target: int, address: int = 0, vector: str = "PAGE", cpu: int = 0) -> None:
        """The jump leads to the upcall, from which the puppet then returns."""
        self.jump(target, address, expect=f"{vector} UPCALL", cpu=cpu)
        self.leave_upcall()

    def leave_upcall(self, expect: str = "DONE") -> None:
        self.store(FRAME + Registers.OFFSETS["rip"], Place.DONE.to_bytes(8, "little"))
        self.gate("upcall_return", expect=expect)

    def call_out(self, *parameters: Parameter, expect: str = "OK CALLED") -> None:
        self.store(SCRATCH, Descriptor(0xCA11, parameters).pack())
        self.gate("call_out", SCRATCH, expect=expect)

    def make_code(self, address: int, leaf: int, expect: str = "OK") -> None:
        self.store(SCRATCH, CODE_TREE.proof(leaf))
        self.gate("make_code", address, leaf, SCRATCH, CODE_TREE.depth, expect=expect)


class Collection(list[Scenario]):
    """The scenarios of one module. Each is a function that writes a script."""

    def __init__(self, group: str) -> None:
        super().__init__()
        self._group = group

    def scenario(
        self, *shows: str, root: bool = True, claimed: bool = True, console: bool = False
    ) -> Callable[[Callable[[Script], None]], None]:
        def collect(write: Callable[[Script], None]) -> None:
            script = Script(root=root, console=console)
            write(script)
            name = f"{self._group}/{write.__name__.replace('_', '-')}"
            about = " ".join((inspect.getdoc(write) or "").split())
            self.append(script.finish(name, about, *shows, claimed=claimed))

        return collect
