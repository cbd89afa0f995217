"""The `model` backend: the Python broker, the model and Unicorn, in a forked process.

The fork lets the broker confine itself, and lets the launcher end it at any moment.
"""

import importlib
from dataclasses import replace

from .. import _broker
from .._anchors import AnchorFile
from .._broker.tap import Tap
from .._emulator._transport import ModelTransport
from .._errors import MiniBoxError
from .._folders import native_part
from .base import Launch
from .child import CHANNEL_DESCRIPTOR, Child, forked
from .host_session import options_of
from .tables import table_for_run


def _serve(launch: Launch, anchors: AnchorFile | None) -> None:
    options = options_of(launch, CHANNEL_DESCRIPTOR)
    try:
        transport = ModelTransport(_broker.arena_pages(options), launch.root, anchors)
    except OSError as error:
        raise MiniBoxError(f"cannot reserve the memory that --memory allows: {error}") from None
    _broker.run(options, transport, launch.linux or _broker.Linux())


def start(launch: Launch) -> Child:
    # A confined broker can import nothing, and the program may use the µTPM at any time.
    # Signing imports more of the library.
    importlib.import_module("minibox.model._keys").sign(b"", b"")
    with table_for_run(launch.anchors) as table:
        anchors = None if table is None else AnchorFile(CHANNEL_DESCRIPTOR + 1)
        extra = [] if table is None else [table]
        if isinstance(launch.linux, Tap):
            extra.append(launch.linux.descriptor)
            launch = replace(launch, linux=type(launch.linux)(CHANNEL_DESCRIPTOR + len(extra)))
        return forked(lambda: _serve(launch, anchors), launch.streams, extra)


def problem() -> str | None:
    try:
        native_part("unicorn-hooks.so")
    except MiniBoxError as error:
        return str(error)
    return None
