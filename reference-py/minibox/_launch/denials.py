"""Remembers what the box refused, to tell the user which flags would allow it."""

import os
import re
from pathlib import PurePath
from typing import TYPE_CHECKING

from .._abi.channel import Refusal
from .._text import quoted

if TYPE_CHECKING:
    from .._subjects import Call

_KEPT = 1000
_SHOWN = 10
_REASONS = {Refusal.POLICY: "the policy denied", Refusal.FORBIDDEN: "no grant allows"}
# A grant of the name alone does not allow these; its folder must be writable.
_CHANGES_FOLDER = {"symlink", "link", "rename", "rmdir"}
_ADDRESS_FLAGS = {Refusal.LISTEN: "--listen", Refusal.CONNECT: "--connect"}
_UNIX, _DNS_PORT = "unix:", ":53"
_RESOLVER_FILES = {
    f"/etc/{name}" for name in ("hosts", "host.conf", "nsswitch.conf", "resolv.conf")
}
# The C library tries this whenever it looks up a name, and does without it.
_NAME_CACHE = "/nscd/socket"
# BusyBox and libselinux look for these in every run.
_SELDOM_THERE = {"/etc/busybox.conf", "/etc/selinux/config", "/selinux", "/sys/fs/selinux"}
_PROCESS_FOLDER = re.compile(r"/proc/(self|thread-self|\d+)(/.*)?", re.DOTALL)
_ONLY_MISSING = "no such file exists, but only a grant of its folder lets the program see that"
_NO_DNS = "a host name resolves in the box only if it is granted, as in --connect NAME:PORT"


def _short(path: str) -> str:
    if not path.startswith("/"):
        return quoted(path)  # An address.
    try:
        relative = os.path.relpath(path)
    except OSError:
        return quoted(path)
    return quoted(path if relative.startswith(("..", "-")) else relative)


def grantable(path: str, may_be_new: bool) -> str:
    """Return the path or, since a grant must lead somewhere, the nearest folder above it."""
    while not os.path.exists(os.path.dirname(path) if may_be_new else path):
        path = os.path.dirname(path)
    return path


def _is_probe(subject: str) -> bool:
    is_in_vain = subject in _SELDOM_THERE and not os.path.lexists(subject)
    return is_in_vain or subject.endswith(_NAME_CACHE)


def _is_in_process_folder(path: str) -> bool:
    """No grant reaches there, and links such as /etc/mtab lead there."""
    names = (path, os.path.realpath(path))
    return path.startswith("/") and any(map(_PROCESS_FOLDER.fullmatch, names))


def is_incidental(subject: str) -> bool:
    """Whether programs try this by the way, and no grant is wanted for it."""
    return _is_probe(subject) or _is_in_process_folder(subject)


def _grant(name: str, path: str, refusal: Refusal) -> tuple[str, str] | None:
    if refusal in _ADDRESS_FLAGS:
        is_missing = path.startswith(_UNIX) and not os.path.isdir(
            os.path.dirname(path[len(_UNIX) :])
        )
        return None if is_missing else (_ADDRESS_FLAGS[refusal], path)
    if refusal not in (Refusal.READ, Refusal.WRITE, Refusal.WRITE_NEW):
        return None
    if is_incidental(path):
        return None
    if refusal is Refusal.READ:
        target = grantable(path, may_be_new=False)
        return None if target == "/" != path else ("--read", target)
    return "--write", grantable(os.path.dirname(path) if name in _CHANGES_FOLDER else path, True)


def _is_for_dns(subject: str) -> bool:
    return subject.endswith(_DNS_PORT) or subject in _RESOLVER_FILES


def _without_overlap(grants: list[tuple[str, str]]) -> list[tuple[str, str]]:
    known = set(grants)

    def is_covered(flag: str, path: str) -> bool:
        if flag not in ("--read", "--write"):
            return False
        places = (path, *map(str, PurePath(path).parents))
        wider = {(other, place) for other in (flag, "--write") for place in places}
        return bool((wider - {(flag, path)}) & known)

    return [grant for grant in dict.fromkeys(grants) if not is_covered(*grant)]


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


class Denials:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, Refusal], None] = {}
        self._tried_dns = False

    def add(self, call: "Call", refusal: Refusal) -> None:
        path = call.new_path if refusal is Refusal.WRITE_NEW else call.path
        subject = path or call.address or ""
        if refusal is Refusal.CONNECT and subject.endswith(_DNS_PORT):
            self._tried_dns = True
        if len(self._seen) < _KEPT and not _is_probe(subject):
            self._seen[call.name, subject, refusal] = None

    def explain(self) -> list[str]:
        """Return lines for the user. The last holds the flags."""
        groups: dict[str, list[str]] = {}
        exact: list[tuple[str, str]] = []
        for_missing: list[tuple[str, str]] = []
        for name, path, refusal in self._seen:
            what = f"{name} {_short(path)}" if path else name
            groups.setdefault(_REASONS.get(refusal, "not granted"), []).append(what)
            if self._tried_dns and _is_for_dns(path):
                continue
            if path and (grant := _grant(name, path, refusal)):
                is_missing = refusal is Refusal.READ and grant[1] != path
                (for_missing if is_missing else exact).append(grant)
        lines = [f"{reason}: {_listed(items)}" for reason, items in groups.items()]
        if self._tried_dns:
            lines.append(_NO_DNS)
        # Most programs take EACCES for a missing file, so a whole folder is the last resort.
        if for_missing and not exact:
            lines.append(_ONLY_MISSING)
        if needed := _without_overlap(exact or for_missing):
            flags = " ".join(f"{flag} {_short(path)}" for flag, path in needed[: 5 * _SHOWN])
            lines.append(f"to allow that, add: {flags}")
        return lines
