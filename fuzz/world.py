"""One run of the fuzzer: a script whose steps are played at once, and what the model says of it."""

import contextlib
import dataclasses
from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

from conformance import steps
from conformance.planner import awaits_command
from conformance.scenarios.script import Miee, Region, Script, address_of
from conformance.session import Session
from conformance.steps import Step, Unplayable, Value
from conformance.wire import POOL_FIRST, PROCESSES, Capability
from minibox import model
from minibox._abi.monitor import PAGE_SIZE, PRIORITY_MAX, SLOTS
from minibox.model import Phase

ARENA_PAGES = 128
"""Few, so that pages are used again and ranges collide. Every process maps them all at first."""

_S = TypeVar("_S", bound=Step)
_OVERLAPPABLE = (steps.Call, steps.Read, steps.Write, steps.Gate, steps.Jump)


class Dice(Random):
    def one_in(self, count: int) -> bool:
        return self.randrange(count) == 0


class Crowded(Exception):
    """The arena or the slots cannot supply what a rule needs, so the rule ends there."""


class Spent(Exception):
    """The run should end. Mostly a move has left the arena, after which every step is slow."""


class World(Script):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.cast: list[Miee] = []
        """Every MIEE so far. Those that are gone supply stale handles."""
        self.beside: Miee | None = None
        """While set, steps happen with this MIEE running on the other CPU."""
        self.held: list[steps.Call | steps.Gate] | None = None
        """While it is a list, hypercalls are put there and not played."""
        self.blobs: dict[str, tuple[int, int]] = {}
        """Where each MIEE last put a sealed blob, and its size."""
        self._cursor = 0

    def map_arena(self) -> None:
        for process in range(PROCESSES):
            self.do(steps.Map(process, address_of(POOL_FIRST), POOL_FIRST, ARENA_PAGES))

    @property
    def machine(self) -> model.Model:
        return self.session.oracle.model

    def do(self, step: _S) -> _S:
        """Play a step if it has one right outcome. What a helper of the script expects is void."""
        played: Step = step
        if isinstance(played, steps.Call | steps.Gate | steps.Jump | steps.Read) and played.expect:
            played = dataclasses.replace(played, expect="")
        if self.beside and isinstance(played, _OVERLAPPABLE):
            played = steps.During(self.beside.name, played)
        with contextlib.suppress(Unplayable):
            self.session.play_once(played)
        return step

    def call(self, name: str | int, *arguments: Value, expect: str = "", **more: Any) -> None:
        self.do(steps.Call(name, arguments, **more))

    def attempt(self, move: "Move", dice: Dice) -> None:
        with contextlib.suppress(Crowded):
            move(self, dice)

    def hypercall(self, step: steps.Call | steps.Gate) -> None:
        """Play the hypercall that a move is about, unless it is wanted for a race."""
        if self.held is None:
            self.do(step)
        else:
            self.held.append(step)

    def region(self, pages: int = 1, process: int = 0, *, filled: bool = False) -> Region:
        """Return the next pages that are the OS's, and in no MIEE's buffer."""
        buffers = (each.buffer for each in self.living() if hasattr(each, "buffer"))
        taken = {buffer.page + n for buffer in buffers for n in range(buffer.pages)}
        for offset in range(self._cursor, self._cursor + ARENA_PAGES):
            first = POOL_FIRST + offset % ARENA_PAGES
            wanted = list(range(first, first + pages))
            mapped = self.session.symbols.own_pages(process, address_of(first), pages)
            if mapped == wanted and taken.isdisjoint(wanted):
                self._cursor = offset + pages
                if filled:
                    self.do(steps.Fill(first, pages, offset))
                return Region(address_of(first), first, pages)
        raise Crowded

    def write_puppet(self, image: Region) -> None:
        """The desk must start as zeros, and these pages have had other uses."""
        if any(self.machine.ram.read(image.page + 1)):
            self.do(steps.Write(image.page + 1, bytes(PAGE_SIZE)))
        super().write_puppet(image)

    def create(self, process: int = 0, priority: int = PRIORITY_MAX, tag: int = 0) -> Miee:
        miee = super().create(process, priority, tag)
        if not self.state_of(miee):
            raise Crowded
        self.cast.append(miee)
        return miee

    def state_of(self, miee: Miee) -> model.Miee | None:
        symbols = self.session.symbols
        return symbols.miee_with(symbols.values[miee.name]) if miee.name in symbols.values else None

    def living(self, wanted: Callable[[model.Miee], bool] = lambda _: True) -> list[Miee]:
        return [each for each in self.cast if (state := self.state_of(each)) and wanted(state)]

    def shared_by(self, miee: Miee) -> list[int]:
        """The pages that an MIEE would share if it were entered now."""
        state = self.state_of(miee)
        if not state or not state.sharing.pages:
            return []
        return self.session.symbols.own_pages(miee.process, *state.sharing[:2])

    def obedient(self) -> list[Miee]:
        """The puppets that wait for a command."""
        return self.living(awaits_command)

    def looping(self) -> list[Miee]:
        """The preempted puppets whose slice is long enough for a step on the other CPU."""
        least = 1 if self.session.can(Capability.EXACT_TIME) else PRIORITY_MAX
        return self.living(lambda state: state.phase is Phase.PREEMPTED and state.priority >= least)

    def make_room(self) -> None:
        """Undo what keeps a new puppet from being built: the ended MIEEs go, or the oldest."""
        if self.machine.token is None:
            self.call("claim_token")
        if len(self.machine.miees) == SLOTS or len(self.machine.owners) > ARENA_PAGES // 2:
            ended = self.living(lambda state: state.phase is Phase.ENDED)
            for miee in ended or self.living()[:1]:
                miee.call("destroy")


Move = Callable[[World, Dice], object]
