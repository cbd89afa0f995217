"""A module in an emulated guest, for a host outside it. The guest's relay is the RE."""

import contextlib
import socket

from .. import _backends
from .._attest.proof import require_root
from .._errors import MiniBoxError
from .._folders import native_part
from .._guest import streams
from .._guest.guest import Guest, memory_for
from .._guest.job import Job
from .._guest.machine import Machine
from .link import Link, Loading, StreamLink

RELAY = "/bin/minibox-relay"


def relay_file() -> dict[str, bytes]:
    return {RELAY: native_part("guest/minibox-relay").read_bytes()}


def in_guest(guest: Guest, loading: Loading, resources: contextlib.ExitStack) -> Link:
    """The guest must have the relay's file. The link takes over the resources."""
    ours, theirs = map(resources.enter_context, socket.socketpair())
    theirs.settimeout(None)
    ends = [streams.of_socket(theirs.fileno()), *[streams.CLOSED] * 2, streams.KEEPER]
    job = Job(guest.link, [RELAY], ends, on_end=theirs.close)
    resources.callback(job.kill)

    def explain() -> str:
        job.kill()
        cause = job.failure or f"it ended with status {job.status}"
        return guest.failure() or f"the module's relay in the guest has failed: {cause}"

    return StreamLink(ours, loading, explain, resources)


def boot(backend: str, loading: Loading) -> Link:
    """One boot serves every call, until the link is closed."""
    if problem := _backends.get(backend).problem():
        raise MiniBoxError(problem)
    machine: Machine = vars(_backends.get(backend))["MACHINE"]
    if loading.memory > machine.memory_limit:
        raise MiniBoxError(f"memory: at most {machine.memory_limit >> 20}M on {backend}")
    if loading.file.needs_root:
        machine = machine.with_root(loading.state)
    # The relay holds a copy of the image while it loads that.
    memory = memory_for(loading.memory + len(loading.file.image.contents))
    with contextlib.ExitStack() as resources:
        guest = resources.enter_context(Guest(machine, memory, loading.root(), relay_file()))
        if loading.file.needs_root and guest.link.boot_proof:
            require_root(guest.link.boot_proof)
        return in_guest(guest, loading, resources)
