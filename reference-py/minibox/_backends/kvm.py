"""The `kvm` backend: the C broker, with the C core and the KVM port in its own process."""

import os
from collections.abc import Sequence

from .._errors import MiniBoxError
from .._folders import native_part
from .base import Launch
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


def start(launch: Launch, broker: bytes | None = None) -> Child:
    """Tests may name another build of the broker."""
    argv = [broker or _broker(), *launch.broker_flags()]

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
