"""What a policy is asked about. A run that makes no such record does not load them."""

from dataclasses import KW_ONLY, dataclass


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
