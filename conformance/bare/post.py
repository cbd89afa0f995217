"""How the bare kernel and the suite exchange requests and replies.

There is one letter, which holds a request and then its reply. It is in RAM if the emulator shares
that with the host, and otherwise on a disk. A byte on the second serial port hands it over.
"""

from minibox._abi.schema import Constant, Described, Record, u64

BARE_LETTER = Constant(0x6_0000, "Where the letter is in RAM. On a disk it starts at sector 0.")


class BareNote(Described):
    """A byte on the serial port. Any other is text."""

    BOOTED = 0xF8, "The kernel waits for its first request."
    IN_RAM = 0xF9, "A request is in RAM."
    ON_DISK = 0xFA, "A request is on the disk."
    REPLIED = 0xFB, "The reply is where the request was."
    CRASHED = 0xFC, "The kernel has taken an exception or an NMI, and has stopped."


class BareHead(Record):
    """The start of the letter."""

    size: int = u64("How many bytes follow.")
    monitor: int = u64("In a request, the address of a page of the hypervisor's.")
