"""This process as the module's RE on the model, with Unicorn as the CPU.

The arena holds the parameter buffer, a page for the configuration, and then each page that the
module is given, in that order.
"""

import struct

from .._abi.hypercalls import Status
from .._abi.image import ImageRegion
from .._abi.module import LinkAction
from .._abi.monitor import BATCH_PAGES, BUFFER_PAGES, PAGE_SIZE, PRIORITY_DEFAULT, CallRecord, Stop
from .._emulator._transport import ModelTransport
from .._errors import MiniBoxError
from .link import Answer, Loading

_CONFIG_PAGE = BUFFER_PAGES
_FIRST_GIVEN_PAGE = _CONFIG_PAGE + 1


def _require(name: str, status: Status) -> None:
    if status != Status.OK:
        raise MiniBoxError(f"the monitor refused {name}: {status.name}")


class ModelLink:
    def __init__(self, loading: Loading) -> None:
        self._loading = loading
        self._next_page = _FIRST_GIVEN_PAGE
        self._end_page = _FIRST_GIVEN_PAGE + loading.memory // PAGE_SIZE
        self._buffer_pages = loading.file.interface.buffer_pages
        try:
            self.transport = transport = ModelTransport(self._end_page, loading.root())
        except OSError as error:
            raise MiniBoxError(f"cannot reserve the module's memory: {error.strerror}") from None
        _, self.handle = transport.hypercall("create", *transport.token, PRIORITY_DEFAULT, 0)
        for region in loading.file.image.regions:
            self._add(region)
        config = self._store(_CONFIG_PAGE, loading.file.image.config)
        status, identity = transport.hypercall("finalize", *self.handle, config)
        _require("finalize", status)
        self.identity = struct.pack("<4Q", *identity)

    def ask(self, action: LinkAction, argument: int = 0, data: bytes = b"") -> Answer:
        if action == LinkAction.GIVE:
            pages = min(argument, self._end_page - self._next_page)
            for done in range(0, pages, BATCH_PAGES):
                self._donate(min(BATCH_PAGES, pages - done))
            return Answer()
        words = (*self.handle, self._store(0, data), self._buffer_pages, argument)
        status, results = self.transport.hypercall(action.name.lower(), *words)
        if status != Status.OK:
            return Answer(status)
        (stop, value), buffer = results, self.transport.arena
        size = value if stop == Stop.FINISHED else 0
        if stop == Stop.CALLED:
            size = CallRecord.SIZE + CallRecord.unpack(buffer).parameters[0].size
        return Answer(status, stop, value, bytes(buffer[:size]))

    def close(self) -> None:
        while self.transport.hypercall("destroy", *self.handle)[1][0]:
            pass

    def _store(self, page: int, contents: bytes | memoryview) -> int:
        self.transport.arena[page * PAGE_SIZE : page * PAGE_SIZE + len(contents)] = contents
        return self.transport.address + page * PAGE_SIZE

    def _take(self, pages: int, contents: bytes | memoryview = b"") -> int:
        if self._next_page + pages > self._end_page:
            memory = self._loading.memory
            raise MiniBoxError(f"the module does not fit in its memory of {memory} bytes")
        self._next_page += pages
        return self._store(self._next_page - pages, contents)

    def _donate(self, pages: int) -> None:
        words = (*self.handle, self._take(pages), pages)
        _require("donate", self.transport.hypercall("donate", *words)[0])

    def _add(self, region: ImageRegion) -> None:
        for done in range(0, region.pages, BATCH_PAGES):
            pages, skipped = min(BATCH_PAGES, region.pages - done), done * PAGE_SIZE
            contents = self._loading.file.image.contents[region.offset + skipped :]
            source = self._take(pages, contents[: pages * PAGE_SIZE])
            words = (*self.handle, source, region.address + skipped, pages, region.permissions)
            while (status := self.transport.hypercall("add", *words)[0]) == Status.NO_MEMORY:
                self._donate(1)
            _require("add", status)
