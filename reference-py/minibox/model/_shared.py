"""Shared pages: the OS owns them, and an MIEE reaches them too, but only while it runs.

They are not among the MIEE's `pages`, so no hypercall reads, writes, moves or measures them. Only
its own loads and stores see them, through `with_shared`.
"""

from collections import ChainMap
from dataclasses import replace
from typing import cast

from .._abi.hypercalls import Status
from .._abi.monitor import SHARED_PAGES
from . import _checks as check
from . import _ownership as ownership
from ._state import Caller, Machine, Miee, Page, Sharing, refuse_if


def share(machine: Machine, caller: Caller, handle: int, source: int, pages: int) -> None:
    miee = check.own_miee(machine, caller, handle)
    check.idle(miee)
    check.alive(miee)
    refuse_if(miee.sharing.pages, Status.SHARED_ALREADY)
    check.count(pages, SHARED_PAGES)
    check.re_range(source, pages)
    check.os_frames(machine, caller, source, pages)

    miee.sharing = Sharing(source, pages)


def map_shared(machine: Machine, miee: Miee, address: int, pages: int) -> None:
    check.count(pages, SHARED_PAGES)
    addresses = check.miee_range(address, pages)
    refuse_if(miee.sharing.addresses, Status.SHARED_ALREADY)
    refuse_if(pages > miee.sharing.pages, Status.NOT_OFFERED)
    check.empty(miee, addresses)
    check.quota(miee, addresses, new_pages=0)

    for page_address in addresses:
        ownership.take_tables(miee, page_address)
    miee.sharing = miee.sharing._replace(addresses=addresses)


def shared_pages(machine: Machine, miee: Miee) -> dict[int, Page]:
    """Return where the shared addresses of a running MIEE lead in this run."""
    run = machine.cpu_of(miee).run
    assert run
    pairs = zip(miee.sharing.addresses, run.shared, strict=False)
    return {address: Page(frame, check.READ_WRITE) for address, frame in pairs}


def with_shared(machine: Machine, miee: Miee) -> Miee:
    """Return a running MIEE as its own instructions see it. It is a view, not to be changed."""
    if not miee.sharing.addresses:
        return miee
    pages = ChainMap(miee.pages, shared_pages(machine, miee))
    return replace(miee, pages=cast(dict[int, Page], pages))
