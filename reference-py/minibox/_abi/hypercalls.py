"""The hypercalls, with their failure conditions in the order in which a monitor tests them.

The number goes in RAX and the arguments in RDI, RSI, RDX, R10, R8 and R9. The status comes back in
RAX and the results in RDI, RSI, RDX and R10. No other register changes, and a refusal changes only
RAX. The RE executes `vmcall` or `vmmcall`; the MIEE jumps to `GATE_ADDRESS`.

Each failure condition has a status of its own. One that concerns a range is tested on the whole
range before the next is tested. A range of no bytes is valid at any address.
"""

import enum
from typing import NamedTuple

from .schema import Constant, Described

HYPERCALL_BASE = Constant(0x4D42_0000, "Added to every number, to stay clear of other hypervisors.")
ARGUMENT_WORDS = Constant(6, "Registers that carry arguments.")
RESULT_WORDS = Constant(4, "Registers that carry results.")
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")


class Status(Described):
    """Success, or the first failure condition that held."""

    OK = 0, "The call succeeded."
    UNKNOWN_CALL = 1, "No hypercall of the caller's side has this number."
    TOKEN_TAKEN = 2, "The token has been given out since boot."
    BAD_TOKEN = 3, "This is not the token, or none has been given out."
    BAD_PRIORITY = 4, "The priority is not from 1 to `PRIORITY_MAX`."
    NO_SLOT = 5, "Every slot holds an MIEE."
    NO_SUCH_MIEE = 6, "No MIEE is in that slot, or has that tag."
    BAD_HANDLE = 7, "No MIEE has this handle."
    WRONG_PROCESS = 8, "The caller's page-table root is not the one that created the MIEE."
    BUSY = 9, "The MIEE is running on another CPU."
    ENDED = 10, "The MIEE has exited, faulted, been touched or begun to be destroyed."
    WRONG_STATE = 11, "The MIEE is not in the state that this call needs."
    BAD_COUNT = 12, "The number of pages is zero or above this call's limit."
    BAD_RE_RANGE = 13, "The RE range is not page-aligned, or does not end by `RE_END`."
    BAD_RANGE = 14, "An MIEE range is not page-aligned, or not within `MIEE_START` to `MIEE_END`."
    BAD_PERMISSIONS = 15, "The permissions are not a set that this call accepts."
    NOT_MAPPED = 16, "An RE page is not mapped user-writable through tables in the OS's own RAM."
    NOT_RAM = 17, "An RE page is device memory, the monitor's memory, or no memory at all."
    PAGE_IN_USE = 18, "An RE page belongs to an MIEE."
    PAGE_LENT = 19, "An RE page is a buffer page or a shared page of an MIEE that is running."
    PAGE_REPEATED = 20, "The RE range maps one physical page twice."
    NOT_SPARE = 21, "An RE page is not a spare page of this MIEE."
    ADDRESS_IN_USE = 22, "The MIEE has a page at an address that must be empty."
    ADDRESS_EMPTY = 23, "The MIEE has no page at an address that must have one."
    NO_MEMORY = 24, "The MIEE has too few spare pages for the new pages and their page tables."
    BAD_CONFIG = 25, "The configuration has another version or unknown flags."
    BAD_ENTRY = 26, "An entry point is not in an executable page, or does not exist."
    BAD_FRAME = 27, "The upcall frame is not aligned to 16, or not in writable pages."
    BUFFER_TOO_SMALL = 28, "The call's record and parameters do not fit the parameter buffer."
    BAD_SEQUENCE = 29, "The reply's sequence number is not that of the pending call."
    BAD_POINTER = 30, "The MIEE cannot read, or cannot write, memory that the call would."
    BAD_PARAMETER = 31, "A parameter's kind is unknown, or a field that must be zero is not."
    BAD_BYTES = 32, "The MIEE cannot read a parameter that goes out, or write one that comes in."
    BAD_BASE = 33, "A segment base is above `ADDRESS_MASK`."
    NOT_IN_UPCALL = 34, "The MIEE is not in its upcall."
    BAD_PROOF = 35, "The depth is above `PROOF_DEPTH`, or the leaf is not below 2 to that power."
    NOT_MEASURED = 36, "The page and the proof do not lead to the code root."
    BAD_SIZE = 37, "The size is outside this call's limits."
    BAD_PCR = 38, "There is no such µPCR, or it holds the identity and cannot be extended."
    NO_ROOT = 39, "The platform has no root secret."
    BAD_BLOB = 40, "The blob's magic number or version is unknown, or does not suit the rest."
    WRONG_IDENTITY = 41, "The blob was sealed to another identity."
    TAMPERED = 42, "The blob was changed, or sealed on another platform."
    NO_INDEX = 43, "The monitor stores its anchors itself, or has none."
    NOT_LOADED = 44, "The OS stores the table of anchors, and has yet to load it."
    LOADED = 45, "The table of anchors has been loaded."
    NOT_SAVED = 46, "The OS stores the table of anchors, and has yet to save the latest change."
    BAD_TABLE = 47, "The table of anchors, or its index, is damaged, missing or old."
    READ_FAILED = 48, "The monitor's storage for anchors cannot be read."
    WRITE_FAILED = 49, "Storing failed. Either the old anchor or the new one is stored."
    TABLE_FULL = 50, "The anchor is new, and the table has `ANCHORS`."
    LEASE_LIMIT = 51, "The MIEE holds `ANCHOR_LEASES` other leases."
    LEASED = 52, "Another MIEE holds the lease, perhaps under another monitor with the same table."
    NOT_LEASED = 53, "The MIEE does not hold the lease."
    NO_ANCHOR = 54, "The name is another identity's, and there is no such anchor."
    BAD_SECRET = 55, "The name is another identity's, and the secret does not hash to the guard."
    CONFLICT = 56, "The expected hash is neither the current one, nor a pending one that is set."
    NO_CONSOLE = 57, "The platform has no trusted console."
    CONSOLE_TAKEN = 58, "Another MIEE holds the console."
    SHARED_ALREADY = 68, "The RE has offered its shared pages, or the MIEE has mapped them."
    NOT_OFFERED = 69, "The RE has offered fewer shared pages than this, or none."


class Side(enum.Enum):
    """Who may make a hypercall."""

    RE = "RE"
    MIEE = "MIEE"


class Value(NamedTuple):
    """An argument or result, of one register or several (least significant first)."""

    name: str
    words: int = 1


class Hypercall(NamedTuple):
    name: str
    number: int
    side: Side
    arguments: tuple[Value, ...]
    results: tuple[Value, ...]
    failures: tuple[Status, ...]
    doc: str


_WIDE = {"handle": 2, "token": 2, "identity": 4}


def declare(number: int, signature: str, failures: str, doc: str) -> Hypercall:
    """Declare a call from `name argument... -> result...`. MIEE calls are numbered from 0x100."""
    given, _, returned = signature.partition("->")
    name, *arguments = given.split()
    return Hypercall(
        name,
        HYPERCALL_BASE + number,
        Side.MIEE if number >= 0x100 else Side.RE,
        tuple(Value(word, _WIDE.get(word, 1)) for word in arguments),
        tuple(Value(word, _WIDE.get(word, 1)) for word in returned.split()),
        tuple(Status[word] for word in failures.split()),
        doc,
    )


_OWN = "BAD_HANDLE WRONG_PROCESS"
_RE_PAGES = "NOT_MAPPED NOT_RAM PAGE_IN_USE"
_GIVEN_PAGES = f"{_RE_PAGES} PAGE_LENT PAGE_REPEATED"
_ENTER = f"{_OWN} BUSY ENDED WRONG_STATE BAD_COUNT BAD_RE_RANGE {_RE_PAGES}"

HYPERCALLS = (
    declare(
        0x00,
        "info -> version features",
        "",
        "Return `ABI_VERSION` and the monitor's `Feature` bits.",
    ),
    declare(
        0x01,
        "claim_token -> token",
        "TOKEN_TAKEN",
        "Give the first caller after boot a random token, which creating and reaping need.",
    ),
    declare(
        0x02,
        "create token priority tag -> handle",
        "BAD_TOKEN BAD_PRIORITY NO_SLOT",
        "Begin to build an MIEE in the lowest free slot, bound to the caller's page-table root. "
        "The handle is random. The tag is the creator's choice and names the MIEE to `reap`.",
    ),
    declare(
        0x03,
        "donate handle source pages",
        f"{_OWN} ENDED BAD_COUNT BAD_RE_RANGE {_GIVEN_PAGES}",
        "Scrub up to `BATCH_PAGES` of the RE's pages and append them, in order, to the MIEE's "
        "queue of spare pages. They are its quota: new pages and page tables come from the head of "
        "that queue. Each new page, in ascending order, first takes the tables that it lacks, from "
        "the root down. Tables stay until teardown. The MIEE may be running.",
    ),
    declare(
        0x04,
        "add handle source address pages permissions",
        f"{_OWN} ENDED WRONG_STATE BAD_COUNT BAD_RE_RANGE BAD_RANGE BAD_PERMISSIONS "
        f"{_GIVEN_PAGES} ADDRESS_IN_USE NO_MEMORY",
        "Give up to `BATCH_PAGES` of the RE's pages, with their contents, to an MIEE that is being "
        "built, then measure them. The permissions are none, R, RW or RX.",
    ),
    declare(
        0x05,
        "finalize handle config -> identity",
        f"{_OWN} ENDED WRONG_STATE BAD_RE_RANGE {_RE_PAGES} BAD_CONFIG BAD_ENTRY BAD_FRAME",
        "Measure the `Config` at the start of the RE's page `config`, and end the building. The "
        "first entry, every other that is not zero, and the system call and upcall entries must be "
        "in executable pages. The identity's first byte is the lowest of the first register.",
    ),
    declare(
        0x06,
        "start handle buffer pages entry -> stop value",
        f"{_ENTER} BAD_ENTRY",
        "Run an MIEE that has just been finalized or has finished, from `Config.entries[entry]`, "
        "with zero in its general registers. The first time, FS and GS are zero too, and its "
        "vector state is as after a reset of a process. The buffer has up to `BUFFER_PAGES` and is "
        "lent until the call returns a `Stop`. The value is zero unless that says otherwise.",
    ),
    declare(
        0x07,
        "resume handle buffer pages -> stop value",
        _ENTER,
        "Run a preempted MIEE from where it stopped. The rest is as for `start`.",
    ),
    declare(
        0x08,
        "reply handle buffer pages -> stop value",
        f"{_ENTER} BUFFER_TOO_SMALL BAD_SEQUENCE",
        "Copy in the reply to the pending call, in the order of the parameters, and run the MIEE "
        "from there. The rest is as for `start`.",
    ),
    declare(
        0x09,
        "reclaim handle source pages",
        f"{_OWN} ENDED BAD_COUNT BAD_RE_RANGE NOT_MAPPED NOT_RAM NOT_SPARE PAGE_REPEATED",
        "Take back up to `BATCH_PAGES` spare pages, scrubbed. The MIEE may be running.",
    ),
    declare(
        0x0A,
        "destroy handle -> remaining",
        f"{_OWN} BUSY",
        "End the MIEE and return up to `BATCH_PAGES` of its pages, scrubbed: first the spare ones, "
        "then the others in the order in which they were put to use. When none remains, its slot "
        "is free and its handle void.",
    ),
    declare(
        0x0B,
        "reap token tag -> remaining",
        "BAD_TOKEN NO_SUCH_MIEE BUSY",
        "Do as `destroy` to the MIEE in the lowest slot that has this tag, from any process.",
    ),
    declare(
        0x0C,
        "survey token slot -> tag pages",
        "BAD_TOKEN NO_SUCH_MIEE",
        "Return the tag of a slot's MIEE and how many pages it holds, to find orphans by.",
    ),
    declare(
        0x0D,
        "quote_key page",
        f"BAD_RE_RANGE {_RE_PAGES} NO_ROOT",
        "Write the public key that verifies quotes to the start of the RE's page.",
    ),
    declare(
        0x0E,
        "seal_key page",
        f"BAD_RE_RANGE {_RE_PAGES} NO_ROOT",
        "Write the public key with which anyone can seal a blob to the start of the RE's page.",
    ),
    declare(
        0x0F,
        "anchors_load token source pages serial",
        f"BAD_TOKEN BAD_COUNT BAD_RE_RANGE {_RE_PAGES} NO_INDEX LOADED BAD_TABLE",
        "Take the table that the OS has stored: up to `ANCHOR_TABLE_PAGES` of `AnchorEntry`, then "
        "zeros. `serial` is that of the index's `AnchorChange` or the one before. With that change "
        "applied, the table must have its digest. The change then counts as not saved.",
    ),
    declare(
        0x10,
        "anchors_save token page serial",
        f"BAD_TOKEN BAD_RE_RANGE {_RE_PAGES} NO_INDEX NOT_LOADED",
        "Write the latest `AnchorChange` to the start of the RE's page. If `serial` is that "
        "change's, the OS has stored it, and the next swap may happen.",
    ),
    declare(
        0x18,
        "share handle source pages",
        f"{_OWN} BUSY ENDED SHARED_ALREADY BAD_COUNT BAD_RE_RANGE {_RE_PAGES}",
        "Offer the MIEE up to `SHARED_PAGES` of the RE's addresses, for good. The pages stay the "
        "OS's. Each entry translates them again, tests them with its buffer as one range, and "
        "lends them until the MIEE stops.",
    ),
    declare(
        0x100,
        "call_out descriptor -> result",
        "BAD_POINTER BAD_PARAMETER BUFFER_TOO_SMALL BAD_BYTES",
        "Save the `Descriptor`, copy the call to the parameter buffer and stop until the reply.",
    ),
    declare(
        0x101,
        "exit value",
        "",
        "End the MIEE for good, and hand the value to the RE.",
    ),
    declare(
        0x102,
        "map address pages permissions",
        "BAD_COUNT BAD_RANGE BAD_PERMISSIONS ADDRESS_IN_USE NO_MEMORY",
        "Map up to `BATCH_PAGES` spare pages, which hold zeros. The permissions are none, R or RW.",
    ),
    declare(
        0x103,
        "unmap address pages",
        "BAD_COUNT BAD_RANGE ADDRESS_EMPTY",
        "Scrub up to `BATCH_PAGES` mapped pages and append them, in order, to the spare queue.",
    ),
    declare(
        0x104,
        "protect address pages permissions",
        "BAD_COUNT BAD_RANGE BAD_PERMISSIONS ADDRESS_EMPTY",
        "Set the permissions of up to `BATCH_PAGES` mapped pages to none, R or RW.",
    ),
    declare(
        0x105,
        "move address target pages",
        "BAD_COUNT BAD_RANGE ADDRESS_EMPTY ADDRESS_IN_USE NO_MEMORY",
        "Move up to `BATCH_PAGES` mapped pages, with their contents and permissions, to addresses "
        "that are empty before the call.",
    ),
    declare(
        0x106,
        "make_code address leaf proof depth",
        "BAD_RANGE BAD_PROOF ADDRESS_EMPTY BAD_POINTER NOT_MEASURED",
        "Make one mapped page RX if it is under the code root. The proof is `depth` digests: the "
        "siblings from the leaf up. Bit n of `leaf` is set where sibling n is on the left.",
    ),
    declare(
        0x107,
        "set_tls fs gs",
        "BAD_BASE",
        "Set the bases of FS and GS.",
    ),
    declare(
        0x108,
        "upcall_return",
        "NOT_IN_UPCALL BAD_FRAME",
        "Leave the upcall: unmask ticks and load every register from the frame, RAX too. RIP is "
        "cut to `ADDRESS_MASK`, and RFLAGS to `FLAGS_USER` with `FLAGS_FIXED` set.",
    ),
    declare(
        0x109,
        "clock -> nanoseconds",
        "",
        "Return the monitor's own time, which is above zero and never goes back.",
    ),
    declare(
        0x10A,
        "set_alarm nanoseconds",
        "",
        "Ask for one tick when `clock` reaches this time; zero asks for none. A tick that is due "
        "is delivered before the MIEE goes on after an entry, a hypercall or a timer interrupt, "
        "unless it is in its upcall or RIP is at or above `MIEE_END`. Then it stays due.",
    ),
    declare(
        0x10B,
        "random output size",
        "BAD_SIZE BAD_POINTER",
        "Write up to `RANDOM_SIZE` random bytes.",
    ),
    declare(
        0x10C,
        "pcr_read index output",
        "BAD_PCR BAD_POINTER",
        "Write the digest that a µPCR holds.",
    ),
    declare(
        0x10D,
        "pcr_extend index digest",
        "BAD_PCR BAD_POINTER",
        "Replace a µPCR, other than the first, by SHA-256 of its value and the digest.",
    ),
    declare(
        0x10E,
        "seal input size recipient output -> sealed_size",
        "BAD_SIZE BAD_POINTER NO_ROOT",
        "Write a blob that holds up to `SEAL_SIZE` bytes for the identity that `recipient` points "
        "to, or for the caller's if that is zero. Inputs are read before anything is written.",
    ),
    declare(
        0x10F,
        "unseal blob size output sealer -> opened_size",
        "BAD_SIZE BAD_POINTER NO_ROOT BAD_BLOB WRONG_IDENTITY TAMPERED",
        "Open a blob whose size is one that `seal` can return. Write its bytes to `output`, then "
        "the identity that sealed it to `sealer`: zeros, if it was sealed from outside.",
    ),
    declare(
        0x110,
        "quote data output",
        "BAD_POINTER NO_ROOT",
        "Write a `QuoteBody` with `QUOTE_DATA_SIZE` bytes of the caller's data, and its signature.",
    ),
    declare(
        0x111,
        "anchor_lease name secret output",
        "BAD_POINTER NO_ROOT LEASE_LIMIT LEASED NOT_LOADED READ_FAILED BAD_TABLE NO_ANCHOR "
        "BAD_SECRET",
        "Take the lease on an `AnchorName` until the MIEE ends, unless it holds it, and write the "
        "`Anchor`. `secret` is zero or points to `DIGEST_SIZE` bytes.",
    ),
    declare(
        0x112,
        "anchor_swap name expected anchor",
        "BAD_POINTER NOT_LEASED NOT_LOADED READ_FAILED BAD_TABLE CONFLICT NOT_SAVED TABLE_FULL "
        "WRITE_FAILED",
        "Replace a leased `Anchor`, durably. Zeros remove it; if there is none, they store nothing "
        "and cannot fail after `CONFLICT`. `WRITE_FAILED` also unloads a table that the OS stores.",
    ),
    declare(
        0x113,
        "console_put byte -> shown",
        "NO_CONSOLE CONSOLE_TAKEN",
        "Take the console or keep it. Show as much of the banner as the device takes at once. If "
        "it is whole and its code has yet to be typed, discard one key. Then, if the code has been "
        "typed and the device has room, show the byte and return 1. All but printable ASCII, "
        "backspace, tab, line feed and carriage return appear as `?`.",
    ),
    declare(
        0x114,
        "console_get -> key",
        "NO_CONSOLE CONSOLE_TAKEN",
        "Begin as `console_put` does. Then return the next key if the code has been typed and one "
        "waits, else `CONSOLE_NO_KEY`.",
    ),
    declare(
        0x116,
        "receive output size",
        "BUFFER_TOO_SMALL BAD_POINTER",
        "Copy bytes in from the start of the parameter buffer: an entry point's arguments.",
    ),
    declare(
        0x117,
        "finish input size",
        "BUFFER_TOO_SMALL BAD_POINTER",
        "Copy bytes out to the start of the parameter buffer, and stop. No call is pending, so "
        "only `start` runs the MIEE again. It keeps all its state but the general registers.",
    ),
    declare(
        0x11B,
        "map_shared address pages",
        "BAD_COUNT BAD_RANGE SHARED_ALREADY NOT_OFFERED ADDRESS_IN_USE NO_MEMORY",
        "Map the first of the pages that the RE offered, for good: readable, writable and never "
        "executable. They take only page tables from the quota. Their addresses are in use for "
        "`map` and as the target of `move`, and empty for every other hypercall and pointer.",
    ),
)

BY_NAME = {call.name: call for call in HYPERCALLS}
BY_NUMBER = {call.number: call for call in HYPERCALLS}
