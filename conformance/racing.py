"""Judges two hypercalls that CPUs 0 and 1 make at once: they must act as in some serial order.

Every order is rehearsed first. If two give the same answers and leave different states, nobody
could tell afterwards which state the target is in, so such a race is `Unplayable`.
"""

import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence

from minibox._abi.hypercalls import BY_NAME
from minibox.model import Model, Register, Status

from . import steps, wire
from .model_agent import ENTERING, pages_in
from .oracle import Oracle
from .planner import Planner, digest_of
from .shadow import REHEARSED_SECRET, Chosen, Implausible
from .steps import Unplayable
from .target import Operation
from .wire import WireKind, WireOutcome

_RESUME = BY_NAME["resume"].number
_RESULTS = WireOutcome.OFFSETS["results"]


class _Event(enum.Enum):
    CALL = enum.auto()
    INTERRUPT = enum.auto()
    RESUME = enum.auto()
    STOP = enum.auto()


Order = tuple[tuple[_Event, int], ...]
"""What happens, and on which CPU."""


def _orders(calls: Sequence[wire.WireCall]) -> Iterator[Order]:
    """A call that enters an MIEE lasts, so the other can come in the middle of it."""
    for one, other in itertools.permutations(range(wire.CPUS)):
        call, stop = (_Event.CALL, one), (_Event.STOP, one)
        rival = (_Event.CALL, other), (_Event.STOP, other)
        yield call, stop, *rival
        if calls[one].number in ENTERING:
            yield call, *rival, stop
            if calls[other].number in ENTERING:
                yield call, rival[0], stop, rival[1]
            if calls[one].persist:
                yield call, (_Event.INTERRUPT, one), *rival, (_Event.RESUME, one), stop


def _same_state(one: Model, other: Model) -> bool:
    digests = [{n: m.measurement.digest() for n, m in each.miees.items()} for each in (one, other)]
    return one == other and digests[0] == digests[1]


def _fits(ours: bytes, theirs: bytes) -> bool:
    """A token or handle is the target's choice."""
    for start in range(_RESULTS, wire.CPUS * WireOutcome.SIZE, WireOutcome.SIZE):
        if ours.startswith(REHEARSED_SECRET, start):
            theirs = theirs[:start] + REHEARSED_SECRET + theirs[start + len(REHEARSED_SECRET) :]
    return ours == theirs


def _in_words(answers: bytes) -> str:
    outcomes = (WireOutcome.unpack(answers, cpu * WireOutcome.SIZE) for cpu in range(wire.CPUS))
    names = {status.value: status.name for status in Status}
    said = (f"{names.get(each.status, each.status)} {each.results[0]:#x}" for each in outcomes)
    return f"{' and '.join(said)}, then {answers[wire.CPUS * WireOutcome.SIZE :].hex()}"


class Race:
    """One `steps.Race`, from its rehearsals to the order that the target took."""

    def __init__(self, step: steps.Race, oracle: Oracle, planner: Callable[[int], Planner]) -> None:
        if (step.first.cpu, step.second.cpu) != (0, 1):
            raise Unplayable("a race is between CPUs 0 and 1")
        plans = [planner(side.cpu).plan(side) for side in (step.first, step.second)]
        self._before = [operation for plan in plans for operation in plan.before]
        # Only a loop may be resumed, and its end is no more than an interrupt.
        self.calls = [
            dataclasses.replace(plan.call, persist=plan.call.number != _RESUME)
            for plan in plans
            if plan.call
        ]
        rehearsals = [(order, oracle.understudy()) for order in _orders(self.calls)]
        outcomes = [self._act(after, order) for order, after in rehearsals]
        self._looks = _common_looks([list(planner(0).looks(after)) for _, after in rehearsals])
        self._known: dict[bytes, tuple[Order, Model]] = {}
        for (order, after), outcome in zip(rehearsals, outcomes, strict=True):
            answers = b"".join([outcome, *map(after.do, self._looks)])
            if not _same_state(
                self._known.setdefault(answers, (order, after.model))[1], after.model
            ):
                raise Unplayable("the answers would not tell in which order the calls were made")

    @property
    def operations(self) -> list[Operation]:
        both = b"".join(call.pack() for call in self.calls)
        return [*self._before, Operation(WireKind.RACE, both), *self._looks]

    def follow(self, oracle: Oracle, theirs: Sequence[bytes]) -> tuple[list[WireOutcome], str]:
        """Do to the oracle what the target has done. Return both outcomes, and who came first."""
        answers = b"".join(theirs[len(self._before) :])
        order = next((o for ours, (o, _) in self._known.items() if _fits(ours, answers)), None)
        if order is None:
            allowed = "".join(f"\n    {_in_words(ours)}" for ours in self._known)
            raise Implausible(f"the race gave {_in_words(answers)}; the orders give{allowed}")
        outcomes = [answers[cpu * WireOutcome.SIZE :] for cpu in range(wire.CPUS)]
        oracle.begin_step()
        self._act(oracle, order, [Chosen(outcome[_RESULTS:]) for outcome in outcomes])
        winner = f"CPU {order[0][1]}" if len(self._known) > 1 else "either"
        return [WireOutcome.unpack(outcome) for outcome in outcomes], winner

    def _act(self, oracle: Oracle, order: Order, chosen: Sequence[Chosen] = ()) -> bytes:
        model, interrupted, began = oracle.model, False, oracle.model.now
        for operation in self._before:
            oracle.do(operation)
        for event, cpu in order:
            call, model.chosen = self.calls[cpu], chosen[cpu] if chosen else None
            running = bool(model.cpus[cpu].run)
            if event is _Event.CALL:
                oracle.vmcall(call, call.number)
                if model.cpus[cpu].run and not call.persist:
                    oracle.run_into_loop(cpu)
            elif event is _Event.INTERRUPT:
                interrupted = running
                model.interrupt(cpu)
            elif event is _Event.RESUME and interrupted:
                oracle.vmcall(call, _RESUME)
                if model.cpus[cpu].os.registers[Register.RAX] != _RESUME:
                    raise Unplayable("an interrupt would leave open how far the MIEE got")
            elif running and not call.persist:
                model.interrupt(cpu)
            elif running and (not oracle.run(cpu) or oracle.output or model.now != began):
                raise Unplayable("an MIEE in a race may not loop, wait or let the target choose")
        return b"".join(oracle.outcome(cpu) for cpu in range(wire.CPUS))


def _common_looks(each_order: Sequence[Sequence[Operation]]) -> list[Operation]:
    """Return what can be looked at without harm, whichever order the target takes."""
    digests = (look for looks in each_order for look in looks if look.kind is WireKind.DIGEST)
    pages = set.intersection(*(set(pages_in(look.body)) for look in digests))
    surveys = [look for look in each_order[0] if look.kind is WireKind.SURVEY]
    return [*surveys, digest_of(frozenset(pages))]
