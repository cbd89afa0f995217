"""Policies: Python code that is asked before each OS call, and can only narrow the grants."""

import enum
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass


class Verdict(enum.Enum):
    """A policy's answer."""

    ALLOW = "allow"
    """Let the call go on, if the grants allow it too."""
    DENY = "deny"
    """Fail the call with `EACCES`."""
    KILL = "kill"
    """Stop the program, with status 123."""


@dataclass(frozen=True)
class Call:
    """An OS call that is about to be made. A field that does not apply is None."""

    name: str
    """As in `docs/reference/os-calls.md`: `open`, `read`, `write`, `unlink` and so on."""
    _: KW_ONLY
    path: str | None = None
    """Resolved and absolute, also for a call on a handle. The standard streams have none."""
    address: str | None = None
    """As in a grant, but numeric: where a socket leads or, if it has no peer, its own address."""
    size: int | None = None
    """How many bytes are to be read or written, or the size that a file is to have."""
    flags: int | None = None
    mode: int | None = None
    new_path: str | None = None
    """The name that `rename` or `link` is to create, resolved and absolute."""


@dataclass(frozen=True)
class Change:
    """What a commit would do to one path. A move removes every path here and creates it there."""

    kind: str
    """`created`, `changed` or `removed`."""
    path: str
    """Resolved and absolute."""
    _: KW_ONLY
    mode: int
    """The type and permissions that it would have, as `st_mode`; or had, if it is removed."""
    size: int
    """Likewise, of a regular file. Of anything else, zero."""
    target: str | None = None
    """Where a symbolic link would lead."""
    contents: str | None = None
    """For a regular file: a path at which its new contents can be read during `check_commit`."""


class Policy:
    """Subclass this. One instance serves a whole run, so it may keep state."""

    watches: Collection[str] | None = None
    """The names of the OS calls to be asked about; None for all. The rest cost nothing."""
    patience: float | None = 10.0
    """The seconds that one answer may take before the run is stopped; None for no limit."""

    def check(self, call: Call) -> Verdict:
        """Decide on a call. Raising an exception stops the program."""
        return Verdict.ALLOW

    def check_commit(self, changes: Sequence[Change]) -> Verdict:
        """Decide on a transaction whose program has succeeded. All but `ALLOW` rolls it back."""
        return Verdict.ALLOW
