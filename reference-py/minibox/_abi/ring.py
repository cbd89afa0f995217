"""The ring: shared pages through which OS calls pass with no switch.

The first page starts with a `RingHead`, which the broker writes. The rest is laid out as a
parameter buffer, by the runtime. A runtime makes one call at a time, so that is the only slot.

The runtime stores a call's `sequence` last, and the broker stores `answered` last. Each side must
expect the other to change any byte at any moment. The ring carries the calls that a policy can see;
any other gets `ENOSYS` there.
"""

from .osrecords import OS_BUFFER_PAGES
from .schema import Constant, Record, u64

RING_ADDRESS = Constant(0x7EC0_0000_0000, "Where the runtime maps the ring, if it is offered one.")
RING_PAGES = Constant(1 + OS_BUFFER_PAGES, "Pages in the ring.")
RING_BELL = Constant(
    1 << 32, "The number of a `call_out` whose reply comes once the ring's call has been answered."
)


class RingHead(Record):
    """The broker's side of the ring."""

    answered: int = u64("The `sequence` of the latest call that it has served.")
    result: int = u64("That call's result.")
    listening: int = u64("Not zero while a thread watches the ring. It is only a hint.")
