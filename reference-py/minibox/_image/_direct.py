"""Second versions of pages of code, in which system calls jump straight into the runtime.

A trapped `syscall` costs some monitors microseconds. The runtime switches a page to its second
version once it is hot. Both versions, and the stubs, are under the code root.
"""

import contextlib
import hashlib
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._abi.image import DIRECT_ENTRY, STUB_DISTANCE, DirectEdit
from .._abi.monitor import PAGE_SIZE
from .._measurement import leaf_of
from .._memo import Memo

if TYPE_CHECKING:
    from ._sites import Site

# Real code has hundreds. This keeps the search short in a file that is made of them.
SITE_LIMIT = 20_000

# movabs $DIRECT_ENTRY, %r11; jmp *%r11
_WAY_IN = b"\x49\xbb" + struct.pack("<Q", DIRECT_ENTRY) + b"\x41\xff\xe3"
_JUMP, _SHORT_JUMP, _LOAD_RCX = b"\xe9", b"\xeb", b"\x48\x8d\x0d"
_LONGEST_STUB = 17


class Version(NamedTuple):
    """It holds only what `marshal` can store."""

    page: int
    """Its number among the pages of code."""
    edits: tuple[bytes, ...]
    stubs: bytes
    leaves: tuple[bytes, bytes]
    """Of the edited page and of the stubs."""


def _relative(opcode: bytes, place: int, target: int) -> bytes:
    return opcode + struct.pack("<i", target - (place + len(opcode) + 4))


def _version(code: bytes, page: int, sites: Iterable["Site"]) -> Version:
    base = page * PAGE_SIZE
    edited, edits, stubs = bytearray(code[base : base + PAGE_SIZE]), [], bytearray(_WAY_IN)

    def edit(place: int, new: bytes, is_padding: bool) -> None:
        difference = bytes(a ^ b for a, b in zip(code[place : place + len(new)], new, strict=True))
        edits.append(DirectEdit(place - base, len(new), is_padding, difference.ljust(8, b"\0")))
        edited[place - base : place - base + len(new)] = new

    def next_stub() -> int:
        return base + STUB_DISTANCE + len(stubs)

    for syscall, jump, is_padding in itertools.islice(sites, PAGE_SIZE // _LONGEST_STUB - 1):
        edit(jump, _relative(_JUMP, jump, next_stub()), is_padding)
        if is_padding:
            edit(syscall, _SHORT_JUMP + struct.pack("b", jump - syscall - 2), False)
        else:
            stubs += code[jump:syscall]
        stubs += _relative(_LOAD_RCX, next_stub(), syscall + 2)
        stubs += _relative(_JUMP, next_stub(), base + STUB_DISTANCE)
    first, second = (leaf_of(bytes(each.ljust(PAGE_SIZE, b"\0"))) for each in (edited, stubs))
    return Version(page, tuple(each.pack() for each in edits), bytes(stubs), (first, second))


def versions(code: bytes, first_page: int = 0) -> Iterator[Version]:
    """The code starts at a page boundary, and its pages are numbered from `first_page`."""
    if not 0 < code.count(b"\x0f\x05") <= SITE_LIMIT:
        return
    from ._sites import sites

    for page, found in itertools.groupby(sites(code), lambda site: site.syscall // PAGE_SIZE):
        yield _version(code, page, found)._replace(page=first_page + page)


def recalled_versions(code: bytes, leaves: Sequence[bytes]) -> list[Version]:
    """The same, but looked up by the digests of the code's pages if it has been seen before."""
    name = hashlib.sha256(b"".join(leaves)).hexdigest()
    with contextlib.closing(Memo()) as memo:
        if (plain := memo.recall(name, "")) is None:
            memo.keep(name, "", plain := [*map(tuple, versions(code))])
    return [*map(Version._make, plain)]
