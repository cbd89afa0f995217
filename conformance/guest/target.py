"""The conformance target for a Linux guest. One boot serves a whole run."""

import contextlib
import dataclasses
import socket
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from minibox import _witness
from minibox._anchors import EMPTY_TABLE
from minibox._backends.child import memory_file
from minibox._backends.qemu import DeviceMachine
from minibox._errors import MiniBoxError
from minibox._guest import streams
from minibox._guest.bochs.machine import BochsMachine
from minibox._guest.guest import Guest, memory_for
from minibox._guest.job import Job
from minibox._setup import qemu

from ..link import Link, TargetError
from ..target import ROOT, AgentTarget, Operation, Target, Unavailable
from ..targets import built
from ..wire import Capability, WireKind
from .bench import Bench, with_arguments
from .benches import every_bench
from .shell import BUSYBOX

_AGENT = "/bin/agent"
_POOL_BYTES = 32 << 20


class _GuestLink(Link):
    """Its errors end with the guest's console."""

    guest: Guest

    def ask(self, payload: bytes) -> bytes:
        restless = isinstance(self.guest.machine, BochsMachine)
        try:
            with self.guest.emulator.awake() if restless else contextlib.nullcontext():
                return super().ask(payload)
        except TargetError as error:
            failure = self.guest.failure() or self.guest.emulator.explain("the guest is still up")
            raise TargetError(f"{error}\n{failure}") from None


class _GuestTarget(AgentTarget):
    """It can empty the table of a monitor that keeps its anchors in a file of the host's."""

    steps_per_trip = 32

    def __init__(self, name: str, link: Link, root: bytes | None, table: Path | None) -> None:
        self._table = table
        super().__init__(name, link, root)
        self.capabilities |= Capability.ANCHORS if table and root else 0

    def play(self, operations: Sequence[Operation]) -> list[bytes]:
        if self._table and Operation(WireKind.CLEAN) in operations:
            self._table.write_bytes(EMPTY_TABLE)
        return super().play(operations)


@contextlib.contextmanager
def _booted(name: str, bench: Bench) -> Iterator[tuple[Guest, Target]]:
    root = ROOT if bench.knows_root else None
    files = {_AGENT: built("agent-guest").read_bytes()}
    command = [_AGENT, bench.description]
    if bench.monitor_address:
        files[BUSYBOX] = Path(BUSYBOX).read_bytes()
        command = [BUSYBOX, "sh", "-c", f'exec "$0" "$1" $({bench.monitor_address})', *command]
    with contextlib.ExitStack() as stack:
        machine, table = bench.machine, None
        if isinstance(machine, DeviceMachine):
            table = Path(f"/dev/fd/{stack.enter_context(memory_file())}")
            # A tick on CPU 1 ends a run there, and a step for both CPUs must fit within one run.
            options = f"{machine.kernel_options} nohz_full=1"
            machine = dataclasses.replace(machine, anchors=table, kernel_options=options)
        guest = stack.enter_context(Guest(machine, memory_for(_POOL_BYTES), root, files))
        ours, theirs = map(stack.enter_context, socket.socketpair())
        ends = [streams.of_socket(theirs.fileno()), streams.copy_of(0), streams.copy_of(0)]
        agent = Job(guest.link, command, ends, on_end=theirs.close)
        try:
            link = _GuestLink(ours.fileno(), ours.fileno())
            link.guest = guest
            yield guest, _GuestTarget(name, link, root, table)
        finally:
            guest.close()
            agent.kill()


@contextlib.contextmanager
def _watched(name: str, bench: Bench, options: tuple[str, ...]) -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        plugin = ",".join([str(qemu.ensure().plugin), f"report={path}", *options])
        machine = with_arguments(bench.machine, "-plugin", plugin)
        with _booted(name, dataclasses.replace(bench, machine=machine)) as (guest, target):
            yield target
            if guest.failure():
                return
            guest.emulator.stop(gently=True)
        report = _witness.read(path)
    if report.violation_count:
        count, first = report.violation_count, report.violations[0]
        raise TargetError(f"the plugin saw {count} violations; the first is {first}")
    if report.switches("miee") and not report.audited:
        raise TargetError("the plugin saw MIEEs run, and audited none of their accesses")


@contextlib.contextmanager
def open_bench(name: str, bench: Bench) -> Iterator[Target]:
    try:
        if bench.plugin_options is None:
            with _booted(name, bench) as (_, target):
                yield target
        else:
            with _watched(name, bench, bench.plugin_options) as target:
                yield target
    except MiniBoxError as error:
        raise TargetError(str(error)) from None


def open_guest(name: str) -> contextlib.AbstractContextManager[Target]:
    if name not in every_bench():
        raise Unavailable(f"no machine is named {name!r}; choose from {', '.join(every_bench())}")
    return open_bench(name, every_bench()[name])
