"""One broker at a time as a program with sockets, and the host's sockets that it talks to."""

import contextlib
import itertools
import os
import select
import socket
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from minibox._abi.monitor import CallRecord
from minibox._abi.sockets import Address, OptionValue, Received, SocketOperation
from minibox._backends import proxy as holder
from minibox._backends.base import Launch
from minibox._broker import Linux, Options

from . import relay, wire
from .rig import PATIENCE_SECONDS, Rig
from .twins import Layout, Reply, localized, plant, reply_to

LOCAL = "127.0.0.1"
NOWHERE = Address().pack(), ""


def at(port: int, ip: str = LOCAL) -> tuple[bytes, str]:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    return Address(family, port, name=socket.inet_pton(family, ip)).pack(), ""


def unix(path: str) -> tuple[bytes, str]:
    return Address(socket.AF_UNIX).pack(), path


def host_socket(kind: int) -> socket.socket:
    made = socket.socket(socket.AF_INET, kind)
    made.settimeout(PATIENCE_SECONDS)
    made.bind((LOCAL, 0))
    return made


class Program:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.top = rig, rig.top
        self.received = Received()
        """What came with the last bytes."""
        rig.settle()

    @staticmethod
    @contextlib.contextmanager
    def maker(broker: str, scratch: Path) -> Iterator[Callable[..., "Program"]]:
        """`broker` is "Python", "C" or "C with a proxy"."""
        numbers = itertools.count()

        def make(layout: Layout | None = None, stream: int | None = None, **said: Any) -> Program:
            top = scratch / str(next(numbers))
            plant(top, {"home": "/", **(layout or {})})
            for name, value in said.items():
                said[name] = value if value is True else tuple(map(os.fsencode, value))
            start = relay.python_broker(Linux()) if broker == "Python" else relay.c_broker
            proxy = None
            if "proxy" in broker:
                with contextlib.chdir(top / "home"):
                    child = holder.start(Launch(b"", 0, **said))
                proxy = stack.enter_context(contextlib.closing(child)).channel.fileno()
                start = lambda options: relay.c_broker(options, b"--proxy-fd", b"1")  # noqa: E731
            options = Options(wire.image(), 0, 16 << 20, **said)
            rig = Rig(start, options, top, [stream, proxy, 2], lambda: os.chdir(top / "home"))
            return Program(stack.enter_context(contextlib.closing(rig)))

        with contextlib.ExitStack() as stack:
            yield make

    def call(self, name: str, *arguments: wire.Argument) -> Reply:
        return reply_to(self.rig, wire.request(name, *localized(arguments, self.top)))

    def expect(self, steps: list[tuple[Any, ...]]) -> None:
        for *call, outcome in steps:
            found = self.call(*call).outcome
            assert found == outcome, f"{call} gave {found}, not {outcome}"

    def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM) -> int:
        reply = self.call("socket", family, kind)
        assert reply.outcome == "ok"
        return reply.result

    def server(self, kind: int, ip: str = LOCAL) -> tuple[int, int]:
        """Return a handle that serves at a port of Linux's choice, and that port."""
        handle = self.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET, kind)
        assert self.call("bind", handle, *at(0, ip), 0).outcome == "ok"
        assert kind == socket.SOCK_DGRAM or self.call("listen", handle, 8).outcome == "ok"
        return handle, self.name(handle).port

    def control(
        self, handle: int, operation: int, argument: int = 0, words: tuple[int, ...] = ()
    ) -> Reply:
        return self.call("socket_control", handle, operation, argument, OptionValue(words).pack())

    def name(self, handle: int, operation: int = SocketOperation.NAME) -> Address:
        assert self.control(handle, operation).outcome == "ok"
        return Address.unpack(self._last_answer(4))

    def ready(self, handle: int, events: int, seconds: int = PATIENCE_SECONDS) -> int:
        answer = self.call("wait", struct.pack("<3I", handle, events, 0), seconds * 10**9).answer
        return int.from_bytes(answer[8:], "little")

    def receive(self, handle: int, size: int = 100, flags: int = 0) -> bytes:
        while (reply := self.call("receive", handle, size, flags)).outcome == "EAGAIN":
            assert self.ready(handle, select.POLLIN)
        self.received = Received.unpack(self._last_answer(3))
        return bytes(reply.answer)

    def open_files(self) -> list[str]:
        return [os.readlink(entry) for entry in Path(f"/proc/{self.rig.pid}/fd").iterdir()]

    def _last_answer(self, index: int) -> bytes:
        parameter = CallRecord.unpack(self.rig.arena[: CallRecord.SIZE]).parameters[index]
        return self.rig.arena[parameter.value : parameter.value + parameter.size]
