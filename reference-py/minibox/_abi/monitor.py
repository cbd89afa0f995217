"""Constants and layouts that the monitor shares with the RE and the MIEE."""

from .schema import Constant, Described, Record, nested, octets, u32, u64

ABI_VERSION = Constant(1, "The version of the hypercall interface.")
PAGE_SIZE = Constant(4096, "Bytes in a page.")
DIGEST_SIZE = Constant(32, "Bytes in a SHA-256 digest.")

RE_END = Constant(1 << 47, "RE addresses lie below this, with four levels of paging or five.")
MIEE_START = Constant(0x10000, "The lowest address that an MIEE can map.")
MIEE_END = Constant(0x7F80_0000_0000, "MIEE addresses lie below this; the port owns the rest.")
GATE_ADDRESS = Constant(
    0x7F80_0000_0000, "The hypercall gate. The MIEE jumps here with its return address in RCX."
)
TRAMPOLINE_ADDRESS = Constant(
    0x7F80_0000_0100,
    "Where `syscall` lands. It goes on to `Config.syscall_entry` in ring 3, with the return "
    "address in RCX, the flags in R11 and in RFLAGS, and every other register unchanged.",
)
ADDRESS_MASK = Constant(
    (1 << 47) - 1, "Applied to an instruction pointer that the MIEE supplies, to make it canonical."
)
FLAGS_USER = Constant(0x240DD5, "The RFLAGS bits that an MIEE controls and sees in a frame.")
FLAGS_FIXED = Constant(0x202, "The RFLAGS bits that are always set in an MIEE.")

SLOTS = Constant(8, "How many MIEEs can exist at once.")
BATCH_PAGES = Constant(512, "The most pages that one hypercall handles.")
BUFFER_PAGES = Constant(64, "The most pages in a parameter buffer.")
SHARED_PAGES = Constant(64, "The most pages that an RE can share with its MIEE.")
PARAMETERS = Constant(8, "Parameters in a call.")
PARAMETER_ALIGNMENT = Constant(8, "Each parameter's bytes start at a multiple of this in a buffer.")
ENTRIES = Constant(16, "The most entry points that an MIEE can have.")
PROOF_DEPTH = Constant(32, "The most digests in a proof of code.")

PRIORITY_MAX = Constant(32, "The highest priority; the lowest is 1.")
PRIORITY_DEFAULT = Constant(10, "The priority that the brokers ask for.")
SLICE_UNIT_NS = Constant(1_000_000, "A time slice is this many nanoseconds times the priority.")

LEAF_PREFIX = Constant(0, "A leaf of the code tree is SHA-256 of this byte and the page.")
NODE_PREFIX = Constant(1, "A node of the code tree is SHA-256 of this byte and its two children.")

RANDOM_SIZE = Constant(4096, "The most bytes that one `random` call returns.")


class Permission(Described):
    """What an MIEE may do with a page. The valid sets are none, R, RW and RX."""

    READ = 1, "It may read."
    WRITE = 2, "It may write."
    EXECUTE = 4, "It may execute."


class Feature(Described):
    """Bits that say what a monitor protects."""

    HIDES_FROM_OS = 1, "The OS's processors cannot reach an MIEE's pages."
    HIDES_FROM_DMA = 2, "The OS's devices cannot reach an MIEE's pages."
    CONSOLE = 4, "There is a console that the OS cannot reach."


class Stop(Described):
    """Why an MIEE gave the CPU back to its RE."""

    CALLED = 1, "It made a call, which is in the buffer. Go on with `reply`."
    PREEMPTED = 2, "An interrupt came or its slice ran out. Go on with `resume`."
    EXITED = 3, "It called `exit`, whose argument is the value. It has ended."
    FAULTED = 4, "It faulted within its upcall, or its frame was not writable. It has ended."
    KILLED = 5, "The OS touched one of its pages from another CPU. It has ended."
    FINISHED = 6, "It called `finish`, whose size is the value. Go on with `start`."


class Kind(Described):
    """How a parameter crosses the boundary, as seen from the MIEE."""

    NONE = 0, "The parameter is unused. Its size and value are zero."
    INTEGER = 1, "The value itself goes out. The size is zero."
    OUT = 2, "The bytes are copied out to the RE with the call."
    IN = 3, "The bytes are copied in from the RE with the reply."
    OUT_IN = 4, "The bytes go out with the call and come back with the reply."


class Parameter(Record):
    """One parameter of a call."""

    kind: int = u32("A `Kind`.")
    size: int = u32("How many bytes.")
    value: int = u64("The integer; else the bytes' address in the MIEE, or offset in a buffer.")


class Descriptor(Record):
    """A call, as the MIEE gives it to `call_out`."""

    number: int = u64("What to call. The monitor gives it no meaning.")
    parameters: tuple[Parameter, ...] = nested(Parameter, length=PARAMETERS)


class CallRecord(Record):
    """A call, at the start of the parameter buffer. The parameters' bytes follow in order.

    Each parameter's size is rounded up to `PARAMETER_ALIGNMENT`, the last one's too. The monitor
    writes the record, then the bytes that go out, and leaves the rest of the buffer alone. From a
    reply it reads `sequence`, `result` and the bytes that come in, at the offsets and sizes that it
    saved.
    """

    sequence: int = u64("Counts this MIEE's calls from 1. The reply must leave it unchanged.")
    number: int = u64("From the descriptor.")
    result: int = u64("Zero in a call. The RE stores its result here.")
    parameters: tuple[Parameter, ...] = nested(Parameter, length=PARAMETERS)


class ConfigFlag(Described):
    """Bits of `Config.flags`."""

    DEBUG = 1, "The MIEE may reveal its state. The monitor only measures this."


class Config(Record):
    """What an MIEE is, besides its pages. All of it is measured."""

    version: int = u32("`ABI_VERSION`.")
    flags: int = u32("`ConfigFlag` bits.")
    entries: tuple[int, ...] = u64("Where `start` may enter; zero if unused.", length=ENTRIES)
    syscall_entry: int = u64("Where the `syscall` instruction leads.")
    upcall_entry: int = u64("Where faults and ticks lead.")
    upcall_frame: int = u64("The `Frame`, aligned to 16. The upcall's stack grows down from it.")
    code_root: bytes = octets(DIGEST_SIZE, "The root of the tree of pages that may become code.")


class MeasurementTag(Described):
    """What a `MeasurementEntry` introduces."""

    PAGE = 1, "A page's 4,096 bytes follow."
    CONFIG = 2, "The `Config` follows. The address and permissions are zero."


class MeasurementEntry(Record):
    """The identity is SHA-256 of one entry for each page, in the order added, and a last one."""

    tag: int = u32("A `MeasurementTag`.")
    permissions: int = u32("`Permission` bits.")
    address: int = u64("Where the page is in the MIEE.")


class Registers(Record):
    """The general registers, in the order in which instructions number them."""

    rax: int = u64()
    rcx: int = u64()
    rdx: int = u64()
    rbx: int = u64()
    rsp: int = u64()
    rbp: int = u64()
    rsi: int = u64()
    rdi: int = u64()
    r8: int = u64()
    r9: int = u64()
    r10: int = u64()
    r11: int = u64()
    r12: int = u64()
    r13: int = u64()
    r14: int = u64()
    r15: int = u64()
    rip: int = u64()
    rflags: int = u64("`FLAGS_FIXED` and the bits of `FLAGS_USER`.")


class Cause(Described):
    """Why the upcall was entered."""

    FAULT = 1, "An instruction raised an exception."
    TICK = 2, "The alarm is due."


class Vector(Described):
    """The exceptions that ring 3 can raise, by their x86 numbers."""

    DIVIDE = 0, "division error"
    DEBUG = 1, "debug trap"
    BREAKPOINT = 3, "breakpoint"
    OVERFLOW = 4, "overflow trap"
    OPCODE = 6, "invalid instruction"
    SEGMENT = 11, "absent segment"
    STACK = 12, "stack segment fault"
    PROTECTION = 13, "general protection fault"
    PAGE = 14, "page fault"
    X87 = 16, "x87 floating-point error"
    ALIGNMENT = 17, "misaligned access"
    SIMD = 19, "SIMD floating-point error"


class Frame(Record):
    """What the monitor writes before it enters the upcall.

    The upcall starts with RSP and RDI at the frame and RFLAGS at `FLAGS_FIXED`. The other
    registers, the vector state, FS and GS are as they were.
    """

    registers: Registers = nested(Registers, "At the fault or tick.")
    cause: int = u32("A `Cause`.")
    vector: int = u32("The `Vector` of a fault, else zero.")
    address: int = u64("The address of a page fault, else zero.")
