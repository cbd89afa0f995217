"""The `kvm` backend: the C broker, with the C core and the KVM port in its own process."""

import contextlib
import os
from collections.abc import Sequence

from .._errors import MiniBoxError
from .._folders import native_part
from .._frozen import replace
from .base import Box, Launch
from .child import CHANNEL_DESCRIPTOR, Child, memory_file
from .tables import table_for_run


def _broker() -> bytes:
    try:
        return bytes(native_part("broker-kvm"))
    except MiniBoxError:
        raise MiniBoxError(
            "this installation was built without BearSSL, which the kvm backend needs; "
            "install it (Debian: libbearssl-dev), then install MiniBox again"
        ) from None


class _Proxied:
    """In a transaction, a proxy holds the grants and every handle, and the broker only the MIEE."""

    boot_proof = b""

    def __init__(self, launch: Launch, broker: bytes) -> None:
        from . import proxy

        self._proxy = proxy.start(launch)
        with contextlib.ExitStack() as undo, self._proxy.channel as link:
            undo.callback(self._proxy.close)
            bare = replace(launch, read=(), write=(), listen=(), connect=(), hide=(), freeze=())
            self._broker = _start(bare, broker, link.fileno())
            undo.pop_all()
        self.channel = self._broker.channel

    def wait(self) -> str:
        how = self._broker.wait()
        self._proxy.wait()
        return how

    def kill(self) -> None:
        self._broker.kill()
        self._proxy.kill()

    def close(self) -> None:
        self._broker.close()
        self._proxy.close()


def start(launch: Launch, broker: bytes | None = None) -> Box:
    """Tests may name another build of the broker."""
    return (_Proxied if launch.staging else _start)(launch, broker or _broker())


def _start(launch: Launch, broker: bytes, proxy: int | None = None) -> Child:
    argv = [broker, *launch.broker_flags()]

    def spawn(sources: Sequence[int | None]) -> int:
        actions = [
            (os.POSIX_SPAWN_CLOSE, n) if source is None else (os.POSIX_SPAWN_DUP2, source, n)
            for n, source in enumerate(sources)
        ]
        return os.posix_spawn(argv[0], argv, {}, file_actions=actions)

    with (
        memory_file(launch.image) as image,
        memory_file(launch.root or b"") as root,
        table_for_run(launch.anchors) as table,
    ):
        extra = {b"--image-fd": image}
        if launch.root:
            extra[b"--root-fd"] = root
        if table is not None:
            extra[b"--anchors-fd"] = table
        if proxy is not None:
            argv.append(b"--proxy-all")
            extra[b"--proxy-fd"] = proxy
        for number, flag in enumerate([b"--channel-fd", *extra], CHANNEL_DESCRIPTOR):
            argv += [flag, b"%d" % number]
        return Child(spawn, launch.streams, [*extra.values()])


def problem() -> str | None:
    """The broker runs a few guest instructions before it measures anything."""
    from .._image._builder import runtime_image
    from .._launch.session import measure_on

    try:
        measure_on("kvm", runtime_image())
    except MiniBoxError as error:
        return str(error)
    return None
