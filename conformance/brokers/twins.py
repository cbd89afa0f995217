"""Both brokers in twin scratch trees. Every step goes to both, and they must agree on all of it.

In paths, `@` stands for the top of each tree.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from minibox._abi.channel import MessageKind, Refusal
from minibox._abi.monitor import Kind, Stop
from minibox._abi.oscalls import BY_NUMBER, Returns
from minibox._abi.osrecords import START_DIRECTORY, Lock, Opened, Start, Stat, StatFs, Time
from minibox._broker import Linux, Options

from . import relay, wire
from .rig import Ended, Ending, Rig

_T = TypeVar("_T")

HERE = START_DIRECTORY

Layout = Mapping[str, str | int]
"""Paths, each with a file's text or mode, `/` for a folder, `|` for a FIFO, or `->TARGET`."""


class Reply(NamedTuple):
    result: int
    answer: Any
    """What came in, less what differs from one tree or moment to the next."""
    events: list[wire.Event]

    @property
    def outcome(self) -> str:
        """`ok`, an errno's name, or why the box refused."""
        refusals = [event.refusal.name for event in self.events if event.refusal != Refusal.NONE]
        if refusals:
            assert self.result == -errno.EACCES
            return refusals[0]
        return "ok" if self.result >= 0 else errno.errorcode[-self.result]


def plant(top: Path, layout: Layout, owner: int | None = None) -> None:
    top.mkdir(parents=True)
    for name, what in layout.items():
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(what, int):
            path.write_text(name)
            path.chmod(what)
        elif what == "/":
            path.mkdir(exist_ok=True)
        elif what == "|":
            os.mkfifo(path)
        elif what.startswith("->"):
            path.symlink_to(what[2:].replace("@", str(top)))
        else:
            path.write_text(what)
    if owner is not None:
        for path in (top, *top.rglob("*")):
            mode = path.lstat().st_mode
            os.lchown(path, owner, owner)
            if mode & (stat.S_ISUID | stat.S_ISGID):
                path.chmod(mode)


def snapshot(top: Path) -> dict[str, tuple[object, ...]]:
    """The type, mode, owner, links and contents of everything in a tree."""
    found: dict[str, tuple[object, ...]] = {}
    pending = [top]
    while pending:
        path = pending.pop()
        status, contents = path.lstat(), b""
        if stat.S_ISLNK(status.st_mode):
            contents = os.readlink(bytes(path)).replace(bytes(top), b"@")
        elif not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
            contents = b"unreadable"
        elif stat.S_ISDIR(status.st_mode):
            pending += path.iterdir()
        elif stat.S_ISREG(status.st_mode):
            contents = path.read_bytes().replace(bytes(top), b"@")
        attributes = stat.filemode(status.st_mode), status.st_uid, status.st_gid, status.st_nlink
        found[str(path.relative_to(top))] = (*attributes, contents)
    return found


def _old(time: Time) -> Time:
    """Only a time that a test has set is the same in both trees."""
    return time if time.seconds < 10**6 else Time()


def _comparable(record: Any) -> Any:
    if isinstance(record, Opened):
        return replace(record, device=0, inode=0)
    if isinstance(record, Start):
        return replace(record, streams=tuple(map(_comparable, record.streams)))
    if isinstance(record, Stat):
        if stat.S_ISDIR(record.mode):
            record = replace(record, size=0, links=0)
        times = {"accessed": Time(), "modified": _old(record.modified), "changed": Time()}
        return replace(record, device=0, inode=0, blocks=0, **times)
    if isinstance(record, StatFs):
        return replace(record, free_blocks=0, available_blocks=0, free_files=0)
    return _old(record) if isinstance(record, Time) else record


def _answer(rig: Rig, request: wire.Request, result: int) -> Any:
    call = BY_NUMBER[request.number]
    for argument, parameter in zip(call.arguments, request.parameters, strict=False):
        if argument.kind in (Kind.IN, Kind.OUT_IN):
            size = result if call.returns is Returns.COUNT else parameter.size
            data = rig.arena[parameter.value : parameter.value + size] if size else b""
            if call.name == "readdir":
                return wire.entries(data)
            if argument.record and argument.limit is None:
                return _comparable(argument.record.unpack(data))
            return data.replace(bytes(rig.top), b"@")
    return None


def reply_to(rig: Rig, request: wire.Request) -> Reply:
    rig.events = []
    rig.post(request.pack())
    rig.settle()
    result = rig.result()
    if request.number in BY_NUMBER and result < 0:
        assert -result in BY_NUMBER[request.number].errors | {errno.EINVAL}
    return Reply(result, _answer(rig, request, result) if result >= 0 else None, rig.events)


class Twins:
    """The program starts in `@/home`. `streams` gives each its standard input and output."""

    def __init__(
        self,
        folder: Path,
        layout: Layout,
        *,
        start: str = "@/home",
        user: int | None = None,
        streams: Callable[[], list[int | None]] | None = None,
        prepare: Callable[[], None] = lambda: None,
        image: bytes = wire.image(),
        memory: int = 16 << 20,
        **options: Iterable[str] | bool | bytes,
    ) -> None:
        self.rigs: list[Rig] = []
        self._logs: list[Path] = []
        for name, broker in (("py", relay.python_broker(Linux())), ("cc", relay.c_broker)):
            top = folder / name
            plant(top, {"home": "/", **layout}, user)
            typed: dict[str, Any] = {
                flag: value
                if isinstance(value, int | bytes)
                else tuple(path.replace("@", str(top)).encode() for path in value)
                for flag, value in options.items()
            }

            def enter(top: Path = top) -> None:
                os.chdir(start.replace("@", str(top)))
                prepare()
                if user is not None:
                    os.setgroups([])
                    os.setresgid(user, user, user)
                    os.setresuid(user, user, user)

            self._logs.append(folder / f"{name}.log")
            log = os.open(self._logs[-1], os.O_RDWR | os.O_CREAT | os.O_APPEND)
            fds = [*streams(), log] if streams else [None, None, log]
            self.rigs.append(Rig(broker, Options(image, 0, memory, **typed), top, fds, enter))
            os.close(log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for rig in self.rigs:
            rig.close()

    def each(self, step: Callable[[Rig], _T]) -> _T:
        """Do a step with each broker, and return what both gave."""
        try:
            python, c = map(step, self.rigs)
        except Ended:
            logs = "".join(log.read_text(errors="replace") for log in self._logs)
            said = [(rig.status, rig.messages[-1:]) for rig in self.rigs]
            raise AssertionError(f"a broker ended early: {said}\n{logs}") from None
        assert python == c, f"the brokers differ\nPython: {python}\nC:      {c}"
        return python

    def started(self) -> Self:
        self.each(Rig.settle)
        return self

    def send(self, build: Callable[[Rig], wire.Request]) -> Reply:
        return self.each(lambda rig: reply_to(rig, build(rig)))

    def call(self, name: str, *arguments: wire.Argument) -> Reply:
        return self.send(lambda rig: wire.request(name, *localized(arguments, rig.top)))

    def expect(self, steps: list[tuple[Any, ...]]) -> None:
        """Each step is a call followed by its outcome."""
        for *call, outcome in steps:
            found = self.call(*call).outcome
            assert found == outcome, f"{call} gave {found}, not {outcome}"

    def open(self, path: str, flags: int = os.O_RDONLY, directory: int = HERE) -> int:
        reply = self.call("open", directory, path, flags, 0o644)
        assert reply.outcome == "ok"
        return reply.result

    def files(self) -> dict[str, tuple[object, ...]]:
        return self.each(lambda rig: snapshot(rig.top))

    def finish(self) -> Ending:
        """Both exit by themselves, and neither Python nor a sanitizer has anything to say."""
        ending = self.each(Rig.finish)
        assert [log.read_text(errors="replace") for log in self._logs] == ["", ""]
        failed = any(kind is MessageKind.FAILED for kind, _ in ending.messages)
        assert [rig.status for rig in self.rigs] == [0, 125 if failed else 0]
        return ending

    def exit(self, value: int = 0) -> Ending:
        self.each(lambda rig: rig.leave(Stop.EXITED, value))
        return self.finish()


def localized(arguments: Iterable[wire.Argument], top: Path) -> list[wire.Argument]:
    return [each.replace("@", str(top)) if isinstance(each, str) else each for each in arguments]


def lock(kind: int, start: int = 0, length: int = 0) -> bytes:
    return Lock(kind, os.SEEK_SET, start, length).pack()
