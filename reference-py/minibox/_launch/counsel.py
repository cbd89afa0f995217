"""Asks a policy, and turns each way in which it can go wrong into a line for the user.

A policy is never run on the thread that needs its answer, so one that hangs can be left behind.
"""

import functools
import queue
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from .._errors import MiniBoxError
from .._policy import Policy, Verdict
from .._text import quoted, shown

if TYPE_CHECKING:
    from .._subjects import Call

# Patience is counted in waits of this length, so time for which the run was suspended is free.
_WAIT_SECONDS = 0.1


class Counsel(Protocol):
    """A policy that is ready to be asked."""

    watched: frozenset[str]
    """The names of the calls that it wants."""

    def ask(self, method: str, subject: object, where: str) -> Verdict | str:
        """Return `ALLOW` or `DENY`, or else the line that says why the run must stop."""

    def close(self) -> None: ...


@functools.cache
def call_numbers() -> dict[str, int]:
    """Of the calls that a policy can see. A run with no policy never loads their table."""
    from .._abi.oscalls import OS_CALLS, Audience

    return {call.name: call.number for call in OS_CALLS if call.audience is Audience.POLICY}


def where(call: "Call") -> str:
    subject = call.path or call.address
    return f"{call.name} {quoted(subject)}" if subject else call.name


def unasked(counsel: Counsel) -> int:
    """Return a bit for the number of each call that the policy does not want."""
    return sum(1 << call_numbers()[name] for name in call_numbers().keys() - counsel.watched)


def comes_within(seconds: float | None, has_come: Callable[[float], bool]) -> bool:
    waited = 0.0
    while not has_come(_WAIT_SECONDS):
        waited += _WAIT_SECONDS
        if seconds is not None and waited >= seconds:
            return False
    return True


def hung(patience: float | None, where: str) -> str:
    return f"the policy did not answer within {patience:g} s, at {where}"


def _overrides(policy: Policy, method: str) -> bool:
    return getattr(getattr(policy, method), "__func__", None) is not getattr(Policy, method)


def _watched(policy: Policy) -> frozenset[str]:
    name, wanted = type(policy).__name__, policy.watches
    if not any(_overrides(policy, method) for method in vars(Policy) if method.startswith("check")):
        raise MiniBoxError(f"{name} must define check(self, call)")
    if wanted is None:
        return frozenset(call_numbers() if _overrides(policy, "check") else ())
    try:
        names = frozenset([wanted] if isinstance(wanted, str) else wanted)
    except TypeError:
        raise MiniBoxError(f"{name}.watches must hold the names of OS calls") from None
    if unknown := names - call_numbers().keys():
        raise MiniBoxError(
            f"{name}.watches: {shown(min(map(repr, unknown)))} is not an OS call; "
            f"they are {', '.join(sorted(call_numbers()))}"
        )
    return names


def _patience(policy: Policy) -> float | None:
    seconds: object = policy.patience
    if seconds is None or (isinstance(seconds, int | float) and seconds > 0):
        return seconds
    raise MiniBoxError(f"{type(policy).__name__}.patience must be a number of seconds, or None")


class Threaded:
    """A policy in this process."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.watched, self.patience = _watched(policy), _patience(policy)
        self._questions: queue.SimpleQueue[tuple[str, object, str] | None] = queue.SimpleQueue()
        self._answer: Verdict | str = ""
        self._answered = threading.Event()
        self._stuck: str | None = None
        self._thread = threading.Thread(target=self._serve, name="minibox-policy", daemon=True)

    def ask(self, method: str, subject: object, where: str) -> Verdict | str:
        if self._stuck:
            return self._stuck
        if self._thread.ident is None:  # Not before: a broker may be forked meanwhile.
            self._thread.start()
        self._answered.clear()
        self._questions.put((method, subject, where))
        if comes_within(self.patience, self._answered.wait):
            return self._answer
        from .policies import describe_place, source_file

        frame = sys._current_frames().get(self._thread.ident or 0)
        place = describe_place(frame, source_file(self._policy))
        self._stuck = f"{hung(self.patience, where)}: {place}"
        return self._stuck

    def close(self) -> None:
        self._questions.put(None)
        if self._answered.is_set() and not self._stuck:
            self._thread.join()

    def _serve(self) -> None:
        while question := self._questions.get():
            self._answer = self._decide(*question)
            self._answered.set()

    def _decide(self, method: str, subject: object, where: str) -> Verdict | str:
        try:
            verdict: object = getattr(self._policy, method)(subject)
            if verdict is Verdict.ALLOW or verdict is Verdict.DENY:
                return verdict
            if verdict is Verdict.KILL:
                return f"the policy stopped the program at {where}"
            return f"the policy returned {shown(repr(verdict))}, not a minibox.Verdict, for {where}"
        except BaseException as error:
            from .policies import describe_failure, source_file

            return f"the policy failed: {describe_failure(error, source_file(self._policy))}"


def engage(policy: Policy | bytes) -> Counsel:
    """Make a policy ready, given as an instance or as the path of its file."""
    if isinstance(policy, Policy):
        return Threaded(policy)
    from .policy_process import Separate

    return Separate(policy)
