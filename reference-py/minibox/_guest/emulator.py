"""An emulator's process, which cannot outlive this one, and the tail of its console."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._errors import MiniBoxError
from .._text import shown

_CONSOLE_BYTES = 1 << 15
_TAIL_LINES = 8
_LINE_CHARACTERS = 200
_EXIT_SECONDS = 30
# The hypervisor halts after these words, and Bochs would go on for ever.
_GIVING_UP = re.compile(rb"^minibox: stopped: .*\n", re.MULTILINE)


class Emulator:
    def __init__(self, command: Sequence[str | Path], inherited: Sequence[int]) -> None:
        self._console = b""
        self._lock = threading.Lock()
        self._heard = threading.Condition()
        tether, held = os.pipe()
        self._tether = open(held, "wb", buffering=0)  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(*inherited, tether),
                start_new_session=True,
            )
            # However this process ends, the pipe closes, and Linux signals its reader's owner.
            # Unlike a parent-death signal, that holds when the starting thread has ended.
            fcntl.fcntl(tether, fcntl.F_SETOWN, -self._process.pid)
            fcntl.fcntl(tether, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(tether, fcntl.F_SETFL, os.O_ASYNC)
        except OSError as error:
            self._tether.close()
            raise MiniBoxError(f"cannot run {command[0]}: {error.strerror}") from None
        finally:
            os.close(tether)
        self.pid = self._process.pid
        self._listener = threading.Thread(target=self._listen, name="minibox-console", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while data := os.read(output.fileno(), _CONSOLE_BYTES):
                with self._heard:
                    self._console = (self._console + data)[-_CONSOLE_BYTES:]
                    self._heard.notify_all()
                if _GIVING_UP.search(self._console):
                    self._tether.close()

    @property
    def console(self) -> str:
        """The latest that the guest and the emulator have said, safe to print."""
        return "\n".join(shown(line) for line in self._console.splitlines() if line.strip())

    def await_words(self, words: re.Pattern[bytes], seconds: float) -> re.Match[bytes] | None:
        """Wait for words on the console, and drop it up to their end."""
        with self._heard:
            if found := self._heard.wait_for(lambda: words.search(self._console), seconds):
                self._console = self._console[found.end() :]
            return found

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Let it run meanwhile, and suspend it afterwards. Bochs takes a core even when idle."""
        self._process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGSTOP)

    def explain(self, failure: str) -> str:
        """Add the console's last lines to a failure. After a panic, those up to its cause."""
        lines = self.console.splitlines()
        end = next((n + 1 for n, line in enumerate(lines) if "Kernel panic" in line), len(lines))
        start = max(0, end - _TAIL_LINES)
        # An oops names its exception and its place first, and then fills the tail with registers.
        oops = [line for line in lines[:start] if "Oops: " in line or " RIP: " in line][:2]
        tail = "".join(f"\n  {line[:_LINE_CHARACTERS]}" for line in oops + lines[start:end])
        return f"{failure}; its console ends with:{tail}" if tail else failure

    def stop(self, *, gently: bool = False) -> None:
        """End the emulator and wait for it. If done gently, it first writes what it has to."""
        with self._lock:
            if gently:
                self._process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_SECONDS)
            self._tether.close()
            self._process.kill()
            self._process.wait()
        self._listener.join()
