"""The conformance target for the bare kernel."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator, Sequence

from minibox._abi.anchors import AnchorChange
from minibox._errors import MiniBoxError
from minibox._folders import native_part

from ..link import Link, TargetError
from ..target import AgentTarget, Operation, Target
from ..targets import built
from ..wire import Capability, WireKind, WireStorage
from .machines import MACHINES, Powered
from .post import BareHead, BareNote

_IMAGE = re.compile(rb"with its image at (0x[0-9a-f]+)\s")
_OURS = (WireKind.BOOT, WireKind.RESTART, WireKind.STORAGE)
_WITH_TPM = Capability.ROOT | Capability.ANCHORS | Capability.INDEX


class _Post(Link):
    """A link by letters, in place of frames."""

    def __init__(self, machine: Powered) -> None:
        super().__init__(machine.line, machine.line, timeout=300)
        self._machine, self._monitor = machine, 0

    def await_boot(self) -> None:
        emulator = self._machine.emulator
        with emulator.awake():
            self._await(BareNote.BOOTED)
        if not (said := emulator.await_words(_IMAGE, self.timeout)):
            raise self._error("the hypervisor has not said where it is")
        self._monitor = int(said[1], 16)

    def ask(self, payload: bytes) -> bytes:
        letters, offset = self._machine.letters, self._machine.letter_offset
        os.pwrite(letters, BareHead(len(payload), self._monitor).pack() + payload, offset)
        self.requests += 1
        with self._machine.emulator.awake():
            self._transfer(bytes([self._machine.note]), self.timeout)
            self._await(BareNote.REPLIED)
        head = BareHead.unpack(os.pread(letters, BareHead.SIZE, offset))
        return os.pread(letters, head.size, offset + BareHead.SIZE)

    def _await(self, wanted: BareNote) -> None:
        deadline = time.monotonic() + self.timeout
        while (left := deadline - time.monotonic()) > 0:
            while self._unread:
                byte = self._unread[0]
                self._discard(1)
                if byte == wanted:
                    del self._noise[-1]
                    return
                if byte in (BareNote.BOOTED, BareNote.CRASHED):
                    raise self._error(f"the kernel has {BareNote(byte).name.lower()}")
            self._transfer(b"", left)
        raise self._error(f"the kernel did not answer within {self.timeout:g} s")

    def _error(self, message: str) -> TargetError:
        crash = self.console.partition("the bare kernel")[2].partition("\n")[0]
        return TargetError(self._machine.emulator.explain(f"{message}{crash and f': it{crash}'}"))


class _BareTarget(AgentTarget):
    """A new boot costs much more than a scenario, so it comes only if the suite could tell."""

    link: _Post
    steps_per_trip = 32

    def __init__(self, name: str, machine: Powered) -> None:
        self._tpm, link = machine.tpm, _Post(machine)
        link.await_boot()
        super().__init__(name, link, self._tpm.root if self._tpm else None)
        self.capabilities |= _WITH_TPM if self._tpm else Capability.NO_ROOT
        self.description = MACHINES[name].description
        self._is_new, self._agent_has_token = True, False

    def play(self, operations: Sequence[Operation]) -> list[bytes]:
        results: list[bytes] = []
        for is_ours, group in itertools.groupby(operations, lambda each: each.kind in _OURS):
            if not is_ours:
                results += super().play(list(group))
                continue
            for operation in group:
                results.append(b"")
                self._do(operation, Operation(WireKind.CLEAN) in operations[len(results) :][:1])
        return results

    def _do(self, operation: Operation, cleaned: bool) -> None:
        """`cleaned` says that the agent will next claim the token, or use the one that it has."""
        if operation.kind is WireKind.STORAGE:
            self._set_index(operation.body)
        elif operation.kind is WireKind.RESTART:
            self._restart(operation)
        else:
            holds_anchors = self._tpm and self._tpm.was_read
            as_new = self._is_new or (cleaned and self._agent_has_token and not holds_anchors)
            if not as_new or MACHINES[self.name].stand_ins:
                self._restart(operation)
            if self._tpm:
                self._set_index(WireStorage().pack() + AnchorChange().pack())
            self._is_new, self._agent_has_token = False, cleaned

    def _restart(self, operation: Operation) -> None:
        super().play([operation])
        self.link.await_boot()
        self._agent_has_token = False
        if self._tpm:
            self._tpm.was_read = False

    def _set_index(self, body: bytes) -> None:
        assert self._tpm
        self._tpm.storage = WireStorage.unpack(body)
        if body[WireStorage.SIZE :]:
            self._tpm.set_change(AnchorChange.unpack(body, WireStorage.SIZE))


@contextlib.contextmanager
def open_bare(name: str) -> Iterator[Target]:
    machine, kernel = MACHINES[name], built("bare-kernel").read_bytes()
    try:
        image = built("hypervisor-stand-ins") if machine.stand_ins else native_part("hypervisor")
        with contextlib.ExitStack() as stack:
            yield _BareTarget(name, machine.power(stack, image, kernel))
    except MiniBoxError as error:
        raise TargetError(str(error)) from None
