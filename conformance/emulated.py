"""The target `model`: the real puppet, on the model with its Unicorn CPU.

It shares its rules with the oracle. So it tests that CPU, and that the oracle acts the puppet out
as a CPU runs it.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence

from minibox._abi.monitor import Feature
from minibox._anchors import EMPTY_TABLE, AnchorFile
from minibox._backends.child import memory_file
from minibox._emulator._processor import Processor
from minibox.model import Caller
from minibox.model._state import Console

from . import wire
from .model_agent import ModelAgent
from .target import ROOT, Operation, Target
from .wire import Capability

_LACKS = (
    Capability.EXACT_TIME,
    Capability.INSPECTION,
    Capability.AVX,
    Capability.KNOWN_ROOT,
    Capability.INDEX,
)


class _EmulatedAgent(ModelAgent):
    def __init__(self, table: int, slot: int) -> None:
        """The model reaches the file `table` through the descriptor `slot`."""
        self._table, self._slot = table, slot
        self._processor = Processor(wire.POOL_END - wire.POOL_FIRST, ROOT)
        self._processor.model.anchors = AnchorFile(slot)
        super().__init__(self._processor.model)

    def vmcall(self, call: wire.WireCall, number: int) -> None:
        # Time stands still while the other CPU is in an MIEE, so that its slice cannot end.
        if not any(cpu.run for cpu in self.model.cpus):
            self._processor.catch_up()
        super().vmcall(call, number)

    def run(self, cpu: int) -> bool:
        self._processor.run(cpu)
        return True

    def run_into_loop(self, cpu: int) -> None:
        """There is one emulated CPU. Nobody can tell whether a loop gets a turn on it."""

    def _hello(self, body: bytes) -> bytes:
        hello = wire.WireHello(wire.WIRE_VERSION, sum(Capability) - sum(_LACKS))
        return hello.pack() + b"The Python model, with Unicorn as its CPU and a simulated OS."

    def _boot(self, body: bytes) -> None:
        boot = wire.WireBoot.unpack(body)
        self._storage(wire.WireStorage().pack())
        self.model.restart()
        os.pwrite(self._table, EMPTY_TABLE, 0)
        self.model.root_secret = boot.root if boot.has_root else None
        self.model.console = Console(room=wire.CONSOLE_ROOM)
        self.model.features = Feature.CONSOLE if boot.has_console else 0
        self._processor.ram.discard(self.model.os_frames.start, len(self.model.os_frames))
        self.unmap_all()

    def _storage(self, body: bytes) -> None:
        state = wire.WireStorage.unpack(body)
        os.pwrite(self._table, b"?" if state.damaged else EMPTY_TABLE[:1], 0)
        with open(os.devnull, "wb") as unreadable:
            os.dup2(unreadable.fileno() if state.failing else self._table, self._slot, False)

    def _clean(self, body: bytes) -> bytes:
        """The suite boots this target first, so there is only the token to claim."""
        return self.model.claim_token(Caller(self.processes[0])).to_bytes(16, "little")


class _ModelTarget(Target):
    def __init__(self, name: str, agent: _EmulatedAgent) -> None:
        self._agent = agent
        super().__init__(name, ROOT)

    def play(self, operations: Sequence[Operation]) -> list[bytes]:
        return [self._agent.do(operation) for operation in operations]


@contextlib.contextmanager
def open_model(name: str) -> Iterator[Target]:
    with memory_file(EMPTY_TABLE) as table, memory_file() as slot:
        yield _ModelTarget(name, _EmulatedAgent(table, slot))
