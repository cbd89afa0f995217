"""What a debugger in the launcher and the runtime of a `DEBUG` image say to each other.

The program stops, and the runtime makes the OS call `debug` with a `DebugHalt`. The reply is an
order. The runtime carries it out, and makes the call again with the answer, until it is told to go.
"""

from .monitor import Registers
from .schema import Constant, Described, Record, nested, octets, u32, u64

DEBUG_DATA_SIZE = Constant(1024, "The most bytes in an order or an answer.")


class DebugVerb(Described):
    """What an order asks for."""

    GO = 0, "Go on, and drop the signal. If `thread` is set, stop after its next instruction."
    PASS = 1, "The same, but give the program the signal."
    DETACH = 2, "Go on, and never stop again."
    KILL = 3, "End the program as by `SIGKILL`."
    READ = 4, "Answer with as many of `size` bytes from `address` as can be read."
    WRITE = 5, "Write the data there. Answer with it if that could be done, else with nothing."
    PATCH = 6, "The same for code, which the broker does, behind the monitor's back."
    THREAD = 7, "Answer with the `DebugThread` whose id is the least from `thread` on, if any."
    SET_THREAD = 8, "Give a thread the registers of the `DebugThread` in the data."


class DebugOrder(Record):
    """The reply to `debug`."""

    verb: int = u32("A `DebugVerb`.", maximum=max(DebugVerb))
    thread: int = u32()
    address: int = u64()
    size: int = u64(maximum=DEBUG_DATA_SIZE)
    data: bytes = octets(DEBUG_DATA_SIZE)


class DebugHalt(Record):
    """Why the program has stopped. At its start that is `SIGTRAP`."""

    thread: int = u32()
    signal: int = u32()


class DebugThread(Record):
    """One thread of the program."""

    id: int = u64()
    name: bytes = octets(16)
    registers: Registers = nested(Registers)
    fs_base: int = u64("It cannot be set, and nor can the next.")
    gs_base: int = u64()
    vector: bytes = octets(512, "As `fxsave` stores it.")
