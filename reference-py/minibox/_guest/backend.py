"""A backend made of a machine: it runs the C broker in that machine's guest."""

import contextlib
import os
import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .._attest.proof import require_root
from .._backends import proxy as proxies
from .._backends.base import Launch
from .._backends.child import memory_file
from .._backends.tables import table_for_run
from .._errors import MiniBoxError
from .._folders import native_part
from .._routes.console import relaying
from . import streams
from .files import ANCHORS_DESCRIPTOR, IMAGE_DESCRIPTOR, FileServer
from .guest import Guest, memory_for
from .initramfs import BROKER
from .job import Job, caller
from .machine import Machine
from .wire import GuestEnd

_PROXY_DESCRIPTOR = 6
_BARE_BYTES = 256 << 20
_shared: dict[str, Guest] = {}


@contextlib.contextmanager
def sharing(name: str, guest: Guest) -> Iterator[None]:
    """Have a backend run every program in this guest, with its RAM and its root secret.

    This is for tests. Such a guest sees the grants of one run after another.
    """
    _shared[name] = guest
    try:
        yield
    finally:
        del _shared[name]


class GuestBox:
    def __init__(self, machine: Machine, launch: Launch) -> None:
        if launch.memory > machine.memory_limit:
            raise MiniBoxError(f"--memory: at most {machine.memory_limit >> 30}G on {machine.name}")
        if launch.needs_root and launch.state:
            machine = machine.with_root(launch.state)
        machine = replace(machine, has_console=launch.console is not None)
        # The guest cannot see the links on the way to these, as they are not granted.
        hide, freeze = (
            tuple(map(os.path.realpath, paths)) for paths in (launch.hide, launch.freeze)
        )
        arguments = [
            os.fsencode(BROKER),
            *replace(launch, hide=hide, freeze=freeze).broker_flags(),
            *(b"--channel-fd", b"3", b"--image-fd", b"%d" % IMAGE_DESCRIPTOR),
        ]
        standard = streams.standard(launch.streams)
        with contextlib.ExitStack() as stack:
            image = stack.enter_context(memory_file(launch.image))
            served = [end.here if end.there.kind == GuestEnd.FILE else None for end in standard]
            copy = (
                _shared[machine.name].machine if machine.name in _shared else machine
            ).anchors_copy()
            table = stack.enter_context(table_for_run(copy, is_copy=True))
            anchors = streams.CLOSED
            if table is not None:
                anchors = streams.of_stream(table, is_input=True)
                arguments += [b"--anchors-fd", b"%d" % ANCHORS_DESCRIPTOR]
            # First, so that a bad grant costs no boot.
            files = stack.enter_context(
                contextlib.closing(FileServer(launch, served, image, table))
            )
            proxy = streams.CLOSED
            if launch.listen or launch.connect:
                holder = proxies.start(replace(launch, staging=b""))
                stack.callback(holder.close)
                proxy = streams.of_socket(holder.channel.fileno())
                arguments += [b"--proxy-fd", b"%d" % _PROXY_DESCRIPTOR]
            self.channel, far_end = map(stack.enter_context, socket.socketpair())
            self._is_shared = machine.name in _shared
            self._guest = _shared.get(machine.name) or stack.enter_context(
                Guest(machine, memory_for(launch.memory), launch.root)
            )
            if launch.console and self._guest.console is not None:
                stack.enter_context(relaying(launch.console, self._guest.console))
            self.boot_proof = self._guest.link.boot_proof
            if launch.needs_root and self.boot_proof:
                require_root(self.boot_proof)
            self._job = Job(
                self._guest.link,
                arguments,
                [
                    *standard,
                    streams.of_socket(far_end.fileno()),
                    streams.of_stream(image, is_input=True),
                    streams.KEEPER,
                    proxy,
                    anchors,
                ],
                user=caller(),
                directory=b"/" if launch.measure else os.getcwdb(),
                files=files.answer,
                on_end=far_end.close,
            )
            self._files = files if launch.staging else None
            self._resources = stack.pop_all()

    def wait(self) -> str:
        self._job.wait()
        if self._files:
            self._files.conclude()
        if self._job.failure:
            return f"cannot run the broker in the guest: {self._job.failure}"
        return self._guest.failure() or self._guest.emulator.explain(
            f"the broker in the guest ended unexpectedly, with status {self._job.status}"
        )

    def kill(self) -> None:
        if not self._is_shared:
            self._guest.close()
        self._job.kill()

    def close(self) -> None:
        with self._resources:
            self.kill()


def boot_proof(machine: Machine, state: Path) -> bytes:
    """Boot a hypervisor with its root secret, only to learn what it says of that."""
    with Guest(machine.with_root(state), memory_for(_BARE_BYTES)) as guest:
        require_root(guest.link.boot_proof)
        return guest.link.boot_proof


def problem(machine: Machine) -> str | None:
    try:
        native_part("guest/init")
        machine.check()
    except MiniBoxError as error:
        return str(error)
    return None
