"""What an MIEE's changes to its own address space do."""

import hashlib

from minibox._abi.monitor import (
    DIGEST_SIZE,
    LEAF_PREFIX,
    MIEE_END,
    MIEE_START,
    PAGE_SIZE,
    PROOF_DEPTH,
)
from minibox._measurement import Proof, root_from

from ..puppet.layout import PUPPET_CODE, Place
from ..puppet.simulated import STUB
from .script import (
    CODE_PAGES,
    CODE_TREE,
    EDGE,
    FAR,
    FREE,
    MARKER,
    RW,
    SCRATCH,
    Collection,
    R,
    Script,
)

SCENARIOS = Collection("paging")
scenario = SCENARIOS.scenario

_NEXT = FREE + PAGE_SIZE


@scenario("scrubbed")
def map_and_unmap(script: Script) -> None:
    """New memory holds zeros, also when it is the page that was just unmapped."""
    miee = script.puppet(spares=2)
    miee.gate("map", FREE, 2, RW)
    miee.store(_NEXT - 45, MARKER)
    miee.gate("unmap", FREE, 1)
    miee.faults(Place.LOAD, FREE)
    miee.load(_NEXT, "DATA")
    miee.gate("map", FREE, 1, R)
    miee.load(_NEXT - 8, "ZEROS")
    miee.faults(Place.STORE, FREE)
    miee.gate("unmap", SCRATCH, 1)
    miee.gate("map", SCRATCH, 1, 0)
    miee.faults(Place.LOAD, SCRATCH)


@scenario("atomic")
def table_quota(script: Script) -> None:
    """Page tables draw on the spare pages, exactly, and stay when their pages go."""
    miee = script.puppet()
    for address, pages, tables in (
        (EDGE, 2, 1),
        ((1 << 30) - PAGE_SIZE, 2, 3),
        (FAR - PAGE_SIZE, 2, 6),
        (MIEE_START, 1, 1),
        (MIEE_END - PAGE_SIZE, 1, 3),
    ):
        miee.donate(pages + tables - 1)
        miee.gate("map", address, pages, RW, expect="NO_MEMORY")
        miee.donate(1)
        miee.gate("map", address, pages, RW)
    miee.gate("unmap", FAR - PAGE_SIZE, 2)
    miee.gate("map", FAR - PAGE_SIZE, 2, R)


@scenario("measured")
def protect(script: Script) -> None:
    """A change of permissions takes effect at once, for the MIEE and for the monitor's copies."""
    miee = script.puppet()
    miee.store(SCRATCH, MARKER)
    miee.gate("protect", SCRATCH, 2, R)
    miee.faults(Place.STORE, SCRATCH + PAGE_SIZE)
    miee.gate("pcr_read", 0, SCRATCH, expect="BAD_POINTER")
    miee.gate("protect", SCRATCH, 1, 0)
    miee.faults(Place.LOAD, SCRATCH)
    miee.gate("pcr_extend", 1, SCRATCH, expect="BAD_POINTER")
    miee.gate("protect", SCRATCH, 2, RW)
    miee.load(SCRATCH, "DATA")
    miee.jump(Place.STORE, SCRATCH)


@scenario("measured")
def move(script: Script) -> None:
    """Moved pages keep contents and permissions, code too, and leave nothing behind."""
    miee = script.puppet(spares=6)
    miee.gate("map", FREE, 3, RW)
    miee.store(FREE, MARKER)
    miee.store(_NEXT, CODE_PAGES[2])
    miee.make_code(_NEXT, 2)
    miee.jump(_NEXT)
    miee.gate("protect", _NEXT + PAGE_SIZE, 1, 0)
    miee.gate("move", FREE, FAR, 3)
    miee.faults(Place.LOAD, FREE)
    miee.faults(_NEXT)
    miee.load(FAR, "DATA")
    miee.jump(FAR + PAGE_SIZE)
    miee.faults(Place.LOAD, FAR + 2 * PAGE_SIZE)


@scenario("exclusive", "measured")
def other_cpu_forgets(script: Script) -> None:
    """A CPU on which the MIEE ran earlier keeps no translation that the MIEE has since changed."""
    miee = script.puppet(spares=1)
    miee.gate("map", FREE, 1, RW)
    for call, place in (
        (("protect", FREE, 1, R), Place.STORE),
        (("move", FREE, _NEXT, 1), Place.LOAD),
    ):
        miee.jump(place, FREE, cpu=1)
        miee.gate(*call)
        miee.faults(place, FREE, cpu=1)
    miee.gate("protect", _NEXT, 1, RW)
    miee.store(_NEXT, CODE_PAGES[0].ljust(8, b"\0"), cpu=1)
    miee.make_code(_NEXT, 0)
    miee.faults(Place.STORE, _NEXT, cpu=1)
    miee.jump(_NEXT, cpu=1)
    miee.gate("unmap", _NEXT, 1)
    miee.faults(_NEXT, cpu=1)


@scenario("measured")
def code(script: Script) -> None:
    """A page runs only while it is one under the code root, and is never writable then."""
    miee = script.puppet(spares=1)
    miee.gate("map", FREE, 1, RW)
    for leaf, contents in enumerate(CODE_PAGES):
        miee.store(FREE, contents)
        miee.faults(FREE)
        miee.gate("protect", FREE, 1, (RW, R, 0)[leaf])
        miee.make_code(FREE, leaf)
        miee.jump(FREE)
        miee.faults(Place.STORE, FREE)
        miee.gate("random", FREE, 8, expect="BAD_POINTER")
        miee.gate("protect", FREE, 1, RW)
    miee.store(_NEXT - 1, b"\x01")
    miee.make_code(FREE, 2, expect="NOT_MEASURED")
    miee.faults(FREE)
    miee.faults(Place.STORE, PUPPET_CODE)
    miee.gate("protect", PUPPET_CODE, 1, RW, expect="OK FAULTED")


@scenario("measured")
def whole_code_root(script: Script) -> None:
    """A proof fails if the root that it leads to is wrong in only its first or its last byte."""
    address = SCRATCH + 2 * PAGE_SIZE
    for index in (0, DIGEST_SIZE - 1):
        root = bytearray(CODE_TREE.root)
        root[index] ^= 1
        miee = script.loaded().finalize(code_root=bytes(root)).start()
        miee.store(address, CODE_PAGES[0])
        miee.make_code(address, 0, expect="NOT_MEASURED")


@scenario("measured")
def proof_depths(script: Script) -> None:
    """A proof may have no digests, or the most that are allowed."""
    page, leaf = STUB.ljust(PAGE_SIZE, b"\0"), 0xA5C3_0F71
    siblings = hashlib.shake_128().digest(PROOF_DEPTH * DIGEST_SIZE)
    address = SCRATCH + 2 * PAGE_SIZE

    single = script.loaded().finalize(
        code_root=hashlib.sha256(bytes([LEAF_PREFIX]) + page).digest()
    )
    single.start().store(address, STUB)
    single.gate("make_code", address, 1, 0, 0, expect="BAD_PROOF")
    single.gate("make_code", address, 0, 0, 0)
    single.jump(address)

    deep = script.loaded().finalize(code_root=root_from(page, Proof(leaf, siblings))).start()
    deep.store(address, STUB)
    deep.store(SCRATCH + PAGE_SIZE - 100, siblings)
    for flipped, expect in ((1 << 32, "BAD_PROOF"), (1 << 31, "NOT_MEASURED"), (0, "OK")):
        proof = SCRATCH + PAGE_SIZE - 100, PROOF_DEPTH
        deep.gate("make_code", address, leaf ^ flipped, *proof, expect=expect)
    deep.jump(address)
