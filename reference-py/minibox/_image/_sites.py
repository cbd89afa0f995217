"""Finds the `syscall` instructions that can safely become jumps.

A jump needs five bytes and `syscall` has two. No instruction is moved or split, so whatever jumps
to one, or has stopped at one, is none the wiser. There are two ways:

- The instruction before is `mov $NUMBER, %eax`. It becomes the jump, and the stub sets EAX.
- Alignment padding that nothing leads to is within reach. `syscall` becomes a short jump to there.
"""

import functools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import capstone

from .._abi.monitor import PAGE_SIZE

SYSCALL_SIZE, JUMP_SIZE = 2, 5

_SYSCALL = re.compile(rb"\x0f\x05")
_FAR_BRANCH = re.compile(rb"(?:\xe8|\xe9|\x0f[\x80-\x8f])(?=(.{4}))", re.DOTALL)
_MOVE_TO_EAX = 0xB8
# Unwinders and debuggers know the return from a signal handler by these bytes.
_SIGNAL_RETURNS = (b"\x48\xc7\xc0\x0f\0\0\0", b"\xb8\x0f\0\0\0")
_LONGEST_INSTRUCTION, _SHORT_REACH, _ALIGNMENT = 15, 128, 8
_FILLERS, _DEAD_ENDS = ("nop", "int3"), ("ret", "jmp", "repz ret", "ud2")


class Site(NamedTuple):
    """Offsets in the code."""

    syscall: int
    jump: int
    """Where the jump to the stub goes."""
    is_padding: bool


class _Instruction(NamedTuple):
    start: int
    size: int
    name: str
    operands: str


class _Code:
    def __init__(self, code: bytes) -> None:
        self._code = code
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._taken: set[int] = set()

    def _decode(self, start: int, end: int) -> list[_Instruction]:
        return [*map(_Instruction._make, self._decoder.disasm_lite(self._code[start:end], start))]

    def _certain(self, first: int, end: int) -> list[_Instruction]:
        """Return instructions that are such wherever the real ones cross the bytes from `first`.

        One of fifteen bytes in a row starts an instruction. Decoding from each of them either
        meets a byte that is no instruction, or falls into step with the rest.
        """
        starts = range(first, first + _LONGEST_INSTRUCTION) if first else [0]
        main: list[_Instruction] = []
        known: set[int] = set()
        joined = first
        for start in (start for start in starts if start not in known):
            found = self._decode(start, start + 4 * _LONGEST_INSTRUCTION if main else end)
            if main and (meeting := known.intersection(each.start for each in found)):
                joined = max(joined, min(meeting))
            elif found and found[-1].start + found[-1].size > start + 3 * _LONGEST_INSTRUCTION:
                if main:
                    return []
                main, known = found, {each.start for each in found}
        return [each for each in main if each.start >= joined]

    @functools.cached_property
    def _far_targets(self) -> set[int]:
        """More than all: these bytes count wherever they are."""
        branches = _FAR_BRANCH.finditer(self._code)
        return {each.end() + 4 + struct.unpack("<i", each[1])[0] for each in branches}

    def _padding(self, around: list[_Instruction]) -> Iterator[int]:
        branches = (each for each in around if each.name.startswith(("j", "loop")))
        near = {int(each.operands, 0) for each in branches if each.operands[:1].isdigit()}
        for index, before in enumerate(around):
            start = end = before.start + before.size
            # A function may begin with a `nop`, at an aligned address.
            if before.name not in _DEAD_ENDS or start % (2 * _ALIGNMENT) == 0:
                continue
            for each in around[index + 1 :]:
                if each.name not in _FILLERS or (end > start and end % (2 * _ALIGNMENT) == 0):
                    break
                end += each.size
            if end - start >= JUMP_SIZE and end % _ALIGNMENT == 0 and start not in self._taken:
                room = range(start, start + JUMP_SIZE)
                if near.isdisjoint(room) and self._far_targets.isdisjoint(room):
                    yield start

    def site(self, at: int) -> Site | None:
        if self._code.endswith(_SIGNAL_RETURNS, 0, at):
            return None
        page = range(at - at % PAGE_SIZE, at - at % PAGE_SIZE + PAGE_SIZE - JUMP_SIZE + 1)
        has_move = at - JUMP_SIZE in page and self._code[at - JUMP_SIZE] == _MOVE_TO_EAX
        # Any short branch to padding within reach is within twice that.
        before, after = (_SHORT_REACH, SYSCALL_SIZE) if has_move else (3 * _SHORT_REACH,) * 2
        around = self._certain(max(at - before, 0), at + after)
        sizes = {each.start: each.size for each in around}
        if sizes.get(at) != SYSCALL_SIZE or at not in page:
            return None
        if has_move:
            return Site(at, at - JUMP_SIZE, False) if at - JUMP_SIZE in sizes else None
        seen = range(around[0].start + _SHORT_REACH * bool(around[0].start), around[-1].start)
        for start in self._padding(around):
            if start in page and start in seen and abs(start - at - SYSCALL_SIZE) < _SHORT_REACH:
                self._taken.add(start)
                return Site(at, start, True)
        return None


def sites(code: bytes) -> list[Site]:
    """The code starts at a page boundary."""
    finder = _Code(code)
    return [site for found in _SYSCALL.finditer(code) if (site := finder.site(found.start()))]
