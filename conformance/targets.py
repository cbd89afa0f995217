"""The targets, by name."""

import contextlib
import os
import pkgutil
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from .bare.machines import MACHINES
from .guest.benches import every_bench
from .link import Link, TargetError
from .target import ROOT, AgentTarget, Target, Unavailable

REPOSITORY = Path(__file__).parent.parent
_EXIT_UNAVAILABLE = 69


class Entry(NamedTuple):
    opener: str
    """`module:function`. It takes the name and gives a context manager that yields the `Target`."""
    workers: int
    """How many instances `make conform` runs side by side."""
    optional: bool = False
    """Whether `make test` may skip it where it is `Unavailable`."""
    stride: int = 1
    """`make test` plays one scenario in so many. Zero is for none."""
    besides: tuple[str, ...] = ()
    """`make test` also plays the scenarios whose names start so."""
    deputies: tuple[str, ...] = ()
    """Other machines with the same monitor. `make conform` gives them what this one cannot play."""


TARGETS = {
    "model": Entry("conformance.emulated:open_model", workers=2),
    "host": Entry("conformance.targets:open_local", workers=2),
    "kvm": Entry("conformance.targets:open_local", workers=2, optional=True),
    "serial": Entry("conformance.remote:open_remote", workers=1, stride=0),
    "tcp": Entry("conformance.remote:open_remote", workers=1, stride=0),
    **{
        name: Entry(
            "conformance.guest.target:open_guest",
            workers=1,
            stride=bench.stride,
            deputies=bench.deputies,
        )
        for name, bench in every_bench().items()
    },
    **{
        name: Entry(
            "conformance.bare.target:open_bare", 1, stride=each.stride, besides=each.besides
        )
        for name, each in MACHINES.items()
    },
}


def entry_of(name: str) -> Entry:
    """Look a target up. What follows a colon in its name is for the opener."""
    kind = name if name in TARGETS else name.partition(":")[0]
    if kind not in TARGETS:
        raise Unavailable(f"no target is named {name!r}; choose from {', '.join(TARGETS)}")
    if kind in ("serial", "tcp"):
        return TARGETS[kind]._replace(workers=len(name.split(",")))
    return TARGETS[kind]


def open_target(name: str) -> AbstractContextManager[Target]:
    opened: AbstractContextManager[Target] = pkgutil.resolve_name(entry_of(name).opener)(name)
    return opened


def file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name)


def build_folder() -> Path:
    return REPOSITORY / os.environ.get("MINIBOX_BUILD", "build")


def built(name: str) -> Path:
    path = build_folder() / "conformance" / name
    if not path.exists():
        raise TargetError(f"{path} is missing; run `make test-setup`")
    return path


@contextlib.contextmanager
def open_local(name: str) -> Iterator[Target]:
    """Run an agent as a process of this machine: `host`, or `host:PROGRAM` for another build."""
    kind, _, program = name.partition(":")
    path = Path(program) if program else built(f"agent-{kind}")
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            try:
                # Its messages, a sanitizer's too, arrive as noise and so become the console.
                end = theirs.fileno()
                agent = subprocess.Popen([path], stdin=end, stdout=end, stderr=end)
            except OSError as error:
                raise TargetError(f"cannot run {path}: {error.strerror}") from None
        try:
            link = Link(ours.fileno(), ours.fileno())
            try:
                target = AgentTarget(name, link, ROOT)
            except TargetError:
                if _end(agent, ours) == _EXIT_UNAVAILABLE:
                    raise Unavailable(link.console.strip()) from None
                raise
            yield target
        finally:
            _end(agent, ours)


def _end(agent: subprocess.Popen[bytes], stream: socket.socket) -> int:
    with contextlib.suppress(OSError):
        stream.shutdown(socket.SHUT_WR)
    try:
        return agent.wait(10)
    except subprocess.TimeoutExpired:
        agent.kill()
        return agent.wait()
