"""Kills a process just before its nth change to any file."""

import itertools
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any

from minibox._broker import kernel
from minibox._transaction import transaction

_CHANGES = "chmod ftruncate link mkdir mkfifo pwrite rename rmdir symlink unlink utime"
_RAW_CHANGES = {kernel.NUMBERS[name] for name in ("fchownat", "linkat", "renameat2", "utimensat")}


def arm(count: int, act: Callable[[], object], patch: Callable[..., None] = setattr) -> None:
    """Act just before the change that follows so many."""
    numbers = itertools.count()

    def counted(function: Callable[..., Any], is_raw: bool = False) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if (not is_raw or arguments[0] in _RAW_CHANGES) and next(numbers) == count:
                act()
            return function(*arguments, **options)

        return call

    for name in _CHANGES.split():
        patch(os, name, counted(getattr(os, name)))
    patch(kernel, "_syscall", counted(kernel._syscall, is_raw=True))


def at_commit(before: Callable[[], None], patch: Callable[..., None] = setattr) -> None:
    commit = vars(transaction)["commit"]

    def announced(*arguments: Any) -> Any:
        before()
        return commit(*arguments)

    patch(transaction, "commit", announced)


def killed(work: Callable[[], object], count: int, *, in_commit: bool = True) -> bool:
    """Do the work in a copy of this process. False if it made too few changes to be killed."""

    def start() -> None:
        arm(count, lambda: os.kill(os.getpid(), signal.SIGKILL))

    if (pid := os.fork()) == 0:
        try:
            at_commit(start) if in_commit else start()
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0
