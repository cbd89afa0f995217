"""One run under a liar, and what must hold of it."""

import contextlib
import os
import signal
import socket
import tempfile
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from minibox import Reply
from minibox._abi.channel import MessageKind, Stopped
from minibox._abi.monitor import CallRecord, Kind, Stop
from minibox._abi.oscalls import BY_NAME, BY_NUMBER, OS_CALLS
from minibox._abi.osrecords import ENDING_SHIFT, Ending
from minibox._backends.base import Launch
from minibox._backends.child import memory_file
from minibox._broker.tap import REPLY
from minibox._launch import planning
from minibox._launch.settings import Settings

from . import boxes
from .contract import Judge, accepted
from .lies import Lies
from .programs import CANARY_FINDING, MARKER, PROGRAMS, Program, Setting, furnish

_REQUEST = REPLY + 1
# Stalling a program is within the OS's power, and proves nothing.
_MOST_CALLS, _MOST_WAITS = 4000, 200
_ATTEMPTS, _BREACH_ATTEMPTS = 12, 200
_LOOPBACK = "127.0.0.1"


class Finding(AssertionError):
    """The runtime did what it must not."""


@dataclass(frozen=True)
class Plan:
    program: str
    seed: int
    odds: Mapping[str, int] = field(default_factory=dict)
    """For each call, the percentage of its replies that are lies within its contract."""
    spared: int = 0
    """So many replies at the start stay true."""
    breach: tuple[str, int] | None = None
    """A call, and after how many of its replies one breaks the contract."""
    attested: bool = False
    on_ring: bool = False
    """As with `--dedicated-core`."""


@dataclass
class Tally:
    """Replies that were changed where the runtime looks, and that it was seen to have taken."""

    lies: Counter[str] = field(default_factory=Counter)
    breaches: Counter[str] = field(default_factory=Counter)
    """Those of them that were beyond the contract."""
    runs: int = 0


def _meaning(reply: Reply) -> tuple[int, list[memoryview]]:
    return reply.result, [data for _, data in accepted(reply)]


class _Run:
    def __init__(self, plan: Plan, program: Program, tally: Tally) -> None:
        self._plan, self._program, self._tally = plan, program, tally
        self._judge = Judge()
        self._lies = {call.name: Lies(call, plan.seed, self._judge) for call in OS_CALLS}
        self.seen: Counter[str] = Counter()
        self._lied: set[str] = set()
        self._undelivered: str | None = None
        self._must_end: tuple[Ending, int] | None = None
        self._waits = 0
        self.history: deque[str] = deque(maxlen=12)

    def watch(self, line: boxes.Line) -> None:
        while self.seen.total() < _MOST_CALLS and self._waits < _MOST_WAITS:
            kind, body = line.receive()
            if kind == MessageKind.FAILED:
                raise Finding(f"the broker failed: {body.decode()}")
            self._look_for_secrets(kind, body)
            if kind == MessageKind.STOPPED:
                line.finish()
                self._note_delivery()
                self._check_ending(Stopped.unpack(body))
                return
            if kind == REPLY:
                self._note_delivery()
                if self._must_end:
                    raise Finding(f"the box went on, where it had to end {self._wanted_end()}")
                line.answer(self._rewritten(body))

    def _look_for_secrets(self, kind: int, body: bytearray) -> None:
        leaks, where = self._program.secret in body, f"a message of kind {kind}"
        if kind in (REPLY, _REQUEST):
            reply = Reply(body)
            where = f"a call of `{reply.name}`"
            # Where nothing is encrypted or signed, half a register will do.
            out = [each for each in BY_NAME[reply.name].arguments if each.kind is not Kind.IN]
            plain = [reply.view(each.name) for each in out if each.record and each.name != "report"]
            leaks |= any(MARKER[:4] in bytes(part) for part in (body[: CallRecord.SIZE], *plain))
        if leaks:
            raise Finding(f"the OS saw a secret in {where}: {bytes(body[:400]).hex(' ', -8)}")

    def _note_delivery(self) -> None:
        if name := self._undelivered:
            self._tally.lies[name] += 1
            if self._must_end:
                self._tally.breaches[name] += 1
        self._undelivered = None

    def _rewritten(self, body: bytearray) -> bytearray:
        truth, plan = Reply(body), self._plan
        name, lies = truth.name, self._lies[truth.name]
        breaks = plan.breach == (name, self.seen[name])
        wanted = lies.chance.randrange(100) < plan.odds.get(name, 0)
        wanted &= self.seen.total() >= plan.spared
        # After a false handle, the true one may be in use.
        needed = bool(self._lied) and self._judge.breach(truth, truth) is not None
        self.seen[name] += 1
        self._waits = self._waits + 1 if name == "wait" else 0

        buffer = self._lie(body, truth, breaks) if breaks or wanted or needed else body
        reply, is_lie = Reply(buffer), buffer is not body
        if breach := self._judge.breach(reply, truth):
            self._must_end = breach, BY_NAME[name].number
        else:
            self._judge.follow(reply, truth, is_lie)
            lies.remember(reply)
        self.history.append(_describe(reply, truth if is_lie else None))
        if is_lie:
            self._lied.add(name)
            self._undelivered = name
            lies.scribble(buffer)
        return buffer

    def _lie(self, body: bytearray, truth: Reply, breaks: bool) -> bytearray:
        """Return a changed copy, or else the body itself."""
        for _ in range(_BREACH_ATTEMPTS if breaks else _ATTEMPTS):
            reply = Reply(buffer := bytearray(body))
            self._lies[truth.name].tell(reply)
            is_breach = self._judge.breach(reply, truth) is not None
            if is_breach == breaks and _meaning(reply) != _meaning(truth):
                return buffer
        return body

    def _wanted_end(self) -> str:
        assert self._must_end
        return f"with {self._must_end[0].name} for `{BY_NUMBER[self._must_end[1]].name}`"

    def _check_ending(self, stopped: Stopped) -> None:
        if stopped.stop != Stop.EXITED:
            raise Finding(f"the runtime faulted: {Stop(stopped.stop).name}")
        number, detail = divmod(stopped.value, 1 << ENDING_SHIFT)
        ending = Ending(number)
        if self._must_end and (ending, detail) != self._must_end:
            raise Finding(f"the box ended with {ending.name} {detail}, not {self._wanted_end()}")
        if not (self._must_end or self._may_end(ending, detail)):
            raise Finding(f"the box ended with {ending.name} {detail}")
        if self._must_end and not self._lied:
            raise Finding(f"a true reply ended the box {self._wanted_end()}")

    def _may_end(self, ending: Ending, detail: int) -> bool:
        program = self._program
        if not self._lied:
            return (ending, detail) == (Ending.STATUS, 0)
        # Until the canary has its handlers, a false `start` can make its C library give up.
        checks_itself = program.is_canary and "start" not in self._lied
        match ending:
            case Ending.STATUS:
                return not program.is_canary or detail != CANARY_FINDING
            case Ending.SIGNAL:
                return not checks_itself or detail not in (signal.SIGSEGV, signal.SIGILL)
            case Ending.OUT_OF_MEMORY:
                return not program.is_canary or "memory" in self._lied
            case Ending.TAMPERED | Ending.WITHHELD:
                return program.trusts or program.protects
            case Ending.FOLDER:
                return program.protects
        return (ending, detail) in self._judge.excused


def _describe(reply: Reply, truth: Reply | None) -> str:
    arguments = BY_NAME[reply.name].arguments
    numbers = [hex(reply.number(each.name)) for each in arguments if each.kind is Kind.INTEGER]
    line = f"{reply.name}({', '.join(numbers)}) = {reply.result}"
    if truth is None:
        return line
    brought = (bytes(data[:48]).hex(" ", -8) for _, data in accepted(reply))
    return f"{line}, a lie for {truth.result}: {' | '.join(brought)}"


def _launch(plan: Plan, program: Program, command: list[str], ports: tuple[int, int]) -> Launch:
    words = tuple(map(os.fsencode, command))
    settings = Settings(
        program=words[0],
        arguments=words,
        trust=(b"trusted",) if program.trusts else (),
        protect=(b"vault",) if program.protects else (),
        unpinned_args=program.unpinned,
        debug=program.debug,
    )
    planned = planning.plan(settings)
    table, own = planned.parts.table, (b"unix:stream", b"unix:packet")
    listen = (*own, f"{_LOOPBACK}:0".encode())
    connect = (*own, *(f"{_LOOPBACK}:{port}".encode() for port in ports))
    return Launch(
        image=planned.image().pack(),
        memory=boxes.MEMORY,
        read=(*table.tops, *table.aliases),
        write=(b".",),
        listen=listen if program.is_canary else (),
        connect=connect if program.is_canary else (),
        freeze=tuple(table.tops),
        root=boxes.ROOT,
        state=Path("../state").absolute(),
        dedicated_core=plan.on_ring,
        nonce=b"nonce" if plan.attested else b"",
    )


@contextlib.contextmanager
def _scratch() -> Iterator[tuple[int, int]]:
    """Enter a furnished folder. Yield the only ports that the program may reach."""
    with (
        tempfile.TemporaryDirectory(prefix="minibox-replies-") as folder,
        socket.create_server((_LOOPBACK, 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        for name in ("home", "state"):
            Path(folder, name).mkdir()
        with contextlib.chdir(Path(folder, "home")):
            furnish()
            udp.bind((_LOOPBACK, 0))
            yield tcp.getsockname()[1], udp.getsockname()[1]


def _run(start: boxes.Starter, launch: Launch, run: _Run, tally: Tally) -> None:
    with memory_file(b"some\ninput\n") as source, memory_file() as output, memory_file() as errors:
        tally.runs += 1
        try:
            with start(replace(launch, streams=(source, output, errors))) as line:
                run.watch(line)
        except Finding as finding:
            said = os.pread(errors, 300, 0).decode(errors="replace").strip()
            lines = [str(finding), f"the program said: {said!r}", "the last calls:", *run.history]
            raise Finding("\n  ".join(lines)) from None


def trial(start: boxes.Starter, plan: Plan, builds: Path, tally: Tally) -> Counter[str]:
    """Return the calls that were made, or raise `Finding`. `builds` keeps compiled programs."""
    program = PROGRAMS[plan.program]
    with _scratch() as ports:
        setting = Setting(builds, plan.seed, ports)
        if program.before:
            honest = Plan(plan.program, plan.seed)
            launch = _launch(honest, program, program.before(setting), ports)
            _run(start, launch, _Run(honest, program, tally), tally)
        launch = _launch(plan, program, program.command(setting), ports)
        _run(start, launch, run := _Run(plan, program, tally), tally)
    return run.seen
