"""Keeps from the OS the streams that the routes send elsewhere, and the console's terminal."""

import contextlib
import os
from dataclasses import replace

from .._abi.image import Handler
from .._backends.base import Launch
from .._errors import MiniBoxError
from .._image._format import Image
from . import console
from .rules import STREAMS, Rules


def withhold(launch: Launch, rules: Rules, image: Image, stack: contextlib.ExitStack) -> Launch:
    """What the returned launch needs stays open until the stack ends."""
    streams = list(launch.streams)
    for number, (descriptor, handler) in enumerate(zip(streams, rules.streams, strict=True)):
        if handler is not Handler.OS:
            streams[number] = null = os.open(os.devnull, os.O_RDWR)
            stack.callback(os.close, null)
        elif rules.use_console and descriptor is not None and os.isatty(descriptor):
            raise MiniBoxError(
                f"{STREAMS[number]} would give the OS the console's terminal: "
                "redirect it, or route it to the console"
            )
    launch = replace(launch, streams=(streams[0], streams[1], streams[2]))
    if not rules.use_console:
        return launch
    user = console.User(stack.enter_context(console.terminal()), image.identity())
    return replace(launch, console=user)
