"""How to make each failure condition hold, alone and together with another.

A flaw is a change to the settings of a call that would succeed. Its first form is the one that is
paired, and the others probe its edges. A pair is both changes at once; where both change the same
setting, `BOTH` must give the settings or `APART` the reason why the two cannot hold together.

Most settings are arguments. The others are explained where stage.py uses them.
"""

from typing import Any

from minibox._abi.anchors import ANCHOR_TABLE_PAGES, Anchor, AnchorName
from minibox._abi.hypercalls import BY_NAME, Status
from minibox._abi.monitor import (
    ADDRESS_MASK,
    BATCH_PAGES,
    BUFFER_PAGES,
    DIGEST_SIZE,
    ENTRIES,
    MIEE_END,
    MIEE_START,
    PAGE_SIZE,
    PRIORITY_MAX,
    PROOF_DEPTH,
    RANDOM_SIZE,
    RE_END,
    SHARED_PAGES,
    SLOTS,
)
from minibox._abi.utpm import PCRS, SEAL_SIZE, SEAL_TAG_SIZE, SealHeader
from minibox.model import CallRecord, Kind, Parameter

from ..puppet.layout import PUPPET_CODE, Place
from .anchoring import ANCHOR, EXPECTED, FOUND, NAME, OTHERS, SECRET
from .script import CODE_TREE, EDGE, FAR, FRAME, FREE, HOLE, RW, RX, SCRATCH

Settings = dict[str, Any]

READ_ONLY = EDGE - 16 * PAGE_SIZE
"""A page that the stage's MIEEs have, as they have `EDGE`."""
OUTPUT = SCRATCH + PAGE_SIZE
OVERHEAD = SealHeader.SIZE + SEAL_TAG_SIZE
BLOB_SIZE = OVERHEAD + 40
TOP = 1 << 64

GOOD: dict[str, Settings] = {
    "create": {"priority": 1, "tag": 0},
    "survey": {"slot": 0},
    "add": {"address": FREE, "permissions": RW},
    "start": {"entry": 0},
    "map": {"address": FREE, "pages": 2, "permissions": RW},
    "map_shared": {"address": FREE, "pages": 2},
    "unmap": {"address": OUTPUT, "pages": 2},
    "protect": {"address": OUTPUT, "pages": 2, "permissions": 0},
    "move": {"address": OUTPUT, "target": FREE, "pages": 2},
    "make_code": {"address": OUTPUT, "leaf": 1, "proof": SCRATCH, "depth": CODE_TREE.depth},
    "call_out": {"descriptor": SCRATCH},
    "receive": {"output": OUTPUT, "size": 32},
    "finish": {"input": READ_ONLY, "size": 32},
    "set_tls": {"fs": ADDRESS_MASK, "gs": ADDRESS_MASK},
    "random": {"output": OUTPUT, "size": 32},
    "pcr_read": {"index": PCRS - 1, "output": OUTPUT},
    "pcr_extend": {"index": PCRS - 1, "digest": READ_ONLY},
    "seal": {"input": READ_ONLY, "size": 40, "recipient": READ_ONLY, "output": OUTPUT},
    "unseal": {"blob": SCRATCH, "size": BLOB_SIZE, "output": OUTPUT, "sealer": OUTPUT + 0x100},
    "quote": {"data": READ_ONLY, "output": OUTPUT},
    "anchors_load": {"serial": 0},
    "anchors_save": {"serial": 0},
    "anchor_lease": {"name": NAME, "secret": SECRET, "output": FOUND},
    "anchor_swap": {"name": NAME, "expected": EXPECTED, "anchor": ANCHOR},
    "console_put": {"byte": 0},
}


def _each(name: str, *values: object) -> list[Settings]:
    return [{name: value} for value in values]


def _counts(limit: int) -> list[Settings]:
    """The last two are small if cut to 32 bits, or if multiplied by the page size."""
    return _each("pages", limit + 1, 0, TOP - 1, (1 << 32) + 1, (1 << 52) + 1)


def _ranges(name: str = "address") -> list[Settings]:
    ends = (MIEE_START - PAGE_SIZE, 0, MIEE_END, TOP - PAGE_SIZE, FREE | 1 << 63, FREE | 1 << 48)
    return [{f"{name}_skew": 8}, *_each(name, *ends)]


def _unreadable(name: str, size: int) -> list[Settings]:
    ends = (HOLE, HOLE - size + 1, READ_ONLY - 1, TOP - 1, MIEE_END, SCRATCH | 1 << 48)
    return _each(name, *ends)


def _unwritable(name: str, size: int) -> list[Settings]:
    return [*_unreadable(name, size), *_each(name, READ_ONLY, PUPPET_CODE)]


def _entries(index: int, address: int) -> list[Settings]:
    return _each("entries", tuple(address if n == index else Place.ENTRY for n in range(ENTRIES)))


_PAST_THE_END = {"address": MIEE_END - PAGE_SIZE, "pages": 2}
_ROOM = 2 * PAGE_SIZE - CallRecord.SIZE

_SHARED: dict[Status, list[Settings]] = {
    Status.TOKEN_TAKEN: [{}, {"stranger": True}],
    Status.BAD_TOKEN: _each("token_xor", 1, 1 << 63, 1 << 64, 1 << 127),
    Status.BAD_PRIORITY: _each("priority", PRIORITY_MAX + 1, 0, (1 << 32) + 1),
    Status.NO_SLOT: [{"full": True}],
    Status.BAD_HANDLE: [*_each("handle_xor", 1, 1 << 63, 1 << 64, 1 << 127), {"state": "gone"}],
    Status.WRONG_PROCESS: [{"stranger": True}],
    Status.BUSY: [{"state": "running"}],
    Status.ENDED: _each("state", "touched", "exited"),
    Status.BAD_COUNT: _counts(BATCH_PAGES),
    Status.BAD_RE_RANGE: [
        {"source_skew": 8},
        *_each("source", RE_END, TOP - PAGE_SIZE, TOP - RE_END, 1 << 56),
    ],
    Status.BAD_RANGE: [*_ranges(), _PAST_THE_END],
    Status.BAD_PERMISSIONS: _each("permissions", 7, 2, 4, RX, 6, 8, 1 << 32 | RW),
    Status.NOT_MAPPED: _each("flawed", ("read-only",), ("absent",), ("kernel",)),
    Status.NOT_RAM: _each("flawed", ("device",), ("monitor",), ("nowhere",)),
    Status.PAGE_IN_USE: _each("flawed", ("code",), ("table",), ("another's spare",)),
    Status.PAGE_LENT: _each("flawed", ("lent",)),
    Status.PAGE_REPEATED: _each("flawed", ("again",)),
    Status.NOT_SPARE: _each("flawed", ("free",), ("code",), ("table",), ("another's spare",)),
    Status.ADDRESS_EMPTY: _each("address", HOLE - PAGE_SIZE, READ_ONLY - PAGE_SIZE, FAR),
    Status.BAD_CONFIG: [*_each("version", 2, 0), *_each("flags", 2, 1 << 31)],
    Status.BAD_BASE: [*_each("fs", ADDRESS_MASK + 1, TOP - 1), *_each("gs", ADDRESS_MASK + 1)],
    Status.NOT_IN_UPCALL: [{"in_upcall": False}],
    Status.BAD_PROOF: [
        *_each("depth", PROOF_DEPTH + 1, 64, 1 << 32 | 2),
        *_each("leaf", 5, TOP - 3),
    ],
    Status.NOT_MEASURED: [*_each("leaf", 0, 3), *_each("depth", 1, 3), {"address": EDGE}],
    Status.BAD_PCR: _each("index", PCRS, 1 << 32 | 1, TOP - 1),
    Status.NO_ROOT: [{"root": False}],
    Status.BAD_BLOB: _each("magic_patch", 0, SealHeader.OFFSETS["version"]),
    Status.WRONG_IDENTITY: _each("recipient_patch", SealHeader.OFFSETS["recipient"]),
    Status.TAMPERED: [
        *_each("patch", BLOB_SIZE - 8, SealHeader.SIZE, SealHeader.OFFSETS["sealer"]),
        *_each("patch", SealHeader.OFFSETS["nonce"]),
        *_each("size", BLOB_SIZE - 1, BLOB_SIZE + 1, OVERHEAD),
    ],
    Status.NO_INDEX: [{"root": False}, {"situation": ("own-table",)}],
    Status.NOT_LOADED: _each("situation", ("unloaded",)),
    Status.LOADED: _each("situation", ("loaded",)),
    Status.NOT_SAVED: _each("situation", ("unsaved",)),
    Status.BAD_TABLE: _each("situation", ("damaged",)),
    Status.READ_FAILED: _each("situation", ("unreadable",)),
    Status.WRITE_FAILED: _each("situation", ("unwritable",)),
    Status.TABLE_FULL: _each("situation", ("full",)),
    Status.LEASE_LIMIT: _each("situation", ("limit",)),
    Status.LEASED: _each("situation", ("taken",)),
    Status.NO_ANCHOR: _each("situation", ("absent",)),
    Status.NOT_LEASED: _each("name", OTHERS, NAME + 1),
    Status.BAD_SECRET: _each("secret", SECRET + 1, 0),
    Status.SHARED_ALREADY: [{"shared": True}],
    Status.NOT_OFFERED: [{"offered": 1}, {"offered": 0}, {"pages": SHARED_PAGES}],
    Status.CONFLICT: _each("expected", ANCHOR),
    Status.NO_CONSOLE: [{"console": False}],
    Status.CONSOLE_TAKEN: _each("situation", ("held",)),
    Status.BAD_SEQUENCE: _each("sequence", 1, 3, 0, 1 << 32 | 2),
    Status.BAD_PARAMETER: _each(
        "parameter_0",
        Parameter(max(Kind) + 1),
        Parameter(1 << 31 | Kind.OUT, 8, SCRATCH),
        Parameter(Kind.NONE, 1),
        Parameter(Kind.NONE, 0, 1),
        Parameter(Kind.INTEGER, 1),
    ),
    Status.BAD_BYTES: _each(
        "parameter_7",
        Parameter(Kind.OUT, 2, HOLE - 1),
        Parameter(Kind.OUT, 2, TOP - 1),
        Parameter(Kind.IN, 1, READ_ONLY),
        Parameter(Kind.OUT_IN, 1, PUPPET_CODE),
        Parameter(Kind.IN, 1, MIEE_END),
    ),
}

_STATES = ("building", "ready", "calling", "preempted")
_NEEDS_STATE = {"add": 0, "finalize": 0, "start": 1, "reply": 2, "resume": 3}

_OWN: dict[tuple[str, Status], list[Settings]] = {
    **{
        (name, Status.WRONG_STATE): _each("state", *_STATES[:needed], *_STATES[needed + 1 :])
        for name, needed in _NEEDS_STATE.items()
    },
    **{(name, Status.BAD_COUNT): _counts(BUFFER_PAGES) for name in ("start", "resume", "reply")},
    **{(name, Status.BAD_COUNT): _counts(SHARED_PAGES) for name in ("share", "map_shared")},
    ("map_shared", Status.ADDRESS_IN_USE): _each("address", READ_ONLY - PAGE_SIZE, READ_ONLY),
    ("map_shared", Status.NO_MEMORY): _each("address", EDGE + PAGE_SIZE, FAR),
    ("survey", Status.NO_SUCH_MIEE): _each("slot", SLOTS - 1, SLOTS, 1 << 32, TOP - 1),
    ("reap", Status.NO_SUCH_MIEE): _each("tag_xor", 1 << 63, 1 << 8),
    ("add", Status.BAD_PERMISSIONS): _each("permissions", 7, 2, 4, 6, 8, 1 << 32 | RW),
    ("add", Status.ADDRESS_IN_USE): _each("address", READ_ONLY - PAGE_SIZE, READ_ONLY),
    ("add", Status.NO_MEMORY): _each("address", EDGE + PAGE_SIZE, FAR),
    ("finalize", Status.BAD_ENTRY): [
        *_entries(0, SCRATCH),
        *_entries(0, 0),
        *_entries(ENTRIES - 1, HOLE),
        *_entries(1, PUPPET_CODE | 1 << 48),
        *_each("syscall_entry", READ_ONLY, 0),
        *_each("upcall_entry", PUPPET_CODE + PAGE_SIZE, MIEE_END),
    ],
    ("finalize", Status.BAD_FRAME): _each(
        "upcall_frame", FRAME + 8, HOLE - 144, READ_ONLY, PUPPET_CODE, 0, TOP - 16
    ),
    ("start", Status.BAD_ENTRY): _each("entry", ENTRIES, 1, 1 << 32, TOP - 1),
    ("reply", Status.BUFFER_TOO_SMALL): [{"small": True}],
    ("call_out", Status.BAD_POINTER): [
        {"descriptor": EDGE + PAGE_SIZE - 135},
        *_unreadable("descriptor", 1),
    ],
    ("call_out", Status.BUFFER_TOO_SMALL): [
        {"parameter_1": Parameter(Kind.OUT, _ROOM + 1, SCRATCH)},
        {
            "parameter_1": Parameter(Kind.IN, _ROOM - 7, SCRATCH),
            "parameter_2": Parameter(Kind.IN, 1, SCRATCH),
        },
        {"parameter_1": Parameter(Kind.OUT, (1 << 32) - 1, SCRATCH)},
        {f"parameter_{n}": Parameter(Kind.IN, 1 << 31, SCRATCH) for n in (1, 2)},
    ],
    **{
        (name, Status.BUFFER_TOO_SMALL): _each("size", 2 * PAGE_SIZE + 1, 1 << 32 | 1, TOP - 1)
        for name in ("receive", "finish")
    },
    ("receive", Status.BAD_POINTER): _unwritable("output", 32),
    ("finish", Status.BAD_POINTER): _unreadable("input", 32),
    ("map", Status.ADDRESS_IN_USE): _each("address", READ_ONLY - PAGE_SIZE, READ_ONLY),
    ("map", Status.NO_MEMORY): [{"pages": 3}, {"address": EDGE + PAGE_SIZE}],
    ("move", Status.BAD_RANGE): [*_ranges(), *_ranges("target"), _PAST_THE_END],
    ("move", Status.ADDRESS_IN_USE): _each("target", READ_ONLY - PAGE_SIZE, OUTPUT + PAGE_SIZE),
    ("move", Status.NO_MEMORY): _each("target", FAR, EDGE + PAGE_SIZE),
    ("make_code", Status.BAD_RANGE): _ranges(),
    ("make_code", Status.ADDRESS_EMPTY): _each("address", HOLE, FAR),
    ("make_code", Status.BAD_POINTER): _unreadable("proof", CODE_TREE.depth * DIGEST_SIZE),
    ("upcall_return", Status.BAD_FRAME): _each("frame_permissions", 1, 0),
    ("random", Status.BAD_SIZE): _each("size", RANDOM_SIZE + 1, 1 << 32 | 1, TOP - 1),
    ("random", Status.BAD_POINTER): _unwritable("output", 32),
    ("pcr_read", Status.BAD_POINTER): _unwritable("output", DIGEST_SIZE),
    ("pcr_extend", Status.BAD_PCR): _each("index", 0, PCRS, 1 << 32 | 1),
    ("pcr_extend", Status.BAD_POINTER): _unreadable("digest", DIGEST_SIZE),
    ("seal", Status.BAD_SIZE): [
        {"size": SEAL_SIZE + 1, "input": SCRATCH},
        *_each("size", 1 << 32 | 1, TOP - OVERHEAD),
    ],
    ("seal", Status.BAD_POINTER): [
        *_unwritable("output", BLOB_SIZE),
        *_unreadable("input", 40),
        *_unreadable("recipient", DIGEST_SIZE),
    ],
    ("unseal", Status.BAD_SIZE): _each(
        "size", OVERHEAD - 1, 0, OVERHEAD + SEAL_SIZE + 1, 1 << 32 | BLOB_SIZE
    ),
    ("unseal", Status.BAD_POINTER): [
        *_unwritable("sealer", DIGEST_SIZE),
        *_unwritable("output", 40),
        *_unreadable("blob", BLOB_SIZE),
    ],
    ("quote", Status.BAD_POINTER): [*_unwritable("output", 400), *_unreadable("data", 64)],
    ("anchors_load", Status.BAD_COUNT): _counts(ANCHOR_TABLE_PAGES),
    ("anchors_load", Status.BAD_TABLE): _each("serial", 1, 1 << 32, TOP - 1),
    ("anchor_lease", Status.BAD_POINTER): [
        *_unwritable("output", Anchor.SIZE),
        *_unreadable("name", AnchorName.SIZE),
        *_unreadable("secret", DIGEST_SIZE),
    ],
    ("anchor_swap", Status.BAD_POINTER): [
        *_unreadable("anchor", Anchor.SIZE),
        *_unreadable("name", AnchorName.SIZE),
        *_unreadable("expected", DIGEST_SIZE),
    ],
}

BOTH: dict[tuple[str, Status, Status], Settings] = {
    **{(name, Status.ENDED, Status.WRONG_STATE): {"state": "touched"} for name in _NEEDS_STATE},
    **{(name, Status.BUSY, Status.WRONG_STATE): {"state": "running"} for name in _NEEDS_STATE},
    ("reply", Status.BAD_COUNT, Status.BUFFER_TOO_SMALL): {"pages": 0},
    ("add", Status.ADDRESS_IN_USE, Status.NO_MEMORY): {"address": EDGE},
    ("map_shared", Status.ADDRESS_IN_USE, Status.NO_MEMORY): {"address": EDGE},
    ("map", Status.BAD_COUNT, Status.NO_MEMORY): {"pages": BATCH_PAGES + 1},
    ("move", Status.ADDRESS_IN_USE, Status.NO_MEMORY): {"target": EDGE},
}


def _apart(
    names: str, firsts: str, seconds: str, reason: str
) -> dict[tuple[str, Status, Status], str]:
    return {
        (name, Status[first], Status[second]): reason
        for name in names.split()
        for first in firsts.split()
        for second in seconds.split()
        if {Status[first], Status[second]} <= set(BY_NAME[name].failures)
    }


APART = {
    **_apart(
        "donate add finalize start resume reply reclaim destroy",
        "BAD_HANDLE",
        "WRONG_PROCESS BUSY ENDED WRONG_STATE ADDRESS_IN_USE NO_MEMORY "
        "BUFFER_TOO_SMALL BAD_SEQUENCE",
        "the second is about an MIEE, and the first means that there is none",
    ),
    **_apart("share", "BAD_HANDLE", "WRONG_PROCESS BUSY ENDED SHARED_ALREADY", "there is no MIEE"),
    **_apart("share", "BUSY", "ENDED", "an MIEE that has ended is not running"),
    **_apart("reap", "NO_SUCH_MIEE", "BUSY", "an MIEE that does not exist is not running"),
    **_apart("start resume reply", "BUSY", "ENDED", "an MIEE that has ended is not running"),
    **_apart(
        "reply",
        "BUSY ENDED WRONG_STATE",
        "BUFFER_TOO_SMALL BAD_SEQUENCE",
        "the second is about the pending call, and the first means that there is none",
    ),
    **_apart(
        "finalize quote_key seal_key anchors_save",
        "NOT_RAM",
        "PAGE_IN_USE",
        "the call takes one page, and an MIEE owns only RAM",
    ),
    **_apart(
        "anchors_load anchors_save anchor_lease",
        "NO_INDEX NO_ROOT",
        "LOADED NOT_LOADED BAD_TABLE READ_FAILED LEASE_LIMIT LEASED NO_ANCHOR BAD_SECRET",
        "the second is about a table, and the first means that there is none",
    ),
    **_apart(
        "anchor_lease anchor_swap",
        "NOT_LOADED READ_FAILED BAD_TABLE",
        "NOT_SAVED TABLE_FULL WRITE_FAILED",
        "the second is about writing a table that has been read",
    ),
    **_apart(
        "anchor_lease anchor_swap",
        "NOT_LOADED",
        "READ_FAILED BAD_TABLE",
        "the first is about a table that the OS stores, and the second about the monitor's own",
    ),
    **_apart(
        "console_put console_get",
        "NO_CONSOLE",
        "CONSOLE_TAKEN",
        "nobody holds a console that does not exist",
    ),
}


def forms(name: str, status: Status) -> list[Settings]:
    return _OWN.get((name, status)) or _SHARED[status]


def together(name: str, first: Status, second: Status) -> Settings:
    if (name, first, second) in BOTH:
        return BOTH[name, first, second]
    one, other = forms(name, first)[0], forms(name, second)[0]
    if clash := one.keys() & other.keys() - {"flawed", "situation"}:
        raise ValueError(f"{name}: {first.name} and {second.name} both set {clash.pop()}")
    # The later condition's page comes first, since each is tested on the whole range.
    flawed = (*other.get("flawed", ()), *one.get("flawed", ()))
    situation = (*one.get("situation", ()), *other.get("situation", ()))
    return one | other | {"flawed": flawed, "situation": situation}
