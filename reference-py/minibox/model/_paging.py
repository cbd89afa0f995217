"""The MIEE's hypercalls that change its own address space."""

from .._abi.hypercalls import Status
from .._abi.monitor import DIGEST_SIZE, PROOF_DEPTH
from .._measurement import Proof, root_from
from . import _access as access
from . import _checks as check
from . import _ownership as ownership
from ._state import Machine, Miee, Page, refuse_if


def _check_range(address: int, pages: int, permissions: int = 0) -> range:
    check.count(pages)
    addresses = check.miee_range(address, pages)
    refuse_if(permissions not in check.DATA_PERMISSIONS, Status.BAD_PERMISSIONS)
    return addresses


def map(machine: Machine, miee: Miee, address: int, pages: int, permissions: int) -> None:
    addresses = _check_range(address, pages, permissions)
    check.empty(miee, addresses)
    check.quota(miee, addresses, new_pages=pages)

    for page_address in addresses:
        ownership.take_tables(miee, page_address)
        ownership.set_page(miee, page_address, Page(ownership.take_spare(miee), permissions))


def unmap(machine: Machine, miee: Miee, address: int, pages: int) -> None:
    addresses = _check_range(address, pages)
    check.mapped(miee, addresses)

    for page_address in addresses:
        ownership.put_spare(machine, miee, ownership.clear_page(miee, page_address).frame)


def protect(machine: Machine, miee: Miee, address: int, pages: int, permissions: int) -> None:
    addresses = _check_range(address, pages, permissions)
    check.mapped(miee, addresses)

    for page_address in addresses:
        frame = miee.pages[page_address].frame
        miee.code.pop(frame, None)
        ownership.set_page(miee, page_address, Page(frame, permissions))


def move(machine: Machine, miee: Miee, address: int, target: int, pages: int) -> None:
    sources = _check_range(address, pages)
    targets = check.miee_range(target, pages)
    check.mapped(miee, sources)
    check.empty(miee, targets)
    check.quota(miee, targets, new_pages=0)

    for old, new in zip(sources, targets, strict=True):
        ownership.take_tables(miee, new)
        ownership.set_page(miee, new, ownership.clear_page(miee, old))


def make_code(
    machine: Machine, miee: Miee, address: int, leaf: int, proof: int, depth: int
) -> None:
    addresses = check.miee_range(address, 1)
    refuse_if(depth > PROOF_DEPTH or leaf >> depth, Status.BAD_PROOF)
    check.mapped(miee, addresses)
    access.check_readable(miee, proof, depth * DIGEST_SIZE)
    path = Proof(leaf, access.read(machine, miee, proof, depth * DIGEST_SIZE))
    frame = miee.pages[address].frame
    root = root_from(machine.ram.read(frame), path)
    refuse_if(root != miee.config.code_root, Status.NOT_MEASURED)

    miee.code[frame] = path
    ownership.set_page(miee, address, Page(frame, check.READ_EXECUTE))
