"""The `minibox` command."""

import gc
import os
import signal
import sys
from typing import NoReturn

from .._errors import FAILED, MiniBoxError
from .._launch import signals
from .._text import shown
from .options import say
from .running import plain_run, run_and_report


def _dispatch() -> int:
    if plain := plain_run(sys.argv[1:]):
        # All is closed and flushed by now, so Python need not take itself apart.
        os._exit(run_and_report(*plain))
    from .commands import dispatch

    return dispatch()


def _flush() -> None:
    """Fail here, where it can be reported, and not once more as Python exits."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        sys.stdout = None
        error.filename = "standard output"
        raise


def _status() -> int:
    try:
        try:
            return _dispatch()
        finally:
            _flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except MiniBoxError as error:
        say([str(error)])
        return error.status
    except OSError as error:
        say([f"{shown(error.filename)}: {error.strerror}" if error.filename else str(error)])
    except MemoryError as error:
        say([str(error) or "the host is out of memory"])
    return FAILED


def main() -> NoReturn:
    # Start-up makes many objects and little garbage. Neither it nor the exit should scan them.
    gc.set_threshold(100_000)
    try:
        signals.take_over()
        status = _status()
        gc.freeze()
        sys.exit(status)
    except signals.Signalled as signalled:
        sys.exit(128 + signalled.number)
