"""What the suite and an agent say to each other. The agent's C header is generated from this.

A request is one frame that holds operations: each is a `WireOperation`, then the record that its
`WireKind` names, then any bytes. The reply is one frame that holds, for each operation, a 32-bit
size and that many bytes. An agent that cannot go on replies with `WIRE_FAILED` and one line.

Pages are numbered alike on every target. A target that has no say in physical addresses maps the
numbers to pages of its own.
"""

from minibox._abi.hypercalls import ARGUMENT_WORDS, RESULT_WORDS
from minibox._abi.schema import Constant, Described, Record, octets, u32, u64
from minibox._abi.utpm import ROOT_SIZE

WIRE_VERSION = Constant(1, "The version of this protocol.")
WIRE_REQUEST = Constant(0x3F42_4DF5, "Starts a frame for the agent. Its first byte is never text.")
WIRE_REPLY = Constant(0x2142_4DF6, "Starts a frame from the agent, so that an echo is no reply.")
WIRE_PAYLOAD_SIZE = Constant(1 << 16, "The most bytes that one frame carries.")
WIRE_FAILED = Constant(0xFFFF_FFFF, "In place of the first size of a reply.")

POOL_FIRST = Constant(0x200, "The first page of the pool: the ordinary RAM that steps name.")
POOL_END = Constant(0x800, "The page after the pool.")
MONITOR_PAGE = Constant(1, "A page of the monitor's own memory.")
DEVICE_PAGE = Constant(0xA0, "A page of device memory. Steps map it and never access it.")
ABSENT_PAGE = Constant(1 << 27, "A page far above all memory.")

WINDOW_START = Constant(0x2000_0000_0000, "Steps map pages from here. Keep the window empty.")
WINDOW_END = Constant(0x2001_0000_0000, "The address after the window.")
PROCESSES = Constant(3, "How many processes steps can name.")
CPUS = Constant(2, "How many CPUs steps can name.")
BY_DEVICE = Constant(2, "In place of a CPU: a device makes the access.")

CONSOLE_ROOM = Constant(4096, "How many keys can wait, and how many bytes a new console takes.")

MIX_MULTIPLIER = Constant(
    0x9E37_79B9_7F4A_7C15,
    "mix(state, word) is (state XOR word) times this, then XOR its own upper half. A digest of "
    "words starts at this number and mixes in each. That of a page takes its words from the "
    "last to the first, and that of pages takes their digests.",
)


class Capability(Described):
    """What a target can do. A scenario that needs more is skipped."""

    REBOOT = 0x1, "boot a new monitor at will"
    RESTART = 0x2, "restart as its OS would, and keep RAM"
    ROOT = 0x4, "run with a root secret"
    NO_ROOT = 0x8, "run without a root secret"
    SECOND_CPU = 0x10, "use a second CPU"
    DMA = 0x20, "drive a device that does DMA"
    DEVICE_MEMORY = 0x40, "map device memory into a process"
    MONITOR_MEMORY = 0x80, "map and access the monitor's memory"
    PAGE_TABLES = 0x100, "write a process's page tables"
    EXACT_TIME = 0x200, "make time pass only when told"
    INSPECTION = 0x400, "show who owns each page"
    AVX = 0x800, "run AVX instructions in an MIEE"
    TRAPS = 0x1000, "trap every instruction that a CPU forbids in ring 3"
    VMCALL_TRAPS = 0x2000, "trap the hypercall instructions in an MIEE"
    KNOWN_ROOT = 0x4000, "tell the suite its root secret"
    ANCHORS = 0x8000, "start each scenario with no anchors"
    DISK = 0x10000, "break a table of anchors that its monitor stores"
    INDEX = 0x20000, "set the index of a table of anchors that its OS stores"
    CONSOLE = 0x40000, "boot with a console that the suite types at"
    EXECUTION = 0x100000, "run arbitrary instructions in an MIEE"


class WireKind(Described):
    """An operation: what follows it, and what comes back."""

    HELLO = 1, "Returns a `WireHello`, then a line that describes the machine."
    BOOT = 2, "A `WireBoot`. Start a new monitor, with zeros in RAM and nothing mapped."
    CLEAN = 3, "Claim the token once, reap every MIEE, unmap and zero the pool. Returns the token."
    MAP = 4, "A `WireMap`."
    ENTRY = 5, "A `WireEntry`."
    READ = 6, "A `WireAccess`. Returns the bytes."
    WRITE = 7, "A `WireAccess`, then the bytes."
    FILL = 8, "A `WireFill`."
    CALL = 9, "A `WireCall`. Returns a `WireOutcome`."
    DURING = (
        10,
        "A `WireCall` of `resume` on CPU 1, then a whole operation to do on CPU 0 while that MIEE "
        "runs. Returns the call's `WireOutcome`, then what the other operation returns.",
    )
    ADVANCE = 11, "A 64-bit number of nanoseconds that pass."
    RESTART = 12, "The OS restarts the machine."
    SURVEY = 13, "The token. Returns a `WireSlot` for each slot that holds an MIEE."
    PROBE = 14, "A `WireProbe`. Returns the 32-bit status."
    DIGEST = 15, "`WireRange` records, which the OS reads. Returns the digest of all their pages."
    INSPECT = 16, "A `WireRange`. Returns the clock, a `WireOwner` a page, and any broken rule."
    STORAGE = 17, "A `WireStorage`, then any `AnchorChange` for the index. `BOOT` undoes it."
    TYPE = 18, "How many more bytes the console takes, in 32 bits; then keys that its user types."
    SCREEN = 19, "Returns how many keys wait, in 32 bits; then what has been shown since the last."
    RACE = 20, "A `WireCall` for each CPU, to be made at once. Returns a `WireOutcome` for each."


class WireFrame(Record):
    """The start of a frame. The payload follows, then its CRC-32. Other bytes are noise.

    The suite sends a request again until the reply arrives. The agent answers a sequence number
    that it has just answered with the same reply, and does nothing twice.
    """

    magic: int = u32("`WIRE_REQUEST` or `WIRE_REPLY`.")
    sequence: int = u32("Chosen by the suite, and repeated in the reply.")
    size: int = u32("Of the payload.")
    check: int = u32("The CRC-32 of the three members above.")


class WireOperation(Record):
    """The start of an operation."""

    kind: int = u32("A `WireKind`.")
    size: int = u32("How many bytes follow.")


class WireHello(Record):
    """What an agent says of its target."""

    version: int = u32("`WIRE_VERSION`.")
    capabilities: int = u32("`Capability` bits.")


class WireBoot(Record):
    """How to boot."""

    seed: int = u32("Chooses whatever the target may choose.")
    has_root: int = u32("Whether the platform has a root secret.")
    root: bytes = octets(ROOT_SIZE)
    has_console: int = u32("Whether it has a trusted console.")


class WireStorage(Record):
    """The state of the disk or the index that keeps anchors."""

    failing: int = u32("Whether the disk cannot be read, or the index written.")
    damaged: int = u32("Whether the table is damaged, or the index missing.")


class WireRights(Described):
    """How a process maps a page."""

    NONE = 0, "It does not."
    READ_ONLY = 1, "It may read."
    WRITABLE = 2, "It may read and write."
    KERNEL = 3, "Only ring 0 may. This needs `PAGE_TABLES`."


class WireMap(Record):
    """Map consecutive pages over whatever was there, without accessing them."""

    process: int = u32()
    rights: int = u32("A `WireRights`.")
    address: int = u64("In the window.")
    page: int = u32()
    pages: int = u32()


class WireEntry(Record):
    """Change one entry of a process's page tables. Page n is at physical address 4096 n."""

    process: int = u32()
    level: int = u32("1 for the entries of 4 KiB pages, and so on up.")
    address: int = u64()
    keep: int = u64("The bits that stay.")
    bits: int = u64("The bits to set.")


class WireAccess(Record):
    """An access by the OS or a device, within one page."""

    by: int = u32("A CPU, or `BY_DEVICE`.")
    page: int = u32()
    offset: int = u32()
    size: int = u32()


class WireRange(Record):
    """Consecutive pages of the pool."""

    page: int = u32()
    pages: int = u32()


class WireFill(Record):
    """The OS fills pages. Word n of a page is mix(seed, page) plus n times `MIX_MULTIPLIER`."""

    page: int = u32()
    pages: int = u32()
    seed: int = u64()


class WireCall(Record):
    """A hypercall of the RE."""

    process: int = u32()
    cpu: int = u32()
    persist: int = u32("If set, answer each `PREEMPTED` with `resume`, until another stop.")
    seed: int = u32("Chooses the values of all other registers.")
    number: int = u64()
    arguments: tuple[int, ...] = u64(length=ARGUMENT_WORDS)


class WireChange(Described):
    """Bits above those of the general registers in `WireOutcome.changed`."""

    SEGMENTS = 1 << 18, "The base of FS or GS."
    VECTOR = 1 << 19, "The x87 or vector state."
    DEBUG = 1 << 20, "A debug register."


class WireOutcome(Record):
    """The RE's registers after a hypercall."""

    status: int = u64()
    results: tuple[int, ...] = u64(length=RESULT_WORDS)
    changed: int = u32("Which others changed: a bit for each of `Registers`, then `WireChange`.")
    raced: int = u32("Set if an interrupt may have ended the run before the other operation did.")


class WireSlot(Record):
    """What `survey` says of an MIEE."""

    slot: int = u32()
    pages: int = u32()
    tag: int = u64()


class WireProbe(Record):
    """A hypercall on CPU 0 with a handle and no pages. Its refusal tells the MIEE's state."""

    process: int = u32()
    number: int = u32()
    handle: tuple[int, ...] = u64(length=2)


class WireOwner(Described):
    """The byte for a page that is in no MIEE's slot."""

    NONE = 0xFE, "Nobody can reach it."
    OS = 0xFF, "The OS can."
