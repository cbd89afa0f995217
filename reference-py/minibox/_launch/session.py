"""One run, from settings to an ending."""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _backends
from .._abi.channel import Stopped
from .._backends.base import Box, Launch, Streams
from .._errors import TIMED_OUT, MiniBoxError
from .._folders import recover, state_folder, unusable
from .._frozen import replace
from .._image._format import Image
from .._text import shown
from . import addresses, counsel, signals
from .counsel import Counsel
from .endings import NOTES, ONE_CPU, End, interpret
from .planning import Plan, plan, plan_merged, with_manifest
from .root import root_secret
from .settings import MEMORY_DEFAULT, Settings
from .supervisor import Supervisor

if TYPE_CHECKING:
    from .._broker import Linux
    from .._gdb.stub import Stub
    from .._transaction.transaction import Transaction
    from .trace import Trace

# How long a policy may take to return once its program is gone.
_GRACE_SECONDS = 1.0


def _make_protected(folders: Iterable[bytes]) -> None:
    for folder in folders:
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
        except OSError as error:
            raise MiniBoxError(f"--protect {shown(folder)}: {error.strerror}") from None
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK, effective_ids=True):
            raise MiniBoxError(f"--protect {shown(folder)}: you may not read and write it")


def _root(settings: Settings, state: Path) -> bytes | None:
    try:
        return root_secret(state)
    except OSError as error:
        # Few programs seal anything, so a read-only home must not stop the rest.
        if settings.state is None and not (settings.attest or settings.protect):
            return None
        raise unusable(state, error) from None


@contextlib.contextmanager
def _supervised(
    backend: str,
    launch: Launch,
    policy: Counsel | None = None,
    trace: "Trace | None" = None,
    gdb: "Stub | None" = None,
) -> Iterator[tuple[str, Box, Supervisor]]:
    """Start a box and wait until it is measured. `auto` takes the first backend that gets there."""
    for name in _backends.candidates(backend):
        with contextlib.ExitStack() as stack:
            try:
                box = stack.enter_context(contextlib.closing(_backends.get(name).start(launch)))
                supervisor = Supervisor(box.channel, policy, trace, gdb)
                supervisor.start()
                stack.callback(supervisor.join, _GRACE_SECONDS)
                stack.callback(box.kill)
                supervisor.measured.wait()
                if supervisor.identity is None:
                    raise _failure(box, supervisor)
            except MiniBoxError as error:
                failure = error
                continue
            yield name, box, supervisor
            return
    raise failure


def _failure(box: Box, supervisor: Supervisor) -> BaseException:
    if isinstance(supervisor.ending, BaseException):
        return supervisor.ending
    return MiniBoxError(box.wait())


def _await_end(box: Box, supervisor: Supervisor, planned: Plan, image: Image) -> End:
    settings, parts = planned.settings, planned.parts
    supervisor.join(settings.timeout)
    if supervisor.is_alive():
        return End(TIMED_OUT, (f"timed out after {settings.timeout:g} s",))
    if not isinstance(supervisor.ending, Stopped | End):
        raise _failure(box, supervisor)
    box.wait()
    if isinstance(supervisor.ending, End):
        return supervisor.ending
    if parts.table.protected:
        from .._vault.explain import explain

        anchor = supervisor.anchor if planned.owner else None
        if end := explain(supervisor.ending, parts.table.protected, image.makeup, anchor):
            return end
    fault = []
    if supervisor.fault:
        from .faults import describe

        fault = describe(supervisor.fault, parts.program, bool(settings.debug))
    return interpret(supervisor.ending, fault, settings.memory or MEMORY_DEFAULT, parts.table.paths)


def run(settings: Settings, streams: Streams, linux: "Linux | None" = None) -> tuple[End, bytes]:
    """Run a program. Return how it ended, and the identity that the monitor measured."""
    settings = with_manifest(settings)
    _check_transaction(settings, linux)
    # First, since a commit that was cut short may hold the program itself.
    recovered = recover(state_folder(settings.state))
    try:
        (status, lines), identity = _run_whole(plan_merged(settings), streams, linux)
    except MiniBoxError as error:
        error.args = ("; ".join([str(error), *recovered]),)
        raise
    return End(status, (*recovered, *lines)), identity


def _check_transaction(settings: Settings, linux: "Linux | None") -> None:
    if settings.transaction and linux:
        raise MiniBoxError("a transaction cannot run over a replaced OS")
    if settings.dry_run and not settings.transaction:
        raise MiniBoxError("--dry-run needs --transaction")
    if settings.rules and not settings.transaction:
        raise MiniBoxError("the manifest's rules need --transaction, or 'transaction = true'")


def _run_whole(planned: Plan, streams: Streams, linux: "Linux | None") -> tuple[End, bytes]:
    settings, policy = planned.settings, None
    with contextlib.ExitStack() as stack:
        if settings.policy is not None:
            policy = stack.enter_context(contextlib.closing(counsel.engage(settings.policy)))
        if not settings.transaction:
            return _run(planned, policy, streams, linux)
        from .._transaction.transaction import Transaction

        transaction = Transaction(planned.state, policy, planned.parts.table.protected.values())
        stack.callback(transaction.close)
        if settings.rules:
            transaction.impose(settings.rules, planned.parts.table.tops)
        end, identity = _run(planned, transaction.counsel, streams, linux, transaction)
        return transaction.conclude(end, dry_run=bool(settings.dry_run)), identity


def _run(
    planned: Plan,
    policy: Counsel | None,
    streams: Streams,
    linux: "Linux | None",
    transaction: "Transaction | None" = None,
) -> tuple[End, bytes]:
    settings, parts, state, hidden, _ = planned
    sources = [path for path in (settings.policy, settings.manifest) if isinstance(path, bytes)]
    files = (*settings.read, *settings.write)
    network = addresses.resolve(settings.listen, settings.connect, files, settings.trust)
    image, protected = planned.image(), parts.table.protected.values()
    _make_protected(protected)
    launch = Launch(
        image=image.pack(),
        memory=settings.memory or MEMORY_DEFAULT,
        streams=streams,
        read=(*settings.read, *parts.table.tops, *parts.table.aliases),
        write=(*settings.write, *protected),
        listen=network.listen,
        connect=network.connect,
        hosts=network.hosts,
        hide=hidden,
        ask=policy is not None,
        unasked=counsel.unasked(policy) if policy else 0,
        trace=settings.trace is not None,
        # A guest's two CPUs are of no use on a host that has one.
        dedicated_core=bool(settings.dedicated_core) and len(os.sched_getaffinity(0)) > 1,
        root=_root(settings, state),
        needs_root=bool(protected or settings.attest),
        state=state,
        nonce=settings.nonce or b"",
        linux=linux,
    )
    with contextlib.ExitStack() as stack:
        trace = None
        if settings.trace:
            from .trace import Trace

            trace = Trace(settings.trace, [parts.path, *parts.table.tops, *sources])
            stack.callback(trace.close)
            sources.append(settings.trace)
        destination = None
        if settings.attest:
            from .._attest.destination import Destination

            used: list[bytes | int] = [parts.path, *parts.table.tops, *sources]
            used += [stream for stream in streams if stream is not None]
            destination = Destination(settings.attest, used)
            stack.callback(destination.close)
            sources.append(settings.attest)
        launch = replace(launch, freeze=(*filter(_is_plain_file, sources), *parts.table.tops))
        if any(parts.rules.streams) or parts.rules.use_console:
            from .._routes.streams import withhold

            launch = withhold(launch, parts.rules, image, stack)
        backend = settings.backend or ("model" if linux else "auto")
        if transaction:
            launch = transaction.enclose(launch, image, backend)
        gdb = None
        if settings.gdb is not None:
            from .._gdb.attach import attached

            gdb = stack.enter_context(attached(settings, backend, parts.path))
            launch = replace(launch, debugger=True)
        with signals.forwarding() as pass_signals_to:
            name, box, supervisor = stack.enter_context(
                _supervised(backend, launch, policy, trace, gdb)
            )
            pass_signals_to(supervisor)
            status, lines = end = _await_end(box, supervisor, planned, image)
        if gdb:
            gdb.finish(status, supervisor.ending)
        if destination:
            status, lines = destination.finish(end, name, supervisor.evidence, box.boot_proof)
    assert supervisor.identity
    notes = [NOTES[kind] for kind in supervisor.notes]
    if settings.dedicated_core and (supervisor.one_cpu or not launch.dedicated_core):
        notes.append(ONE_CPU)
    hints = [] if status in (0, 128 + signal.SIGPIPE) else supervisor.denials.explain()
    return End(status, (*notes, *lines, *hints)), supervisor.identity


def _is_plain_file(path: bytes) -> bool:
    return os.path.isfile(path) and not os.path.abspath(path).startswith((b"/dev/", b"/proc/"))


def measure_on(backend: str, image: Image) -> bytes:
    """Have a backend's own monitor measure an image, and run none of it."""
    packed = image.pack()
    launch = Launch(packed, memory=2 * len(packed) + (16 << 20), measure=True)
    with _supervised(backend, launch) as (_, _, supervisor):
        assert supervisor.identity
        return supervisor.identity


def measure(settings: Settings, output: Path | None = None) -> bytes:
    planned = plan(settings)
    backend, image = planned.settings.backend or "auto", planned.image()
    identity = image.identity() if backend == "auto" else measure_on(backend, image)
    if output:
        from .._output import created

        with created(output):
            output.write_bytes(image.pack())
    return identity
