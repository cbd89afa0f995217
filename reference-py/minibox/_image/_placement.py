"""Lays an ELF file's segments out as pages, as Linux's loader would."""

from collections.abc import Iterator
from typing import NamedTuple

from .._abi.image import INTERPRETER_BASE, PIE_BASE, PROGRAM_END, STACK_SIZE
from .._abi.monitor import MIEE_START, PAGE_SIZE
from ._elf import Elf, Segment, Unusable


def page_up(size: int) -> int:
    return size + -size % PAGE_SIZE


class Area(NamedTuple):
    """Whole pages with one set of permissions. `contents` are the first; the rest are zeros."""

    address: int
    size: int
    permissions: int
    contents: bytes
    offset: int = 0
    """Where the contents come from in the file."""
    file_size: int = 0
    """How many of them are the file's own bytes."""

    @property
    def end(self) -> int:
        return self.address + self.size

    def pages(self) -> Iterator[bytes]:
        return (self.contents[n : n + PAGE_SIZE] for n in range(0, len(self.contents), PAGE_SIZE))

    def filled(self) -> "Area":
        return self._replace(contents=self.contents.ljust(self.size, b"\0"))


def _area(elf: Elf, segment: Segment, bias: int, limit: int) -> Area:
    lead = segment.address - segment.first_page
    size = min(page_up(segment.end), limit) - segment.first_page
    if not segment.file_size:
        return Area(segment.first_page + bias, size, segment.permissions, b"")
    # Whole pages of the file are mapped. Only a segment with a bss has its last one's tail cleared.
    taken = lead + segment.file_size
    if segment.memory_size == segment.file_size:
        taken = page_up(taken)
    offset = segment.offset - lead
    data = elf.contents[offset : offset + min(taken, size)]
    contents = data.ljust(page_up(len(data)), b"\0")
    return Area(segment.first_page + bias, size, segment.permissions, contents, offset, len(data))


def place(elf: Elf, bias: int = 0) -> list[Area]:
    """Return the areas in ascending order. A page that two segments share goes to the later."""
    limits = [*(segment.first_page for segment in elf.segments[1:]), 1 << 65]
    areas = (_area(elf, s, bias, limit) for s, limit in zip(elf.segments, limits, strict=True))
    return [area for area in areas if area.size]


def _bias(elf: Elf, base: int, start: int, end: int) -> int:
    """Return what to add to a file's addresses, and check that it then fits."""
    first = elf.segments[0].first_page
    bias = base - base % elf.alignment - (first - first % elf.alignment) if elf.relocatable else 0
    if first + bias < start or elf.segments[-1].end + bias > end:
        raise Unusable(f"has a segment outside the addresses from {start:#x} to {end:#x}")
    return bias


def program_bias(elf: Elf) -> int:
    return _bias(elf, PIE_BASE, MIEE_START, INTERPRETER_BASE)


def interpreter_bias(elf: Elf) -> int:
    return _bias(elf, INTERPRETER_BASE, INTERPRETER_BASE, PROGRAM_END - 2 * STACK_SIZE)


class Placed(NamedTuple):
    """An ELF file, and its pages where they will be."""

    elf: Elf
    bias: int
    areas: tuple[Area, ...]

    @property
    def entry(self) -> int:
        return self.elf.entry + self.bias
