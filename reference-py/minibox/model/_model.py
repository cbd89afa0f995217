"""The model: a machine, the rule for each hypercall, and the steps that drive it."""

from __future__ import annotations

import copy
import functools
import random
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self, TypeVar

from .._abi.hypercalls import BY_NAME, Hypercall, Side, Status
from .._abi.monitor import ADDRESS_MASK, Feature
from . import _anchors, _console, _entries, _events, _lifecycle, _paging, _running, _shared, _utpm
from ._additions import added_by
from ._convention import Outcome, decode, load_call, named, outcome_in, result_words
from ._state import (
    AnchorStore,
    Caller,
    Context,
    Cpu,
    Machine,
    Phase,
    Ram,
    Refused,
    Register,
    SparseRam,
    replace,
)
from ._stores import OwnTable
from ._switching import deliver, tick_if_due

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


@functools.cache
def _checker() -> Callable[..., None]:
    """The invariants are imported late, since a run of a program does without them."""
    from ._invariants import check
    from ._step import Step

    return lambda *step: check(Step.of(*step))


def _step(
    function: Callable[Concatenate[Model, _Arguments], _Returned],
) -> Callable[Concatenate[Model, _Arguments], _Returned]:
    """Make a function one step of the model, after which the invariants are checked."""

    @functools.wraps(function)
    def step(model: Model, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        if not model.checked:
            return function(model, *args, **kwargs)
        before = model.__copy__()
        result = function(model, *args, **kwargs)
        _checker()(function, before, model, args, kwargs, result)
        return result

    return step


class Model(Machine):
    """A machine under the monitor, driven one step at a time.

    The frames below `monitor_frames` are the monitor's, those from there to `frames` are the OS's
    RAM, and the rest are devices. `entropy(n)` returns n random bytes; by default they repeat from
    run to run. If `checked`, a step that breaks a guarantee raises `Violation`.
    """

    def __init__(
        self,
        frames: int = 4096,
        *,
        monitor_frames: int = 16,
        cpus: int = 2,
        features: int = Feature.HIDES_FROM_OS | Feature.HIDES_FROM_DMA,
        root_secret: bytes | None = None,
        entropy: Callable[[int], bytes] | None = None,
        ram: Ram | None = None,
        anchors: AnchorStore | None = None,
        checked: bool = True,
    ) -> None:
        super().__init__(
            range(monitor_frames, frames),
            ram or SparseRam(),
            [Cpu() for _ in range(cpus)],
            features,
            root_secret,
            entropy or random.Random(0).randbytes,
            anchors or OwnTable(),
        )
        self.checked = checked

    def __init_subclass__(cls) -> None:
        cls._added = tuple(added_by(cls))

    def __copy__(self) -> Self:
        """Return a machine in the same state that shares only the source of entropy."""
        twin = replace(self)
        twin.ram = copy.copy(self.ram)
        twin.cpus = [Cpu(cpu.os.__copy__(), cpu.run) for cpu in self.cpus]
        twin.miees = {slot: miee.__copy__() for slot, miee in self.miees.items()}
        twin.anchors = copy.copy(self.anchors)
        twin.console = copy.copy(self.console)
        twin.owners = self.owners.copy()
        twin.notes = self.notes.copy()
        return twin

    # The rules, named as in the hypercall table. A subclass may override them.

    info = _lifecycle.info
    claim_token = _lifecycle.claim_token
    create = _lifecycle.create
    donate = _lifecycle.donate
    add = _lifecycle.add
    finalize = _lifecycle.finalize
    start = _running.start
    resume = _running.resume
    reply = _running.reply
    reclaim = _lifecycle.reclaim
    destroy = _lifecycle.destroy
    reap = _lifecycle.reap
    survey = _lifecycle.survey
    quote_key = _utpm.quote_key
    seal_key = _utpm.seal_key
    anchors_load = _anchors.anchors_load
    anchors_save = _anchors.anchors_save
    share = _shared.share

    call_out = _running.call_out
    exit = _running.exit
    map = _paging.map
    unmap = _paging.unmap
    protect = _paging.protect
    move = _paging.move
    make_code = _paging.make_code
    set_tls = _running.set_tls
    upcall_return = _running.upcall_return
    clock = _running.clock
    set_alarm = _running.set_alarm
    random = _utpm.random
    pcr_read = _utpm.pcr_read
    pcr_extend = _utpm.pcr_extend
    seal = _utpm.seal
    unseal = _utpm.unseal
    quote = _utpm.quote
    anchor_lease = _anchors.anchor_lease
    anchor_swap = _anchors.anchor_swap
    console_put = _console.console_put
    console_get = _console.console_get
    receive = _entries.receive
    finish = _entries.finish
    map_shared = _shared.map_shared

    # The steps.

    fault = _step(_events.fault)
    load = _step(_events.load)
    store = _step(_events.store)
    fetch = _step(_events.fetch)
    interrupt = _step(_events.interrupt)
    advance = _step(_events.advance)
    os_read = _step(_events.os_read)
    os_write = _step(_events.os_write)
    dma_read = _step(_events.dma_read)
    dma_write = _step(_events.dma_write)
    restart = _step(_events.restart)

    def re_call(self, caller: Caller, name: str, *arguments: int) -> Outcome | None:
        """Make a hypercall of the RE. None means that an MIEE now runs: see `stopped`."""
        call, context = named(name, self._added), self._os_context(caller)
        load_call(context, call, arguments)
        self.vmcall(caller)
        return None if self.cpus[caller.cpu].run else outcome_in(context, call)

    def miee_call(self, cpu: int, name: str, *arguments: int) -> Outcome | None:
        """Make a hypercall of the MIEE that runs on a CPU. None means that it does not return now.

        The result of `call_out` is in the MIEE's RDI after the reply.
        """
        call, context = named(name, self._added), self.running_on(cpu).context
        load_call(context, call, arguments)
        context.registers[Register.RCX] = context.registers[Register.RIP]
        return self.gate(cpu)

    def stopped(self, cpu: int) -> Outcome | None:
        """Return how the last run on a CPU ended, as its RE sees it; None while it goes on."""
        return None if self.cpus[cpu].run else outcome_in(self.cpus[cpu].os, BY_NAME["resume"])

    @_step
    def vmcall(self, caller: Caller) -> Outcome | None:
        """The RE makes the hypercall that is in its CPU's registers."""
        context = self._os_context(caller)
        call, outcome = self._apply(Side.RE, caller, context)
        if call and outcome.status is Status.OK and "stop" in dict(call.results):
            return None
        deliver(context, outcome.status, result_words(call, outcome))
        return outcome

    @_step
    def gate(self, cpu: int) -> Outcome | None:
        """The MIEE that runs on a CPU makes the hypercall that is in its registers."""
        miee = self.running_on(cpu)
        registers, in_upcall = miee.context.registers, miee.in_upcall
        registers[Register.RIP] = registers[Register.RCX] & ADDRESS_MASK
        call, outcome = self._apply(Side.MIEE, miee, miee.context)
        returns = miee.phase is Phase.RUNNING and miee.in_upcall == in_upcall
        if returns:
            deliver(miee.context, outcome.status, result_words(call, outcome))
        tick_if_due(self, miee)
        return outcome if returns else None

    def _os_context(self, caller: Caller) -> Context:
        if self.cpus[caller.cpu].run:
            raise ValueError(f"an MIEE is running on CPU {caller.cpu}")
        return self.cpus[caller.cpu].os

    def _apply(self, side: Side, who: object, context: Context) -> tuple[Hypercall | None, Outcome]:
        call, arguments = decode(side, context, self._added)
        if call is None:
            return None, Outcome(Status.UNKNOWN_CALL)
        try:
            returned = getattr(self, call.name)(who, *arguments)
        except Refused as refusal:
            return call, Outcome(refusal.status)
        results = (returned,) if isinstance(returned, int) else returned or ()
        return call, Outcome(Status.OK, results)
