"""What the suite and the fuzzer need of a target."""

import abc
import struct
from collections.abc import Sequence
from typing import NamedTuple

from .link import Link, TargetError
from .wire import WIRE_FAILED, WIRE_VERSION, Capability, WireHello, WireKind, WireOperation

ROOT = bytes(range(0x40, 0x60))
"""The root secret of a target that lets the suite choose it."""

_HEAD = struct.Struct(f"<{WireOperation.FORMAT}")


class Unavailable(Exception):
    """The target cannot run on this machine. The message says why."""


class Operation(NamedTuple):
    kind: WireKind
    body: bytes = b""

    def pack(self) -> bytes:
        return _HEAD.pack(self.kind, len(self.body)) + self.body


class Target(abc.ABC):
    """A machine with a monitor. One instance serves any number of scenarios, one after another.

    `root` is the platform's root secret if the suite may know it. Otherwise blobs and quotes are
    checked as far as a stranger can. On a target that can `REBOOT`, it is `ROOT` or None.
    """

    steps_per_trip = 1
    """How many steps of a scenario may share a round trip. With more, a failure says less."""

    def __init__(self, name: str, root: bytes | None) -> None:
        self.name, self.root = name, root
        (greeting,) = self.play([Operation(WireKind.HELLO)])
        hello = WireHello.unpack(greeting)
        if hello.version != WIRE_VERSION:
            raise TargetError(f"the agent speaks version {hello.version}, not {WIRE_VERSION}")
        self.capabilities = hello.capabilities | (Capability.KNOWN_ROOT if root else 0)
        # Nobody could tell how much exact time arbitrary instructions would take.
        self.capabilities |= (
            0 if hello.capabilities & Capability.EXACT_TIME else Capability.EXECUTION
        )
        self.description = greeting[WireHello.SIZE :].decode(errors="replace")

    @abc.abstractmethod
    def play(self, operations: Sequence[Operation]) -> list[bytes]:
        """Do the operations in one round trip, and return what each gave."""


class AgentTarget(Target):
    """A target that runs the C agent at the other end of a link."""

    def __init__(self, name: str, link: Link, root: bytes | None) -> None:
        self.link = link
        super().__init__(name, root)

    def play(self, operations: Sequence[Operation]) -> list[bytes]:
        reply = self.link.ask(b"".join(operation.pack() for operation in operations))
        results, position = [], 0
        for _ in operations:
            size, position = int.from_bytes(reply[position : position + 4], "little"), position + 4
            if size == WIRE_FAILED:
                raise TargetError(reply[position:].decode(errors="replace"))
            results.append(reply[position : position + size])
            position += size
        return results
