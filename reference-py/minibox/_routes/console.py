"""Joins a monitor's trusted console to the user's terminal.

The launcher knows the identity that it has built, so it does what a person at the console would: it
types the code of that banner and of no other. Keys go down the line only from then on, and only
until another banner begins.
"""

import contextlib
import os
import re
import select
import termios
import threading
from collections.abc import Iterator
from typing import NamedTuple

from .._abi.console import BANNER, CONSOLE_CODE_SIZE
from .._abi.monitor import DIGEST_SIZE
from .._errors import MiniBoxError

TERMINAL = "/dev/tty"

_ESCAPE = b"\033"
_IDENTITY, _CODE = b"([0-9a-f]{%d})" % (2 * DIGEST_SIZE), b"([a-z]{%d})" % CONSOLE_CODE_SIZE
_BANNER = re.compile(re.escape(BANNER) % (_IDENTITY, _CODE))
_LONGEST_BANNER = len(BANNER) + 2 * DIGEST_SIZE + CONSOLE_CODE_SIZE
_STRANGER = b"\r\nminibox: %b asked for the console, and was not answered\r\n"
_CHUNK = 4096
_INPUT_MODES, _OUTPUT_MODES, _LOCAL_MODES, _CHARACTERS = 0, 1, 3, 6


class User(NamedTuple):
    """Who is at the console, and whom they mean to talk to."""

    terminal: int
    identity: bytes


class Conversation:
    """Decides what becomes of the bytes from the line. It does no I/O."""

    def __init__(self, identity: bytes) -> None:
        self._identity: bytes | None = identity.hex().encode()
        self._unread = b""
        self.is_open = False

    def hear(self, data: bytes) -> tuple[bytes, bytes]:
        """Return what to show the user, and what to answer."""
        shown, answer, self._unread = b"", b"", self._unread + data
        while True:
            if self.is_open:
                text, escape, rest = self._unread.partition(_ESCAPE)
                shown += text
                self._unread = b"\r\n" + escape + rest if escape else b""
                self.is_open = not escape
            banner = _BANNER.search(self._unread)
            if not banner:
                self._unread = self._unread[-_LONGEST_BANNER:]
                return shown, answer
            self._unread = self._unread[banner.end() :]
            if banner[1] == self._identity:
                # A second MIEE of this identity would be the OS's doing.
                answer, self._identity, self.is_open = banner[2], None, True
            else:
                shown += _STRANGER % banner[1]


@contextlib.contextmanager
def terminal() -> Iterator[int]:
    """Open the user's terminal, and leave echoing and editing to the box. Ctrl-C still signals."""
    try:
        descriptor = os.open(TERMINAL, os.O_RDWR | os.O_NOCTTY)
    except OSError as error:
        raise MiniBoxError(f"the console needs a terminal: {TERMINAL}: {error.strerror}") from None
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        modes = termios.tcgetattr(descriptor)
        stack.enter_context(contextlib.suppress(termios.error))  # It may have hung up by then.
        # What was typed for the box and not read must not reach the shell.
        stack.callback(
            termios.tcsetattr, descriptor, termios.TCSAFLUSH, termios.tcgetattr(descriptor)
        )
        modes[_INPUT_MODES] &= ~termios.ICRNL
        modes[_OUTPUT_MODES] &= ~termios.ONLCR
        modes[_LOCAL_MODES] &= ~(termios.ICANON | termios.ECHO | termios.IEXTEN)
        modes[_CHARACTERS][termios.VMIN], modes[_CHARACTERS][termios.VTIME] = 1, 0
        termios.tcsetattr(descriptor, termios.TCSANOW, modes)
        yield descriptor


def _relay(user: User, line: int, stop: int) -> None:
    conversation, unsent = Conversation(user.identity), b""
    while True:
        poller = select.poll()
        poller.register(line, select.POLLIN | (select.POLLOUT if unsent else 0))
        poller.register(stop, select.POLLIN)
        if conversation.is_open and not unsent:
            poller.register(user.terminal, select.POLLIN)
        ready = dict(poller.poll())
        # The line comes first: for its last words, and for a banner that ends the conversation.
        if ready.get(line, 0) & ~select.POLLOUT:
            if not (data := os.read(line, _CHUNK)):
                return
            shown, answer = conversation.hear(data)
            unsent = unsent + answer if conversation.is_open else b""
            while shown:
                shown = shown[os.write(user.terminal, shown) :]
        elif stop in ready:
            return
        elif line in ready:
            unsent = unsent[os.write(line, unsent) :]
        elif not (unsent := os.read(user.terminal, _CHUNK)):
            return


@contextlib.contextmanager
def relaying(user: User, line: int) -> Iterator[None]:
    """Pass bytes both ways meanwhile. A line or a terminal that hangs up ends that."""

    def relay() -> None:
        with contextlib.suppress(OSError):
            _relay(user, line, stop)

    line = os.dup(line)  # Its owner may close it first.
    os.set_blocking(line, False)
    stop, held = os.pipe()
    thread = threading.Thread(target=relay, name="minibox-trusted-console", daemon=True)
    thread.start()
    try:
        yield
    finally:
        os.close(held)
        thread.join()
        os.close(stop)
        os.close(line)
