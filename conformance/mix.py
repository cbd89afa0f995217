"""The digests and patterns of wire.py. They find accidents, not forgeries."""

import functools
import struct
from collections.abc import Iterable

from minibox._abi.monitor import PAGE_SIZE

from .wire import MIX_MULTIPLIER

WORD = (1 << 64) - 1
_PAGE = struct.Struct(f"<{PAGE_SIZE // 8}Q")
_HEAD = 1024
"""A step seldom changes a buffer beyond this, so the rest of its digest can be kept."""


def _digest(words: Iterable[int], state: int = MIX_MULTIPLIER) -> int:
    for word in words:
        state = (state ^ word) * MIX_MULTIPLIER & WORD
        state ^= state >> 32
    return state


@functools.lru_cache(maxsize=1024)
def _part_digest(part: bytes, state: int) -> int:
    return _digest(reversed(struct.unpack(f"<{len(part) // 8}Q", part)), state)


@functools.lru_cache(maxsize=4096)
def _page_digest(page: bytes) -> int:
    return _part_digest(page[:_HEAD], _part_digest(page[_HEAD:], MIX_MULTIPLIER))


def digest(pages: Iterable[bytes]) -> int:
    return _digest(map(_page_digest, pages))


@functools.lru_cache(maxsize=2048)
def pattern(seed: int, page: int) -> bytes:
    first = _digest([page], seed)
    return _PAGE.pack(*((first + n * MIX_MULTIPLIER) & WORD for n in range(PAGE_SIZE // 8)))
