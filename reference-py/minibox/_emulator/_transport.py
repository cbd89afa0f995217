"""Connects the Python broker to the model, as a process of the simulated OS."""

from .._abi.hypercalls import BY_NAME, Status
from .._abi.monitor import BATCH_PAGES, PAGE_SIZE
from ..model._convention import load_words, status_and_words
from ..model._state import AnchorStore, Caller, Process
from ..model._stores import OwnTable
from ._processor import Processor


class ModelTransport:
    """The broker's `Transport`. The arena is all of the OS's RAM, mapped in order."""

    address = 0x1000_0000_0000
    tag = 0

    def __init__(
        self, arena_pages: int, root_secret: bytes | None, anchors: AnchorStore | None = None
    ) -> None:
        self._processor = Processor(arena_pages, root_secret)
        self._processor.model.anchors = anchors or OwnTable(failing=True)
        self._frames = self._processor.model.os_frames
        self._caller = Caller(Process(root=PAGE_SIZE))
        self._caller.process.map(self.address, self._frames.start, arena_pages)
        self.arena = memoryview(self._processor.ram.bytes)[self._frames.start * PAGE_SIZE :]
        _, (low, high) = self.hypercall("claim_token")
        self.token = low, high

    def hypercall(self, name: str, *words: int) -> tuple[Status, tuple[int, ...]]:
        call, model = BY_NAME[name], self._processor.model
        context = model.cpus[self._caller.cpu].os
        load_words(context, call, words)
        self._processor.catch_up()
        model.vmcall(self._caller)
        self._processor.run(self._caller.cpu)
        return status_and_words(context, call)

    def patch(self, address: int, data: bytes) -> None:
        self._processor.patch(address, data)

    def unpin(self, chunk: int) -> None:
        frames = self._frames[chunk * BATCH_PAGES : (chunk + 1) * BATCH_PAGES]
        self._processor.ram.discard(frames.start, len(frames))
