"""Reads an ELF executable, and refuses one that cannot be placed in an MIEE."""

import os
import stat
import struct
from collections.abc import Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from .._abi.monitor import PAGE_SIZE, Permission
from .._errors import NOT_FOUND, NOT_RUNNABLE, MiniBoxError
from .._text import shown

FILE_LIMIT = 1 << 30
MEMORY_LIMIT = 1 << 40
SEGMENT_LIMIT = 64

# The System V ABI, chapters 4 and 5. pyelftools would take a tenth of a start to read these two.
_HEADER = struct.Struct("<16xHH4xQQ14xHH6x")
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQQQ")
_EM_X86_64, _ET_EXEC, _ET_DYN = 62, 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_PF_X, _PF_W, _PF_R = 1, 2, 4
_DYNAMIC = struct.Struct("<QQ")
_DYNAMIC_LIMIT, _STRING_LIMIT = 4096, 1 << 16
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29


class Unusable(Exception):
    """The file is not a program that MiniBox can run; the argument says why."""


class Segment(NamedTuple):
    address: int
    memory_size: int
    offset: int
    file_size: int
    permissions: int

    @property
    def first_page(self) -> int:
        return self.address - self.address % PAGE_SIZE

    @property
    def end(self) -> int:
        return self.address + self.memory_size


class _ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class Needs(NamedTuple):
    """The libraries that an object names, and where it says to look for them."""

    libraries: tuple[bytes, ...] = ()
    rpath: bytes = b""
    runpath: bytes = b""


class Elf(NamedTuple):
    contents: bytes
    relocatable: bool
    entry: int
    program_headers: int
    """Their address, or zero if they are not loaded."""
    program_header_count: int
    segments: tuple[Segment, ...]
    alignment: int
    interpreter: bytes | None
    needs: Needs

    def check_entry(self) -> None:
        code = [segment for segment in self.segments if segment.permissions & Permission.EXECUTE]
        if not self.entry or not any(0 <= self.entry - s.address < s.file_size for s in code):
            raise Unusable("has no entry point in its code; is it a library?")


def read_program(path: bytes) -> bytes:
    """Return a program's bytes, as far as Linux would let the caller execute it."""
    try:
        # Without O_NONBLOCK, opening a FIFO would wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
        try:
            status = os.fstat(descriptor)
            if stat.S_ISDIR(status.st_mode):
                raise Unusable("is a folder, not a program")
            if not stat.S_ISREG(status.st_mode):
                raise Unusable("is not a regular file")
            if status.st_size > FILE_LIMIT:
                raise Unusable(f"is larger than {FILE_LIMIT >> 30} GiB, the limit for a program")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(FILE_LIMIT)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        raise MiniBoxError(f"{shown(path)}: not found: no such file", NOT_FOUND) from None
    except OSError as error:
        raise MiniBoxError(f"{shown(path)}: {error.strerror}", NOT_RUNNABLE) from None


def _check_identification(contents: bytes) -> None:
    if not contents:
        raise Unusable("is empty")
    if contents.startswith(b"#!"):
        interpreter = shown(contents[2:256].split(b"\n")[0].strip())
        raise Unusable(f"is a script; run its interpreter ({interpreter}) and grant it the script")
    if not b"\x7fELF".startswith(contents[:4]):
        raise Unusable("is not an ELF file")
    if contents[4:5] == b"\x01":
        raise Unusable("is a 32-bit program; only x86-64 programs can run")
    if len(contents) < _HEADER.size:
        raise Unusable("is truncated within its ELF header")
    if contents[4:6] != b"\x02\x01":
        raise Unusable("is not a little-endian 64-bit ELF file; only x86-64 programs can run")


def _permissions(flags: int) -> int:
    if flags & _PF_W and flags & _PF_X:
        raise Unusable("has a segment that is writable and executable, which the box forbids")
    write = Permission.WRITE if flags & _PF_W else 0
    execute = Permission.EXECUTE if flags & _PF_X else 0
    # An x86 page that can be used at all can be read.
    return Permission.READ | write | execute if write or execute or flags & _PF_R else 0


def _check_segments(segments: list[Segment], file_size: int) -> None:
    if not segments:
        raise Unusable("has no loadable segment")
    if len(segments) > SEGMENT_LIMIT:
        raise Unusable(f"has more than {SEGMENT_LIMIT} loadable segments")
    for segment in segments:
        if max(segment.memory_size, segment.file_size) > MEMORY_LIMIT:
            raise Unusable(f"has a huge segment: the limit is {MEMORY_LIMIT >> 40} TiB")
        if segment.file_size > segment.memory_size:
            raise Unusable("has a segment that is larger in the file than in memory")
        if segment.file_size and segment.offset + segment.file_size > file_size:
            raise Unusable("is truncated: a segment lies past the end of the file")
        if segment.file_size and (segment.address - segment.offset) % PAGE_SIZE:
            raise Unusable("has a segment whose address and offset differ within a page")
    if sum(segment.file_size for segment in segments) > FILE_LIMIT:
        raise Unusable(f"has huge segments: they load more than {FILE_LIMIT >> 30} GiB")
    for lower, upper in pairwise(segments):
        if lower.end > upper.address:
            raise Unusable(f"has overlapping segments at {upper.address:#x}")


def _string(contents: bytes, offset: int) -> bytes:
    text, terminator, _ = contents[offset : offset + _STRING_LIMIT].partition(b"\0")
    if not terminator:
        raise Unusable("is truncated or damaged where it names its loader or libraries")
    return text


def _needs(contents: bytes, segments: list[Segment], offset: int) -> Needs:
    table = contents[offset : offset + _DYNAMIC_LIMIT * _DYNAMIC.size]
    whole = _DYNAMIC.iter_unpack(table[: len(table) - len(table) % _DYNAMIC.size])
    entries = list(takewhile(lambda entry: entry[0], whole))
    address = dict(entries).get(_DT_STRTAB, 0)
    places = (s.offset + address - s.address for s in segments if s.address <= address < s.end)
    strings = next(places, len(contents))

    def named(wanted: int) -> tuple[bytes, ...]:
        return tuple(_string(contents, strings + at) for tag, at in entries if tag == wanted)

    return Needs(named(_DT_NEEDED), b":".join(named(_DT_RPATH)), b":".join(named(_DT_RUNPATH)))


def _wrong_kind(machine: int, kind: int) -> Unusable:
    from elftools.elf.enums import ENUM_E_MACHINE, ENUM_E_TYPE

    def name(names: Mapping[str, object], number: int) -> str:
        return next((name for name, each in names.items() if each == number), str(number))

    if machine != _EM_X86_64:
        other = name(ENUM_E_MACHINE, machine).removeprefix("EM_")
        return Unusable(f"is for another architecture ({other}); only x86-64 programs can run")
    return Unusable(f"is not an executable: its ELF type is {name(ENUM_E_TYPE, kind)}")


def parse(contents: bytes) -> Elf:
    """Read the headers as Linux does: sections play no part, so damage to them is no error."""
    _check_identification(contents)
    kind, machine, entry, table, entry_size, count = _HEADER.unpack_from(contents)
    if machine != _EM_X86_64 or kind not in (_ET_EXEC, _ET_DYN):
        raise _wrong_kind(machine, kind)
    if entry_size != _PROGRAM_HEADER.size or count > 1024:
        raise Unusable("has damaged program headers")
    if table + count * entry_size > len(contents):
        raise Unusable("is truncated within its program headers")

    rows = _PROGRAM_HEADER.iter_unpack(contents[table : table + count * entry_size])
    entries = [*map(_ProgramHeader._make, rows)]
    loads = [each for each in entries if each.kind == _PT_LOAD and each.memory_size]
    segments = [
        Segment(e.address, e.memory_size, e.offset, e.file_size, _permissions(e.flags))
        for e in sorted(loads, key=lambda each: each.address)
    ]
    _check_segments(segments, len(contents))
    offsets = {each.kind: each.offset for each in reversed(entries)}
    interpreter = _string(contents, offsets[_PT_INTERP]) if _PT_INTERP in offsets else None
    holders = [s for s in segments if s.offset <= table < s.offset + s.file_size]
    return Elf(
        contents,
        relocatable=kind == _ET_DYN,
        entry=entry,
        program_headers=holders[0].address + table - holders[0].offset if holders else 0,
        program_header_count=count,
        segments=tuple(segments),
        alignment=max(PAGE_SIZE, *(e.alignment for e in loads if e.alignment.bit_count() == 1), 0),
        interpreter=interpreter,
        needs=_needs(contents, segments, offsets.get(_PT_DYNAMIC, len(contents))),
    )
