"""A policy file runs in an interpreter of its own.

A thread is not enough: a regular expression that backtracks for ever keeps the interpreter's lock,
and with it the launcher's time-outs and signals.
"""

import contextlib
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe

from .._errors import MiniBoxError
from .._policy import Policy, Verdict
from .._text import shown
from . import policies
from .counsel import Threaded, comes_within, hung
from .files import read_limited
from .signals import PASSED

LOADING_SECONDS = 60
# Left for the process to name the line at which its policy hangs, and to finish its output.
_GRACE_SECONDS = 2.0
_LEAVING_SECONDS = 30.0
_PR_SET_PDEATHSIG = 1

_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(int(sys.argv[1]))"


def _end_with_launcher() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def serve(descriptor: int) -> None:
    """The process's side: load the policy, then answer until the launcher hangs up."""
    _end_with_launcher()
    os.set_inheritable(descriptor, False)
    launcher = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        path, source = launcher.recv()
        try:
            counsel = policies.load(path, source, Policy, lambda kind: Threaded(kind()))
        except MiniBoxError as error:
            launcher.send(str(error))
            return
        launcher.send((counsel.watched, counsel.patience))
        with contextlib.closing(counsel):
            while True:
                launcher.send(counsel.ask(*launcher.recv()))


class Separate:
    """The launcher's side."""

    def __init__(self, path: bytes) -> None:
        source = read_limited(path, "policy", policies.POLICY_LIMIT)
        self._link, far_end = Pipe()
        self._is_busy = True
        # A terminal sends these to the whole process group, and they are meant for the program.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED)
        try:
            with far_end:
                argv = [sys.executable, "-c", _MAIN, str(far_end.fileno()), *map(str, sys.path)]
                self._process = subprocess.Popen(argv, pass_fds=[far_end.fileno()])
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.watched, self._patience = self._load(path, source)
            undo.pop_all()

    def _load(self, path: bytes, source: bytes) -> tuple[frozenset[str], float | None]:
        try:
            loaded = self._exchange((path, source), LOADING_SECONDS)
        except TimeoutError:
            loaded = f"policy {shown(path)}: it did not load within {LOADING_SECONDS} s"
        except (EOFError, OSError):
            loaded = f"policy {shown(path)}: {self._fate()}"
        if isinstance(loaded, str):
            raise MiniBoxError(loaded)
        assert isinstance(loaded, tuple)
        return loaded

    def ask(self, method: str, subject: object, where: str) -> Verdict | str:
        seconds = self._patience and self._patience + _GRACE_SECONDS
        try:
            answer = self._exchange((method, subject, where), seconds)
        except TimeoutError:
            self._process.kill()
            return hung(self._patience, where)
        except (EOFError, OSError):
            return f"the policy failed at {where}: {self._fate()}"
        assert isinstance(answer, Verdict | str)
        return answer

    def _exchange(self, message: object, seconds: float | None) -> object:
        self._is_busy = True
        self._link.send(message)
        if not comes_within(seconds, self._link.poll):
            raise TimeoutError
        answer = self._link.recv()
        self._is_busy = False
        return answer

    def _fate(self) -> str:
        self._end(_GRACE_SECONDS)
        if (status := self._process.returncode) < 0:
            return f"its process was ended by a signal: {signal.strsignal(-status)}"
        return f"its process exited with status {status}"

    def _end(self, seconds: float) -> None:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        """Let an idle policy exit as any script does, which flushes the files that it wrote."""
        if self._is_busy:
            self._end(0)
        self._link.close()
        self._end(_LEAVING_SECONDS)
