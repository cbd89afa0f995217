"""The Python host."""

import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from .._abi.module import (
    MODULE_MEMORY_CALL,
    MODULE_MEMORY_DEFAULT,
    MODULE_MEMORY_LIMIT,
    MODULE_SECONDS_DEFAULT,
    LinkAction,
)
from .._abi.monitor import CallRecord, Stop
from .._errors import BROKEN_CONTRACT, TIMED_OUT, MiniBoxError, ModuleError
from .._folders import state_folder
from .._launch.settings import Name, parse_path, parse_seconds, parse_size
from .._text import shown
from . import backends, endings, files, messages
from .interface import REPLY, REQUEST, Function, reply_offset
from .link import Link, Loading

_log = logging.getLogger("minibox")


def _close(link: Link, owner: int) -> None:
    if os.getpid() == owner:
        link.close()


def _names(names: Sequence[object]) -> str:
    return ", ".join(shown(str(name)) for name in names) or "none"


class Module:
    """A module, loaded and ready for calls. It keeps its state until it is closed.

    `functions` has one callable for each host function of the declaration. `memory` is the most
    that the module may hold. `timeout` is how many seconds it may run in one call, host functions
    aside. `backend` and `state` are as for `run`. None stands for the default.
    """

    def __init__(
        self,
        path: Name,
        functions: Mapping[str, Callable[..., object]] | None = None,
        *,
        backend: str | None = None,
        state: Name | None = None,
        memory: int | str | None = None,
        timeout: float | None = None,
    ) -> None:
        backends.check_name(backend or "auto")
        limit = MODULE_MEMORY_DEFAULT if memory is None else parse_size(memory, "memory")
        if limit > MODULE_MEMORY_LIMIT:
            raise MiniBoxError(f"memory: {memory} is not from 1M to {MODULE_MEMORY_LIMIT >> 30}G")
        seconds = MODULE_SECONDS_DEFAULT if timeout is None else timeout
        self._timeout = math.inf if seconds == math.inf else parse_seconds(seconds, "timeout")
        folder = state_folder(None if state is None else parse_path(state, "state"))
        file = files.read(parse_path(path, "the module"))
        self._interface, self._functions = file.interface, dict(functions or {})
        self._check_functions()

        self._entries = {entry.name: n for n, entry in enumerate(file.interface.entries)}
        self._lock, self._calling, self._ending = threading.RLock(), False, ""
        self._owner = os.getpid()
        self._link = backends.open_link(backend or "auto", Loading(file, limit, folder))
        self._destroy = weakref.finalize(self, _close, self._link, self._owner)
        # The process's end destroys it too, and another thread may be in a call until then.
        self._destroy.atexit = False

    @property
    def identity(self) -> str:
        """As the monitor measured it, in hex."""
        return self._link.identity.hex()

    def call(self, entry: str, /, *arguments: object) -> Any:
        """Call an entry point with its `in` and `inout` parameters.

        Its `out` and `inout` parameters and its result come back: as None, one value or a tuple.
        `ModuleError` means that the module has ended. After any other `MiniBoxError` it has not
        been called.
        """
        if entry not in self._entries:
            declared = _names(list(self._entries))
            raise MiniBoxError(f"there is no entry point {_names([entry])}; there are: {declared}")
        number = self._entries[entry]
        function = self._interface.entries[number]
        words: messages.Words = {}
        if len(arguments) != len(wanted := [value.name for value in function.going(REQUEST)]):
            raise MiniBoxError(f"{entry} takes ({', '.join(wanted)}), and got {len(arguments)}")
        try:
            request = messages.pack(function, REQUEST, arguments, words)
        except messages.Invalid as invalid:
            raise MiniBoxError(f"{entry}: {invalid}") from None

        self._check_process()
        with self._lock:
            if self._calling:
                raise MiniBoxError("a host function cannot call the module that called it")
            if self._ending:
                raise ModuleError(f"the module has ended, {self._ending}")
            try:
                self._calling = True
                results = self._unpack(function, REPLY, self._run(number, request), words)
            except BaseException as error:
                # The monitor lets no other call start while this one is unfinished.
                self._end(f"in {entry}: {str(error) or 'it was interrupted'}")
                if isinstance(error, MiniBoxError):
                    raise ModuleError(f"{entry}: {error}", error.status) from None
                raise
            finally:
                self._calling = False
        return results[0] if len(results) == 1 else tuple(results) or None

    def close(self) -> None:
        """Destroy the module. Doing so again does nothing."""
        if os.getpid() == self._owner:
            with self._lock:
                if self._calling:
                    raise MiniBoxError("a host function cannot close the module that called it")
                self._end("as it was closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _end(self, ending: str) -> None:
        self._ending = self._ending or ending
        self._destroy()

    def _check_functions(self) -> None:
        declared = [function.name for function in self._interface.host_functions]
        if unknown := [name for name in self._functions if name not in declared]:
            line = f"the module declares no host function {_names(unknown)}"
            raise MiniBoxError(f"{line}; it has: {_names(declared)}")
        if lacking := [name for name in declared if not callable(self._functions.get(name))]:
            raise MiniBoxError(f"the module needs these host functions: {_names(lacking)}")

    def _check_process(self) -> None:
        if os.getpid() != self._owner:
            raise MiniBoxError("the module belongs to the process that loaded it, not to its fork")

    @staticmethod
    def _unpack(function: Function, way: int, data: bytes, words: messages.Words) -> list[object]:
        try:
            return messages.unpack(function, way, data, words)
        except messages.Invalid as invalid:
            raise endings.breach("module", function, invalid.value) from None

    def _run(self, entry: int, data: bytes) -> bytes:
        action, spent = LinkAction.START, 0.0
        while True:
            started = time.monotonic()
            answer = self._link.ask(action, entry, data)
            spent += time.monotonic() - started
            if answer.stop == Stop.FINISHED:
                return answer.data
            if answer.stop not in (Stop.CALLED, Stop.PREEMPTED):
                raise endings.explain(self._interface, answer)
            if spent > self._timeout:
                raise ModuleError(f"the module timed out after {self._timeout:g} s", TIMED_OUT)
            action, data = LinkAction.RESUME, b""
            if answer.stop == Stop.CALLED:
                action, data = LinkAction.REPLY, self._serve(answer.data)

    def _serve(self, call: bytes) -> bytes:
        """Turn a SuperCall into its reply. The module is no more trusted than the host is."""
        record = CallRecord.unpack(call.ljust(CallRecord.SIZE, b"\0"))
        if record.number == MODULE_MEMORY_CALL:
            self._link.ask(LinkAction.GIVE, record.parameters[0].value)
            return record.pack()
        if record.number > len(self._interface.host_functions):
            line = "the module called a host function that is not declared"
            raise ModuleError(line, BROKEN_CONTRACT)
        function = self._interface.host_functions[record.number - 1]
        request = call[CallRecord.SIZE :]
        if len(request) > function.room(REQUEST):
            line = f"the module broke the declaration of {function.name}"
            raise ModuleError(line, BROKEN_CONTRACT)
        words: messages.Words = {}
        reply = self._reply(function, self._unpack(function, REQUEST, request, words), words)
        self._check_process()
        if reply is None:
            return replace(record, result=1).pack()
        return call.ljust(reply_offset(len(request)), b"\0") + reply

    def _reply(
        self, function: Function, arguments: list[object], words: messages.Words
    ) -> bytes | None:
        try:
            returned = self._functions[function.name](*arguments)
        except Exception:
            _log.info("the host function %s has raised", function.name, exc_info=True)
            return None
        wanted = function.going(REPLY)
        results = [returned] * len(wanted) if len(wanted) < 2 else returned
        if not isinstance(results, tuple | list) or len(results) != len(wanted):
            names = _names([value.name for value in wanted])
            _log.warning("the host function %s must return (%s)", function.name, names)
            return None
        try:
            return messages.pack(function, REPLY, results, words)
        except messages.Invalid as invalid:
            _log.warning("the host function %s has failed: %s", function.name, invalid)
            return None
