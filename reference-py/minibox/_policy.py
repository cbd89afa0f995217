"""Policies: Python code that is asked before each OS call, and can only narrow the grants."""

import enum
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._subjects import Call, Change


class Verdict(enum.Enum):
    """A policy's answer."""

    ALLOW = "allow"
    """Let the call go on, if the grants allow it too."""
    DENY = "deny"
    """Fail the call with `EACCES`."""
    KILL = "kill"
    """Stop the program, with status 123."""


class Policy:
    """Subclass this. One instance serves a whole run, so it may keep state."""

    watches: Collection[str] | None = None
    """The names of the OS calls to be asked about; None for all. The rest cost nothing."""
    patience: float | None = 10.0
    """The seconds that one answer may take before the run is stopped; None for no limit."""

    def check(self, call: "Call") -> Verdict:
        """Decide on a call. Raising an exception stops the program."""
        return Verdict.ALLOW

    def check_commit(self, changes: Sequence["Change"]) -> Verdict:
        """Decide on a transaction whose program has succeeded. All but `ALLOW` rolls it back."""
        return Verdict.ALLOW
