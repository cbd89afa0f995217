"""What the command does with signals. A running program gets them; otherwise they end the command.

The program may handle or ignore what it gets, but a user can always end it: by asking three times,
or by waiting a little if the box cannot even take the signal, as when a policy hangs.
"""

import contextlib
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Protocol

from .._abi.osrecords import OUTSIDE_SIGNALS

INSISTING_COUNT, INSISTING_SECONDS = 3, 2.0
STARTING_SECONDS, TAKING_SECONDS = 0.5, 5.0

PASSED = [number for number in signal.Signals if OUTSIDE_SIGNALS >> number - 1 & 1]
_HARMLESS = (signal.SIGCONT, signal.SIGWINCH)
_INSISTENT = (signal.SIGINT, signal.SIGTERM)
_URGENT = (*_INSISTENT, signal.SIGHUP, signal.SIGQUIT)


class Signalled(BaseException):
    """Unwinds the command, so that nothing of the run is left behind."""

    def __init__(self, number: int) -> None:
        self.number = number


class Recipient(Protocol):
    untaken: set[int]
    """The signals that were passed on, and that the box has yet to take."""

    def pass_on(self, number: int) -> bool:
        """Return False if the program is no longer there."""


class _Starting:
    """Keeps signals while a box starts: its program may be running before the launcher knows."""

    def __init__(self) -> None:
        self.untaken: set[int] = set()

    def pass_on(self, number: int) -> bool:
        self.untaken.add(number)
        return True


class _Forwarder:
    def __init__(self) -> None:
        self.recipient: Recipient | None = None
        self.passed: set[int] = set()
        self._requests: deque[float] = deque(maxlen=INSISTING_COUNT)
        self._watches: dict[int, threading.Timer] = {}

    def handle(self, number: int, frame: FrameType | None) -> None:
        self.forward(number, insists=self._insists(number))

    def forward(self, number: int, *, insists: bool = False) -> None:
        recipient = self.recipient
        if recipient and not insists and recipient.pass_on(number):
            self.passed.add(number)
            if number in _URGENT:
                self._watch(recipient, number)
        elif number not in _HARMLESS:
            # Another signal must not interrupt the cleaning up.
            for each in PASSED:
                signal.signal(each, signal.SIG_IGN)
            raise Signalled(number)

    def _insists(self, number: int) -> bool:
        if number not in _INSISTENT:
            return False
        self._requests.append(time.monotonic())
        spread = self._requests[-1] - self._requests[0]
        return len(self._requests) == INSISTING_COUNT and spread < INSISTING_SECONDS

    def _watch(self, recipient: Recipient, number: int) -> None:
        def give_up() -> None:
            if number in recipient.untaken and self.recipient is recipient:
                self.recipient = None
                signal.pthread_kill(threading.main_thread().ident or 0, number)

        if earlier := self._watches.get(number):
            earlier.cancel()
        seconds = STARTING_SECONDS if isinstance(recipient, _Starting) else TAKING_SECONDS
        watch = self._watches[number] = threading.Timer(seconds, give_up)
        watch.daemon = True
        watch.start()


_forwarder = _Forwarder()


def take_over() -> None:
    """Only the command calls this. A signal that its caller has ignored stays ignored."""
    for number in PASSED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _forwarder.handle)


@contextlib.contextmanager
def forwarding() -> Iterator[Callable[[Recipient | None], None]]:
    """Enclose a run. Yield the function to call with its supervisor, once the box has started."""
    starting = _forwarder.recipient = _Starting()

    def pass_to(recipient: Recipient | None) -> None:
        _forwarder.recipient = recipient
        while starting.untaken:
            _forwarder.forward(starting.untaken.pop())

    try:
        yield pass_to
    finally:
        pass_to(None)


def was_passed(number: int) -> bool:
    return number in _forwarder.passed
