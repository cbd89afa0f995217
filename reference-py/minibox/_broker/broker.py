"""One run, from the image to the last message."""

import contextlib

from .._abi.channel import MessageKind, Stopped
from .._abi.monitor import Stop
from . import image
from .channel import Channel
from .confine import confine
from .dispatch import serve
from .errors import Dismissed, Ended, Failure
from .linux import Linux
from .miee import Miee, Transport
from .options import Options
from .ring import Ring, is_bell
from .session import Session

_CALLS_PER_CHECK = 256
"""A program that keeps calling is never preempted, so the channel is also checked this often."""


def run(options: Options, transport: Transport, linux: Linux) -> None:
    """Run an image. Call it in a process of its own, whose streams and folder are the program's.

    All that there is to tell goes over the channel. With `measure`, after a `KILL` and when the
    channel closes, the run ends with no last message.
    """
    channel = Channel(options.channel)
    with contextlib.suppress(Dismissed):
        try:
            stopped = _run(options, transport, linux, channel)
        except Ended:
            stopped = Stopped(Stop.KILLED)
        except (Failure, OSError) as failure:
            line = str(failure)
            if isinstance(failure, OSError):
                line = f"the broker cannot start: {failure.strerror}"
            channel.send(MessageKind.FAILED, line.replace("\n", " ").encode())
            return
        if stopped:
            channel.send(MessageKind.STOPPED, stopped.pack())


def _run(options: Options, transport: Transport, linux: Linux, channel: Channel) -> Stopped | None:
    if options.dedicated_core:
        channel.send(MessageKind.ONE_CPU, b"")
    parsed = image.parse(options.image)
    miee = Miee(transport, parsed, options.memory, options.dedicated_core)
    # Grants are not measured, so measuring does not need their paths to exist.
    session = None if options.measure else Session(options, channel, linux, miee, parsed.unpinned)
    if session:
        confine(session.grants, session.network)
    miee.create()
    try:
        channel.send(MessageKind.IDENTITY, miee.load())
        if session is None:
            return None
        stopped = _serve_until_stopped(session, miee)
        with contextlib.suppress(OSError):  # The launcher misses the plan, and says so.
            session.conclude()
        return stopped
    finally:
        miee.destroy()


def _serve_until_stopped(session: Session, miee: Miee) -> Stopped:
    stop, value = miee.enter("start", 0)
    calls, ring = 0, Ring(miee.ring) if miee.ring else None
    while True:
        if stop == Stop.CALLED:
            calls += 1
            if calls % _CALLS_PER_CHECK == 0:
                session.channel.check()
            if ring and is_bell(miee.buffer):
                ring.serve(session)
            else:
                serve(session, miee.buffer)
            stop, value = miee.enter("reply")
        elif stop == Stop.PREEMPTED:
            session.channel.check()
            stop, value = miee.enter("resume")
        else:
            return Stopped(stop, value)
