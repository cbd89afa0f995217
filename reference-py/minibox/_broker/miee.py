"""The MIEE as its RE sees it: built from an image, fed with memory, entered, and destroyed.

The arena holds the parameter buffer, a page for the configuration, the ring if there is one, the
image's pages, and then, from the next chunk on, the pool. The pool is what the memory limit leaves
after the image. It is donated and reclaimed in whole chunks, of which the last may be short.
"""

import errno
import struct
from itertools import count
from typing import Protocol

from .._abi.hypercalls import Status
from .._abi.image import ImageRegion
from .._abi.monitor import BATCH_PAGES, PAGE_SIZE, PRIORITY_DEFAULT
from .._abi.osrecords import OS_BUFFER_PAGES
from .._abi.ring import RING_PAGES
from .errors import Ended, Failure, error
from .image import Image
from .options import Options

_CONFIG_PAGE = OS_BUFFER_PAGES
_RING_PAGE = _CONFIG_PAGE + 1


class Transport(Protocol):
    """How the broker reaches a monitor."""

    arena: memoryview
    """At least `arena_pages` pages of zeros, writable and page-aligned."""
    address: int
    """The RE address of the arena."""
    token: tuple[int, int]
    tag: int

    def hypercall(self, name: str, *words: int) -> tuple[Status, tuple[int, ...]]:
        """Make a hypercall, and return its status and results."""

    def patch(self, address: int, data: bytes) -> None:
        """For a debugger: change the MIEE's code, behind the monitor's back."""

    def unpin(self, chunk: int) -> None:
        """Give the memory of `BATCH_PAGES` pages, which no MIEE holds, back to the host."""


def arena_pages(options: Options) -> int:
    """The limit, with a chunk for the buffer and one for rounding each of image and pool."""
    return (options.memory // PAGE_SIZE // BATCH_PAGES + 3) * BATCH_PAGES


class Miee:
    def __init__(self, transport: Transport, image: Image, memory: int, with_ring: bool) -> None:
        self.buffer = transport.arena[: OS_BUFFER_PAGES * PAGE_SIZE]
        self._image_page = _RING_PAGE + (RING_PAGES if with_ring else 0)
        self.ring = transport.arena[_RING_PAGE * PAGE_SIZE : self._image_page * PAGE_SIZE]
        """Empty if there is none."""
        self.patch = transport.patch
        self._transport = transport
        self._image = image
        self._memory = memory
        self._handle: tuple[int, ...] = ()
        self._pool_chunk = -(-(self._image_page + image.pages) // BATCH_PAGES)
        self._pool_pages = memory // PAGE_SIZE - image.pages
        self._donated: dict[int, int] = {}
        """The pages of each chunk that the MIEE holds."""

    def load(self) -> bytes:
        """Build the MIEE, and return its identity."""
        self._donate_for_tables()
        page = self._image_page
        for region in self._image.regions:
            self._add(region, page)
            page += region.pages
        if self.ring:
            self._must("share", self._address(_RING_PAGE), RING_PAGES)
        self._store(_CONFIG_PAGE, self._image.config)
        return struct.pack("<4Q", *self._must("finalize", self._address(_CONFIG_PAGE))[:4])

    def create(self) -> None:
        if self._pool_pages <= 0:
            raise self._too_small()
        self._handle = self._must(
            "create", *self._transport.token, PRIORITY_DEFAULT, self._transport.tag
        )[:2]

    def enter(self, how: str, *entry: int) -> tuple[int, ...]:
        """Run the MIEE by `start`, `resume` or `reply`, and return its stop and value."""
        return self._must(how, self._transport.address, OS_BUFFER_PAGES, *entry)[:2]

    def donate(self, pages: int) -> None:
        """Donate at least so many pages, from the lowest free chunks; or none, past the limit."""
        if pages > self._pool_pages - sum(self._donated.values()):
            raise error(errno.ENOMEM)
        free = (chunk for chunk in count(self._pool_chunk) if chunk not in self._donated)
        while pages > 0:
            chunk = next(free)
            size = min(BATCH_PAGES, self._pool_pages - (chunk - self._pool_chunk) * BATCH_PAGES)
            self._must("donate", self._address(chunk * BATCH_PAGES), size)
            self._donated[chunk] = size
            pages -= size

    def reclaim(self) -> None:
        """Take back every chunk whose pages are all spare."""
        for chunk, size in sorted(self._donated.items()):
            if self._try("reclaim", self._address(chunk * BATCH_PAGES), size) == Status.OK:
                del self._donated[chunk]
                self._transport.unpin(chunk)

    def destroy(self) -> None:
        while self._must("destroy")[0]:
            pass

    def _add(self, region: ImageRegion, page: int) -> None:
        for done in range(0, region.pages, BATCH_PAGES):
            pages = min(BATCH_PAGES, region.pages - done)
            start = region.offset + done * PAGE_SIZE
            self._store(page + done, self._image.contents[start : start + pages * PAGE_SIZE])
            words = self._address(page + done), region.address + done * PAGE_SIZE, pages
            while (status := self._try("add", *words, region.permissions)) == Status.NO_MEMORY:
                self._donate_for_tables()
            _check("add", status)

    def _donate_for_tables(self) -> None:
        try:
            self.donate(1)
        except OSError:
            raise self._too_small() from None

    def _too_small(self) -> Failure:
        return Failure(
            f"--memory {self._memory}: too small for the image, which takes "
            f"{self._image.pages * PAGE_SIZE} bytes and its page tables"
        )

    def _store(self, page: int, contents: bytes | memoryview) -> None:
        self._transport.arena[page * PAGE_SIZE : page * PAGE_SIZE + len(contents)] = contents

    def _address(self, page: int) -> int:
        return self._transport.address + page * PAGE_SIZE

    def _try(self, name: str, *words: int) -> Status:
        return self._transport.hypercall(name, *self._handle, *words)[0]

    def _must(self, name: str, *words: int) -> tuple[int, ...]:
        status, results = self._transport.hypercall(name, *self._handle, *words)
        _check(name, status)
        return results


def _check(name: str, status: Status) -> None:
    if status == Status.ENDED:
        raise Ended
    if status != Status.OK:
        raise Failure(f"the monitor refused {name}: {status.name}")
