"""What the identity needs of one file's contents, and a cache of that between runs."""

import hashlib
import itertools
import os
import time
from typing import NamedTuple

from .._abi.image import TRUSTED_BLOCK_SIZE
from .._abi.monitor import PAGE_SIZE, Permission
from .._image._direct import Version, versions
from .._image._elf import FILE_LIMIT, Needs, Unusable, parse
from .._measurement import leaf_of
from .._memo import Memo

# A file could change again within the resolution of its time stamps, and look the same.
_SETTLED_NS = 2_000_000_000


class Contents(NamedTuple):
    size: int
    digests: bytes
    """One for each block."""
    code: tuple[tuple[int, int], ...] = ()
    """Of a shared object: the first page of each executable range, and how many pages."""
    leaves: bytes = b""
    """One digest for each of those pages."""
    direct: tuple[Version, ...] = ()
    needs: Needs | None = None
    """None unless it is an x86-64 shared object."""


def _with_code(contents: Contents, data: bytes) -> Contents:
    try:
        elf = parse(data)
    except Unusable:
        return contents
    if not elf.relocatable:
        return contents
    ranges = [
        range(segment.offset // PAGE_SIZE, -(-(segment.offset + segment.file_size) // PAGE_SIZE))
        for segment in elf.segments
        if segment.permissions & Permission.EXECUTE and segment.file_size
    ]
    pages = (data[n * PAGE_SIZE : (n + 1) * PAGE_SIZE] for numbers in ranges for n in numbers)
    direct: list[Version] = []
    for first, numbers in zip(
        itertools.accumulate(map(len, ranges), initial=0), ranges, strict=False
    ):
        direct += versions(data[numbers.start * PAGE_SIZE : numbers.stop * PAGE_SIZE], first)
    return contents._replace(
        direct=tuple(direct),
        code=tuple((numbers.start, len(numbers)) for numbers in ranges),
        leaves=b"".join(leaf_of(page.ljust(PAGE_SIZE, b"\0")) for page in pages),
        needs=elf.needs,
    )


def _hash(descriptor: int, size: int) -> Contents:
    keep = size <= FILE_LIMIT and os.pread(descriptor, 4, 0) == b"\x7fELF"
    digests, data, total = bytearray(), bytearray(), 0
    with open(descriptor, "rb", closefd=False) as file:
        while total < size and (block := file.read(TRUSTED_BLOCK_SIZE)):
            digests += hashlib.sha256(block).digest()
            total += len(block)
            if keep:
                data += block
    contents = Contents(total, bytes(digests))
    return _with_code(contents, bytes(data)) if keep else contents


class Hasher:
    """Hashes files, or recalls them."""

    def __init__(self) -> None:
        self._memo = Memo()

    def contents(self, path: bytes, status: os.stat_result) -> Contents:
        """Raises OSError if the file cannot be read."""
        file = f"{status.st_dev} {status.st_ino}"
        version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if cached := self._memo.recall(file, version):
            *plain, direct, needs = cached
            return Contents._make(
                (*plain, tuple(map(Version._make, direct)), needs and Needs(*needs))
            )
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            contents = _hash(descriptor, status.st_size)
            after = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        unchanged = os.path.samestat(status, after) and status.st_ctime_ns == after.st_ctime_ns
        if unchanged and time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
            direct, needs = [*map(tuple, contents.direct)], contents.needs and tuple(contents.needs)
            self._memo.keep(file, version, (*contents[:-2], direct, needs))
        return contents

    def close(self) -> None:
        self._memo.close()
