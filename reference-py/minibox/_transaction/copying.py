"""Copies and compares the contents of files, without reading or filling their holes."""

import errno
import os
from collections.abc import Iterator

CHUNK_SIZE = 1 << 18
_PAGE_SIZE = 4096


def size_of(fd: int) -> int:
    return os.fstat(fd).st_size


def _next_data(fd: int, offset: int, size: int) -> int:
    try:
        return os.lseek(fd, offset, os.SEEK_DATA)
    except OSError as failure:
        return size if failure.errno == errno.ENXIO else offset


def _chunks(size: int, *fds: int) -> Iterator[tuple[int, list[bytes]]]:
    """Each chunk below `size` in which any file has data. Past its end a file reads as zeros."""
    offset = 0
    while (offset := min(_next_data(fd, offset, size) for fd in fds)) < size:
        length = min(CHUNK_SIZE, size - offset)
        yield offset, [os.pread(fd, length, offset).ljust(length, b"\0") for fd in fds]
        offset += length


def _write(fd: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:], offset + done)


def overwrite(target: int, source: int, size: int | None = None) -> None:
    """Give a file the first `size` bytes of another, or all. Only what differs is written."""
    size = size_of(source) if size is None else size
    os.ftruncate(target, size)
    for offset, (present, wanted) in _chunks(size, target, source):
        if present != wanted:
            blank = (len(wanted) - len(wanted.rstrip(b"\0"))) // _PAGE_SIZE * _PAGE_SIZE
            is_hole_already = blank and present.endswith(bytes(blank))
            _write(target, wanted[:-blank] if is_hole_already else wanted, offset)


def are_equal(one: int, other: int) -> bool:
    size = size_of(one)
    return size == size_of(other) and all(a == b for _, (a, b) in _chunks(size, one, other))


def is_between(fd: int, old: int, new: int) -> bool:
    """Whether an `overwrite` from either to the other could have left the file as it is."""
    size = size_of(fd)
    return size in (size_of(old), size_of(new)) and all(
        found in (before, after)
        or all(byte in pair for byte, *pair in zip(found, before, after, strict=True))
        for _, (found, before, after) in _chunks(size, fd, old, new)
    )
