"""The broker's side of the ring. This broker has one thread, so it serves only at the bell.

The call is copied to a buffer that the MIEE cannot reach, and no handler ever sees the ring.
"""

import errno
from collections.abc import Iterator

from .._abi.monitor import PAGE_SIZE, CallRecord, Kind
from .._abi.oscalls import BY_NUMBER, Audience, Returns
from .._abi.ring import RING_BELL, RingHead
from .dispatch import serve
from .kernel import U64
from .session import Session


def _word(buffer: memoryview, name: str, signed: bool = False) -> int:
    offset = CallRecord.OFFSETS[name]
    return int.from_bytes(buffer[offset : offset + 8], "little", signed=signed)


def is_bell(buffer: memoryview) -> bool:
    return _word(buffer, "number") == RING_BELL


class Ring:
    def __init__(self, pages: memoryview) -> None:
        self._head, self._slot = pages[: RingHead.SIZE], pages[PAGE_SIZE:]
        self._copy = memoryview(bytearray(len(self._slot)))
        self._answered = 0

    def serve(self, session: Session) -> None:
        """Serve the call that waits, if there is one."""
        self._copy[: CallRecord.SIZE] = self._slot[: CallRecord.SIZE]
        record = CallRecord.unpack(self._copy)
        if record.sequence == self._answered:
            return
        self._answered, result = record.sequence, -errno.ENOSYS
        call = BY_NUMBER.get(record.number)
        if call and call.audience is Audience.POLICY:
            for span in self._spans(record, Kind.OUT, len(self._slot)):
                self._copy[span] = self._slot[span]
            serve(session, self._copy)
            if (result := _word(self._copy, "result", signed=True)) >= 0:
                most = result if call.returns is Returns.COUNT else len(self._slot)
                for span in self._spans(record, Kind.IN, most):
                    self._slot[span] = self._copy[span]
        self._head[:] = RingHead(record.sequence, result & U64).pack()

    def _spans(self, record: CallRecord, way: Kind, most: int) -> Iterator[slice]:
        """Yield the bytes that go one way, with at most so many of the first parameter's.

        Those of a parameter that is not within the slot are left out: `serve` refuses its call.
        """
        for each in (each for each in record.parameters if each.kind > Kind.INTEGER):
            inside = CallRecord.SIZE <= each.value <= len(self._slot) - each.size
            if inside and each.kind in (way, Kind.OUT_IN):
                yield slice(each.value, each.value + min(each.size, most))
            most = len(self._slot)
