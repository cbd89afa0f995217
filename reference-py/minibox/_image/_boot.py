"""Builds the boot data: what the service runtime needs to know to start the program."""

from collections.abc import Sequence
from typing import NamedTuple

from .._abi.image import (
    BOOT_ADDRESS,
    Boot,
    BootExtent,
    BootSegment,
    DirectPage,
    Routes,
    Span,
    Trusted,
)
from .._abi.monitor import DIGEST_SIZE, PAGE_SIZE, ConfigFlag, Permission
from .._abi.vault import Makeup
from .._frozen import replace
from .._measurement import CodeTree, leaf_of
from .._routes.rules import Rules
from .._trust.table import Table
from ._direct import Version, recalled_versions
from ._elf import Elf
from ._placement import Area, Placed, page_up


class Invocation(NamedTuple):
    """How the program is started. All of it is measured."""

    arguments: Sequence[bytes]
    """Empty if they and the environment are unpinned."""
    environment: Sequence[bytes]
    executable: bytes
    flags: int
    owner: bytes
    rules: Rules


class _Layout:
    def __init__(self) -> None:
        self.data = bytearray(Boot.SIZE)

    def append(self, data: bytes, count: int) -> Span:
        self.data += bytes(-len(self.data) % 8)
        span = Span(BOOT_ADDRESS + len(self.data), count)
        self.data += data
        return span

    def append_bytes(self, data: bytes) -> Span:
        return self.append(data, len(data))

    def append_all(self, elements: Sequence[bytes]) -> Span:
        return self.append(b"".join(elements), len(elements))


def _segments(
    areas: Sequence[Area], leaves: list[bytes]
) -> tuple[list[BootSegment], list[Version]]:
    """Add the areas' code to the leaves. Return the segments, and the second versions of pages."""
    segments: list[BootSegment] = []
    direct: list[Version] = []
    for area in areas:
        pages, present = area.size // PAGE_SIZE, len(area.contents) // PAGE_SIZE
        first = len(leaves)
        segments.append(BootSegment(area.address, pages, present, area.permissions, first))
        if area.permissions & Permission.EXECUTE:
            leaves += map(leaf_of, area.pages())
            found = recalled_versions(area.contents, leaves[first:])
            direct += (each._replace(page=first + each.page) for each in found)
    return segments, direct


def _direct_pages(direct: Sequence[Version], leaves: list[bytes], layout: _Layout) -> Span:
    records = []
    for each in direct:
        edits, stubs = layout.append_all(each.edits), layout.append_bytes(each.stubs)
        records.append(DirectPage(each.page, len(leaves), edits, stubs).pack())
        leaves += each.leaves
    return layout.append_all(records)


def _extents(elf: Elf, areas: Sequence[Area], layout: _Layout) -> list[BootExtent]:
    """Cover the file, for `/proc/self/exe`, storing only what no read-only segment holds."""
    extents: list[BootExtent] = []
    position = 0

    def cover_to(end: int, address: int | None) -> None:
        nonlocal position
        if end > position:
            address = address or layout.append_bytes(elf.contents[position:end]).address
            extents.append(BootExtent(position, end - position, address))
            position = end

    for area in sorted(areas, key=lambda area: area.offset):
        if area.file_size and area.permissions and not area.permissions & Permission.WRITE:
            cover_to(area.offset, None)
            cover_to(area.offset + area.file_size, area.address + position - area.offset)
    cover_to(len(elf.contents), None)
    return extents


def _trusted(table: Table, layout: _Layout) -> Trusted:
    return Trusted(
        nodes=layout.append_all(table.nodes),
        names=layout.append_bytes(bytes(table.names)),
        digests=layout.append(bytes(table.digests), len(table.digests) // DIGEST_SIZE),
        code=layout.append_all(table.code),
        directory=layout.append_bytes(table.directory),
        protected_folders=layout.append_all([n.to_bytes(4, "little") for n in table.protected]),
    )


def _routes(rules: Rules, layout: _Layout) -> Routes:
    addresses = layout.append_all([route.pack() for route in rules.addresses])
    return Routes(addresses, rules.streams, bool(rules.paths), rules.use_console)


def boot_area(
    program: Placed,
    interpreter: Placed | None,
    table: Table,
    invocation: Invocation,
    makeup: Makeup,
) -> tuple[Area, bytes]:
    """Return the boot data and the code root."""
    layout, elf = _Layout(), program.elf
    areas = program.areas + (interpreter.areas if interpreter else ())
    leaves = [*table.leaves]
    segments, direct = _segments(areas, leaves)
    # A debugger must find the program's own instructions.
    direct = [] if invocation.flags & ConfigFlag.DEBUG else [*table.direct, *direct]
    direct_pages = _direct_pages(direct, leaves, layout)
    tree = CodeTree((), hashed=leaves)
    extents = _extents(elf, program.areas, layout)
    strings = (*invocation.arguments, *invocation.environment)
    boot = Boot(
        flags=invocation.flags,
        entry=program.entry,
        program_headers=elf.program_headers and elf.program_headers + program.bias,
        program_header_count=elf.program_header_count,
        heap=program.areas[-1].end,
        argument_count=len(invocation.arguments),
        environment_count=len(invocation.environment),
        unpinned=not invocation.arguments,
        strings=layout.append_bytes(b"".join(string + b"\0" for string in strings)),
        executable=layout.append_bytes(invocation.executable),
        segments=layout.append_all([segment.pack() for segment in segments]),
        extents=layout.append_all([extent.pack() for extent in extents]),
        code_tree=layout.append_all(tree.nodes),
        direct_pages=direct_pages,
        trusted=_trusted(table, layout),
        routes=_routes(invocation.rules, layout),
        owner=layout.append_bytes(invocation.owner),
        makeup=makeup,
    )
    if interpreter:
        boot = replace(
            boot,
            interpreter_base=interpreter.bias,
            interpreter_end=interpreter.areas[-1].end,
            interpreter_entry=interpreter.entry,
        )
    layout.data[: Boot.SIZE] = boot.pack()
    size = page_up(len(layout.data))
    return Area(BOOT_ADDRESS, size, Permission.READ, bytes(layout.data)).filled(), tree.root
