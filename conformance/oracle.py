"""Says what a target must answer to each operation.

Time. On a target with `EXACT_TIME` the model's clock is the target's. On any other it is the
least that the target's can be, so an alarm is either surely due, or out of reach, or awaited in a
loop; a step that would leave that open is `Unplayable`. Such a target may also preempt a run before
it has done anything, so a run that ends in a loop must do nothing else that shows.
"""

import copy
from typing import Self

from minibox._abi.console import CONSOLE_NO_KEY
from minibox._abi.hypercalls import BY_NUMBER, Side
from minibox._abi.utpm import QUOTE_SIGNATURE_SIZE, QuoteBody
from minibox.model import Miee, Register, Status
from minibox.model import _access as access
from minibox.model._convention import decode
from minibox.model._state import replace

from . import wire
from .model_agent import ModelAgent
from .puppet.layout import Place
from .puppet.simulated import GuardedRam, Puppet
from .shadow import Implausible, Secrets, Shadow
from .steps import Unplayable

NEVER = 1 << 62
"""No clock reaches an alarm from here on."""
_SOON_NS = 200_000_000
_MOVES = 24


class Oracle(ModelAgent):
    """The pure model, with its invariants, and a puppet that is acted out."""

    model: Shadow

    def __init__(self, features: int, root: bytes | None, *, exact_time: bool) -> None:
        model = Shadow(
            wire.POOL_END, monitor_frames=wire.POOL_FIRST, features=features, root_secret=root
        )
        model.entropy, model.secrets = model.draw, Secrets()
        super().__init__(model)
        self.exact_time = exact_time
        self.begin_step()

    def begin_step(self) -> None:
        self.events: set[str] = set()
        self.outcomes: list[tuple[str, Status]] = []
        """Of the hypercalls that the step made an MIEE make."""
        self.output: tuple[int, int] | None = None
        """The address and size of bytes that the target chooses. No size, if it is a result."""
        self.output_bytes = b""
        """What those were, right after the hypercall."""
        self._acted = False

    def understudy(self) -> Self:
        """Return a copy on which to rehearse a step, with no invariants and no target."""
        twin = replace(self)
        twin.processes = [replace(process) for process in self.processes]
        twin.model = copy.copy(self.model)
        twin.model.ram = GuardedRam.over(twin.model)
        twin.model.checked, twin.model.chosen = False, None
        twin.model.entropy = twin.model.draw
        twin.begin_step()
        return twin

    def run_into_loop(self, cpu: int) -> None:
        run = self.model.cpus[cpu].run
        if not run or self.model.miees[run.slot].alarm or not self._move_until_idle(cpu):
            raise Unplayable("only an MIEE that loops, with no alarm, can be kept running")
        if self._acted:
            raise Unplayable("the MIEE's hypercalls would race with the other CPU's step")

    def run(self, cpu: int) -> bool:
        while self._move_until_idle(cpu):
            miee, run = self.model.running_on(cpu), self.model.cpus[cpu].run
            assert run
            if sum(bool(other.run) for other in self.model.cpus) > 1:
                raise Unplayable("a loop would outlast the slice of the other CPU's MIEE")
            if self._awaits_tick(miee):
                self.model.advance(min(miee.alarm, run.deadline) - self.model.now)
                continue
            if self._acted and not self.exact_time:
                raise Unplayable("the run could be preempted before its hypercall")
            if not self.exact_time:
                self.model.interrupt(cpu)
            elif not miee.in_upcall and self.model.now < miee.alarm < run.deadline:
                raise Unplayable("the tick could come anywhere in the loop")
            else:
                self.model.advance(run.deadline - self.model.now)
            return False
        return True

    def _awaits_tick(self, miee: Miee) -> bool:
        spins = miee.context.registers[Register.RIP] == Place.SPIN
        return spins and not miee.in_upcall and 0 < miee.alarm - self.model.now <= _SOON_NS

    def _move_until_idle(self, cpu: int) -> bool:
        """Return whether the MIEE still runs, and so loops."""
        for _ in range(_MOVES):
            if not self.model.cpus[cpu].run:
                return False
            miee = self.model.running_on(cpu)
            uncertain = not self.exact_time and self.model.now < miee.alarm < NEVER
            if uncertain and not miee.in_upcall and not self._awaits_tick(miee):
                raise Unplayable("the tick could come at any instruction")
            if Puppet(self.model, cpu, self._gate, self.events).move():
                return True
        raise Unplayable("the puppet would go round in circles")

    def _gate(self, cpu: int, commanded: bool) -> None:
        model, miee = self.model, self.model.running_on(cpu)
        call, arguments = decode(Side.MIEE, miee.context)
        name = call.name if call else "MIEE"
        if name == "clock" and not self.exact_time:
            self._take_time(cpu)
        # The invariant on sealing needs the root.
        checked = model.checked
        model.checked = checked and not (name == "unseal" and model.quote_point)
        outcome = model.gate(cpu)
        model.checked = checked
        if not commanded:
            return
        status = outcome.status if outcome else Status.OK
        self.outcomes.append((name, status))
        if status is Status.OK:
            self._acted |= name not in ("set_alarm", "upcall_return")
            self._note_output(name, arguments, outcome.results if outcome else ())
            self.output_bytes = access.read(model, miee, *(self.output or (0, 0)))

    def _note_output(self, name: str, arguments: tuple[int, ...], results: tuple[int, ...]) -> None:
        if name == "random" and arguments[1]:
            self.output = arguments[0], arguments[1]
        elif name == "seal":
            self.output = arguments[3], results[0]
        elif name == "quote" and self.model.quote_point:
            self.output = arguments[1], QuoteBody.SIZE + QUOTE_SIGNATURE_SIZE
        elif name == "console_get":
            self.events.add("NO_KEY" if results[0] == CONSOLE_NO_KEY else "KEY")
        elif name == "clock" and not self.exact_time:
            self.output = 0, 0

    def _take_time(self, cpu: int) -> None:
        model, run = self.model, self.model.cpus[cpu].run
        assert run
        if model.chosen is None:
            return
        if not model.now <= model.chosen.result < NEVER:
            raise Implausible(f"the clock shows {model.chosen.result}, after {model.now}")
        # The slices in progress move with the clock: only the target knows how long they took.
        passed, model.now = model.chosen.result - model.now, model.chosen.result
        for each in model.cpus:
            if run := each.run:
                each.run = run._replace(
                    entered=run.entered + passed, deadline=run.deadline + passed
                )


def name_of(number: int) -> str:
    """Return the name of an RE's hypercall, or `RE` for a number that is none."""
    call = BY_NUMBER.get(number)
    return call.name if call and call.side is Side.RE else "RE"
