"""Plays steps on a target and on the oracle, and compares the two after each."""

import contextlib
import dataclasses
import functools
import itertools
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import PAGE_SIZE, Feature
from minibox._abi.utpm import QUOTE_KEY_SIZE
from minibox.model import Status, Stop, Violation
from minibox.model._state import Console
from minibox.model._stores import OsTable

from . import steps, wire
from .backlog import Backlog, Behind, Owed
from .differences import Difference, differences
from .link import TargetError
from .model_agent import ENTERING
from .oracle import Oracle, name_of
from .planner import Plan, Planner, read, write
from .racing import Race
from .scenario import BadScenario, Scenario, needs_of, show
from .shadow import Chosen, Implausible
from .steps import Step, Unplayable
from .symbols import Symbols
from .target import ROOT, Operation, Target
from .targets import build_folder, file_name
from .unleashing import Unleashed
from .wire import Capability, WireKind

_ATTEMPTS = 50
_SHOWN_DIFFERENCES = 32


class Mismatch(AssertionError):
    """A target did not do as the model does. `scenario` ends with the step where it showed."""

    def __init__(self, target: str, scenario: Scenario, details: str) -> None:
        last = (
            f"step {len(scenario.steps)}: {show(scenario.steps[-1])}"
            if scenario.steps
            else "the start"
        )
        super().__init__(
            f"{target} differs from the model in {scenario.name}, at {last}\n{details}"
        )
        self.target, self.scenario = target, scenario

    def with_replay(self, folder: Path | None = None) -> str:
        """Save the scenario. Return the message, and a command that replays it."""
        name = file_name(f"{self.target.partition(':')[0]}-{self.scenario.name}")
        path = (folder or build_folder() / "reports" / "failures") / f"{name}.json"
        self.scenario.save(path)
        command = shlex.join(["make", "conform", f"TARGET={self.target}", f"SCENARIO={path}"])
        return f"{self}\nTo replay it: {command}"


class Raced(Exception):
    """An interrupt spoiled a step for two CPUs, in a way that cannot be taken back."""


class Platform(NamedTuple):
    features: int
    quote_point: bytes | None
    """The public quote key, if the root secret is unknown."""
    seal_point: bytes | None


def _booting(target: Target, seed: int, *, root: bool, console: bool = False) -> list[Operation]:
    boot = wire.WireBoot(seed, root, target.root or ROOT, console)
    return (
        [Operation(WireKind.BOOT, boot.pack())] if target.capabilities & Capability.REBOOT else []
    )


@functools.cache
def platform_of(target: Target) -> Platform:
    def call(name: str, *words: int) -> Operation:
        packed = wire.WireCall(number=BY_NAME[name].number, arguments=words).pack()
        return Operation(WireKind.CALL, packed)

    page = wire.WireMap(0, wire.WireRights.WRITABLE, wire.WINDOW_START, wire.POOL_FIRST, 1)
    *_, info, _, quote_point, _, seal_point = target.play(
        [
            *_booting(target, 0, root=True),
            Operation(WireKind.CLEAN),
            Operation(WireKind.MAP, page.pack()),
            call("info"),
            call("quote_key", page.address),
            read(page.page, 0, QUOTE_KEY_SIZE),
            call("seal_key", page.address),
            read(page.page, 0, QUOTE_KEY_SIZE),
        ]
    )
    hidden = target.capabilities & Capability.ROOT and not target.root
    points = (quote_point, seal_point) if hidden else (None, None)
    return Platform(wire.WireOutcome.unpack(info).results[1], *points)


class Session:
    """One run, from the start that a scenario describes. Its steps come from `play`.

    With several steps to a round trip, the target may be behind until `settle`.
    """

    def __init__(self, target: Target, start: Scenario, steps_per_trip: int = 1) -> None:
        self.target, self._start = target, start
        self._backlog = Backlog(target, steps_per_trip)
        self.counts: Counter[str] = Counter()
        """How the races went, and what arbitrary instructions did."""
        self.steps: list[Step] = []
        self.outcomes: Counter[tuple[str, Status]] = Counter()
        """How often each hypercall gave each status. An unknown one is named after its side."""
        self._reset()

    @property
    def scenario(self) -> Scenario:
        return dataclasses.replace(self._start, steps=tuple(self.steps))

    def can(self, capability: Capability) -> bool:
        return bool(self.target.capabilities & capability)

    def play(self, step: Step) -> set[str]:
        """As `play_once`, but after a race it plays everything again from the start."""
        earlier, remaining = list(self.steps), [step]
        for _ in range(_ATTEMPTS):
            try:
                return [self.play_once(each) for each in remaining][-1]
            except Raced:
                self.steps, remaining = [], [*earlier, step]
                self._reset()
        self.steps = remaining
        raise self._mismatch(f"  interrupts spoiled the step in all of {_ATTEMPTS} attempts")

    def _reset(self) -> None:
        start, platform = self._start, platform_of(self.target)
        has_root = start.root and self.can(Capability.ROOT)
        root = (self.target.root or ROOT) if has_root else None
        self.oracle = Oracle(platform.features, root, exact_time=self.can(Capability.EXACT_TIME))
        self.oracle.model.quote_point = platform.quote_point
        self.oracle.model.seal_point = platform.seal_point
        if self.can(Capability.INDEX):
            self.oracle.model.anchors = OsTable()
        if start.console:
            self.oracle.model.features |= Feature.CONSOLE
            self.oracle.model.console = Console(room=wire.CONSOLE_ROOM)
        self.symbols = Symbols(self.oracle, has_avx=self.can(Capability.AVX))
        cleaning = [Operation(WireKind.CLEAN)] if start.claimed else []
        booting = _booting(self.target, start.seed, root=has_root, console=start.console)
        answers = self.target.play([*booting, *cleaning])
        if start.claimed:
            self.oracle.model.token = int.from_bytes(answers[-1], "little")
            self.oracle.model.secrets.seen.add(answers[-1])
            self.symbols.values["token"] = self.oracle.model.token
        if self.can(Capability.INSPECTION):
            look = Operation(WireKind.INSPECT, wire.WireRange(wire.POOL_FIRST).pack())
            self.oracle.model.now = int.from_bytes(self.target.play([look])[0][:8], "little")

    def play_once(self, step: Step) -> set[str]:
        """Play a step, and return its events. If it is `Unplayable`, nothing has happened."""
        waived = () if self.oracle.model.root_secret else (Capability.ROOT, Capability.ANCHORS)
        for capability in needs_of(step):
            if not self.can(capability) and capability not in waived:
                raise Unplayable(f"the target cannot {capability.doc}")
        if isinstance(step, steps.Race):
            return self._race(step)
        if isinstance(step, steps.Unleash):
            return self._unleash(step)
        planner = self._planner()
        plan = planner.plan(step)
        self.symbols.pages |= planner.named
        with self._judging(step):
            result = self._follow(plan)
        return self._conclude(step.step if isinstance(step, steps.During) else step, plan, result)

    def settle(self) -> None:
        """Have the target catch up."""
        with self._judging():
            self._backlog.ask()

    def _planner(self, *, blind: bool = False, side: int = 0) -> Planner:
        seed = side << 64 | self._start.seed << 32 | len(self.steps)
        inspects = self.can(Capability.INSPECTION)
        return Planner(self.oracle, self.symbols, seed, inspects=inspects, blind=blind)

    @contextlib.contextmanager
    def _judging(self, *played: Step) -> Iterator[None]:
        """Note a step, and make a `Mismatch` of whatever goes wrong with it or an earlier one."""
        self.steps += played
        try:
            yield
        except Behind as behind:
            owed, scenario = behind.owed, self.scenario
            details = self._explain(*owed[1:], behind.actual, is_last=owed.steps == len(self.steps))
            shorter = dataclasses.replace(scenario, steps=scenario.steps[: owed.steps])
            raise Mismatch(self.target.name, shorter, details) from None
        except (TargetError, Implausible, Violation) as error:
            whose = "the model breaks the guarantee " if isinstance(error, Violation) else ""
            whose += f"here or in the {len(self._backlog)} steps before, " * bool(self._backlog)
            raise self._mismatch(f"  {whose}{error}") from None

    def _race(self, step: steps.Race) -> set[str]:
        race = Race(step, self.oracle, lambda side: self._planner(blind=True, side=side))
        loops = not all(call.persist for call in race.calls)
        if loops and self.can(Capability.EXACT_TIME) and not self.can(Capability.INSPECTION):
            raise Unplayable("only a simulated CPU can be stopped before any exact time has passed")
        with self._judging(step):
            theirs = self._backlog.ask(race.operations)
            outcomes, winner = race.follow(self.oracle, theirs)
            self.counts[f"race won by {winner}"] += 1
            self.outcomes.update(self.oracle.outcomes)
            for side, call, outcome in zip(
                (step.first, step.second), race.calls, outcomes, strict=True
            ):
                if isinstance(side, steps.Call):
                    self.outcomes[name_of(call.number), Status(outcome.status)] += 1
                if outcome.status == Status.OK:
                    self._learn(side, call, outcome, set())
            first, *looks = self._planner().looks(self.oracle)
            self._follow(Plan(first, looks=looks, foreseen=True))
        return {winner}

    def _unleash(self, step: steps.Unleash) -> set[str]:
        """To the model, the MIEE is destroyed without having run, and its buffer is overwritten."""
        unleashed = Unleashed(step, self.symbols, self._start.seed + len(self.steps))
        ending = steps.Call("destroy", (steps.Symbol(step.miee),), unleashed.process)
        plan = self._planner().plan(ending)
        plan.before, plan.foreseen = [write(unleashed.page, 0, bytes(PAGE_SIZE))], False
        with self._judging(step):
            unleashed.run(self._backlog.ask)
            result = self._follow(plan)
        self.counts += unleashed.counts
        return self._conclude(ending, plan, result)

    def _follow(self, plan: Plan) -> bytes:
        """Do a plan to the target and the oracle. Return the result of the main operation."""
        main, operations = len(plan.before), plan.operations
        self.oracle.begin_step()
        if plan.foreseen and self._backlog.has_room:
            self.oracle.model.chosen = Chosen(b"")
            ours = list(map(self.oracle.do, operations))
            self._backlog.add(Owed(len(self.steps), operations, ours))
            return ours[main]

        theirs = self._backlog.ask(operations)
        if plan.main.kind is WireKind.DURING and wire.WireOutcome.unpack(theirs[main]).raced:
            raise Raced
        result, *output = theirs[main + 1 : main + 1 + len(plan.fetches)] or [b""]
        results = theirs[main][-wire.WireOutcome.SIZE :][wire.WireOutcome.OFFSETS["results"] :]
        shown = theirs[-1][4:] if self._start.console else b""
        self.oracle.model.chosen = Chosen(
            results, b"".join(output), int.from_bytes(result, "little"), shown
        )
        ours = list(map(self.oracle.do, operations))
        if plan.main.kind is WireKind.READ and self._was_denied(plan.main, theirs[main]):
            theirs[main] = ours[main]
        if ours != theirs:
            raise self._mismatch(self._explain(operations, ours, theirs, is_last=True))
        return ours[main]

    def _explain(
        self,
        operations: Sequence[Operation],
        ours: Sequence[bytes],
        theirs: Sequence[bytes],
        *,
        is_last: bool,
    ) -> str:
        """Pages can be read again only if no other step has followed."""
        target = self.target if is_last else None
        found = (
            difference
            for operation, expected, actual in zip(operations, ours, theirs, strict=True)
            if expected != actual
            for difference in differences(self.oracle, target, operation, expected, actual)
        )
        return _table(list(itertools.islice(found, _SHOWN_DIFFERENCES)))

    def _was_denied(self, operation: Operation, actual: bytes) -> bool:
        """A bus gives zeros or ones to a device that is denied."""
        access = wire.WireAccess.unpack(operation.body)
        denied = access.by == wire.BY_DEVICE and not self.oracle.model.is_os_frame(access.page)
        return denied and actual == b"\xff" * access.size

    def _conclude(self, step: Step, plan: Plan, result: bytes) -> set[str]:
        events, outcomes = self.oracle.events, self.oracle.outcomes
        if plan.main.kind is WireKind.DURING:
            events.add(Stop(wire.WireOutcome.unpack(result).results[0]).name)
            result = result[wire.WireOutcome.SIZE :]
        if isinstance(step, steps.Read):
            events.add("DATA" if any(result) else "ZEROS")
        if plan.call:
            outcome = wire.WireOutcome.unpack(result)
            if isinstance(step, steps.Call):
                outcomes = [(name_of(plan.call.number), Status(outcome.status))]
            if outcome.status == Status.OK:
                self._learn(step, plan.call, outcome, events)
        for miee in self.oracle.model.miees.values():
            if miee.greeting:
                self.symbols.codes[miee.handle] = miee.greeting.code
        self.outcomes.update(outcomes)
        return events | {status.name for _, status in outcomes[:1]}

    def _learn(
        self, step: Step, call: wire.WireCall, outcome: wire.WireOutcome, events: set[str]
    ) -> None:
        name, handle = name_of(call.number), call.arguments[0] | call.arguments[1] << 64
        secret = outcome.results[0] | outcome.results[1] << 64
        if call.number in ENTERING:
            self.symbols.buffers[handle] = call.arguments[2], call.arguments[3]
            events.add(Stop(outcome.results[0]).name)
        elif name == "claim_token":
            self.symbols.values["token"] = secret
        elif name == "create" and isinstance(step, steps.Call):
            self.symbols.values[step.save] = secret
        elif name == "finalize" and (miee := self.symbols.miee_with(handle)):
            self.symbols.identities[handle] = miee.identity

    def _mismatch(self, details: str) -> Mismatch:
        return Mismatch(self.target.name, self.scenario, details)


def _table(found: list[Difference]) -> str:
    rows = (f"  {what}: model {ours}, target {theirs}" for what, ours, theirs in found)
    return "\n".join(rows) or "  a difference in the OS's pages was gone when they were read again"


def play(target: Target, scenario: Scenario) -> Session:
    """Play a whole scenario. It must do on the model what it says it does."""
    session = Session(target, scenario, target.steps_per_trip)
    for number, step in enumerate(scenario.steps, 1):
        try:
            events = session.play(step)
        except Unplayable as error:
            session.settle()
            raise _bad(scenario, number, f"it cannot be played, since {error}") from None
        expected = getattr(step.step if isinstance(step, steps.During) else step, "expect", "")
        if not events.issuperset(expected.split()):
            session.settle()
            raise _bad(scenario, number, f"the model gives {' '.join(sorted(events))}")
    session.settle()
    return session


def _bad(scenario: Scenario, number: int, cause: str) -> BadScenario:
    step = show(scenario.steps[number - 1])
    return BadScenario(f"{scenario.name}, step {number}: {step}: {cause}")
