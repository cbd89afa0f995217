"""Runs instructions that no model follows, and checks what must hold whatever they are.

The MIEE's upcall is the relay: it sends each `Frame` out, and returns to the one that the reply
brings. So every sample starts with registers of the suite's choice, and ends with a fault.
"""

import struct
from collections import Counter
from collections.abc import Callable, Sequence

from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import FLAGS_FIXED, FLAGS_USER, GATE_ADDRESS, Cause
from minibox.model import (
    CallRecord,
    Descriptor,
    Frame,
    Kind,
    Parameter,
    Phase,
    Status,
    Stop,
    Vector,
)

from . import steps, wire
from .planner import read, write
from .shadow import Implausible
from .steps import Unplayable
from .symbols import Symbols
from .target import Operation
from .wire import WireKind, WireOutcome

RELAY, RELAY_UPCALL = 0x41_0000, 0x41_0002
"""Where the relay's page goes. Its first instruction faults, and so serves as every other entry."""

_NUMBER = int.from_bytes(b"relay")
_DESCRIPTOR, _RETURN = RELAY + 0x100, RELAY + 0x80
_SAMPLES_PER_TRIP = 8
_GOES_ON = {Stop.CALLED: "reply", Stop.PREEMPTED: "resume"}


def _gate(name: str, argument: int, then: int) -> bytes:
    """`mov` to EAX, EDI, ECX and R11, then `jmp *%r11`."""
    words = (BY_NAME[name].number, argument, then)
    moves = (struct.pack("<BI", *pair) for pair in zip(b"\xb8\xbf\xb9", words, strict=True))
    return b"".join(moves) + b"\x49\xbb" + GATE_ADDRESS.to_bytes(8, "little") + b"\x41\xff\xe3"


def relay(frame: int) -> bytes:
    """Return the relay's page, for an MIEE whose upcall frame is at this address."""
    page = b"\x0f\x0b" + _gate("call_out", _DESCRIPTOR, _RETURN)
    page = page.ljust(_RETURN - RELAY, b"\xcc") + _gate("upcall_return", 0, RELAY)
    descriptor = Descriptor(_NUMBER, (Parameter(Kind.OUT_IN, Frame.SIZE, frame),))
    return page.ljust(_DESCRIPTOR - RELAY, b"\xcc") + descriptor.pack()


class Unleashed:
    """One `steps.Unleash`, up to the point where the MIEE is destroyed."""

    def __init__(self, step: steps.Unleash, symbols: Symbols, seed: int) -> None:
        self._step, self._miee, self._seed = step, symbols.miee(step.miee), seed % (1 << 31)
        self.process = symbols.process_of(self._miee)
        pages = symbols.own_pages(self.process, step.buffer, 1)
        if self._miee.phase is not Phase.READY or not pages:
            raise Unplayable("only an MIEE that is ready, and has a buffer, can be unleashed")
        self.page = pages[0]
        self.counts: Counter[str] = Counter()
        self._awaited: str | None = "start"
        """The one call that can enter the MIEE now."""
        self._sample: int | None = None
        self._relays = True
        """Whether the pending call is the relay's, and not one that a sample made."""

    def run(self, ask: Callable[[Sequence[Operation]], list[bytes]]) -> None:
        """Go on until the samples are used up, the MIEE has ended, or it is in a loop."""
        self._entered("start", *ask([self._enter("start", persist=True)]))
        frames = self._step.frames
        for first in range(0, len(frames), _SAMPLES_PER_TRIP):
            samples, before = range(first, len(frames))[:_SAMPLES_PER_TRIP], self.counts["samples"]
            answers = iter(ask([each for n in samples for each in self._operations(frames[n])]))
            for sample in samples:
                next(answers)
                if self._awaited == "reply":
                    self._sample = sample if self._relays else None
                stops = [self._entered(name, next(answers)) for name in ("reply", "resume")]
                self._called(next(answers), Stop.CALLED in stops)
            if self._awaited is None or self.counts["samples"] == before:
                return

    def _operations(self, frame: bytes) -> list[Operation]:
        """They are sent before the last sample's end is known, so some calls will be refused."""
        sent = read(self.page, 0, CallRecord.SIZE + Frame.SIZE)
        given = write(self.page, CallRecord.SIZE, frame)
        cannot_loop = len(self._step.forbidden) == len(self._step.frames)
        return [given, self._enter("reply", persist=cannot_loop), self._enter("resume"), sent]

    def _enter(self, name: str, *, persist: bool = False) -> Operation:
        self._seed += 1
        words = (self._miee.handle % (1 << 64), self._miee.handle >> 64, self._step.buffer, 1)
        number = BY_NAME[name].number
        call = wire.WireCall(self.process, self._step.cpu, persist, self._seed, number, words)
        return Operation(WireKind.CALL, call.pack())

    def _entered(self, name: str, answer: bytes) -> Stop | None:
        outcome = WireOutcome.unpack(answer)
        kept = outcome.results[2:] == (self._step.buffer, 1) and not outcome.changed
        self._require(kept, f"`{name}` changed the OS's registers: {outcome}")
        if name != self._awaited:
            refusal = Status.WRONG_STATE if self._awaited else Status.ENDED
            self._require(outcome.status == refusal, f"`{name}` is not {refusal.name}: {outcome}")
            return None
        stops = (*_GOES_ON, Stop.EXITED, Stop.FAULTED)
        stopped = outcome.status == Status.OK and outcome.results[0] in stops
        self._require(
            stopped, f"`{name}` did not end with a stop that an MIEE can cause: {outcome}"
        )
        stop = Stop(outcome.results[0])
        self._require(stop is Stop.EXITED or not outcome.results[1], f"a value leaked: {outcome}")
        self._awaited = _GOES_ON.get(stop)
        self.counts["samples"] += name == "reply"
        return stop

    def _called(self, buffer: bytes, is_new: bool) -> None:
        if is_new:
            self._relays = CallRecord.unpack(buffer).number == _NUMBER
        if not (is_new and self._relays):
            return
        frame = Frame.unpack(buffer, CallRecord.SIZE)
        vectors = set(Vector) if frame.cause == Cause.FAULT else {0}
        sound = frame.cause in set(Cause) and frame.vector in vectors
        sound &= frame.vector == Vector.PAGE or not frame.address
        sound &= frame.registers.rflags & ~FLAGS_USER == FLAGS_FIXED
        self._require(sound, f"no fault or tick has this frame: {frame}")
        self.counts[f"vector {Vector(frame.vector).name}"] += frame.cause == Cause.FAULT
        if self._sample is not None and self._sample in self._step.forbidden:
            start = Frame.unpack(self._step.frames[self._sample]).registers.rip
            self._require(frame.registers.rip == start, f"a forbidden instruction ran: {frame}")

    def _require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise Implausible(f"after sample {self._sample}, {otherwise}")
