"""The launcher's side of one transaction: from the staging area to the verdict."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from .._backends.base import Launch
from .._broker.tree import lineage
from .._errors import FAILED, STOPPED_BY_POLICY, MiniBoxError
from .._folders import unusable
from .._image._format import Image
from .._launch.counsel import Counsel
from .._launch.endings import End
from .._policy import Verdict
from .._subjects import Change
from .._text import quoted, shown
from . import journal as journals
from .anchors import Anchors
from .bounds import Bounds
from .commit import Undone, commit, recover_in_turn
from .journal import Entry, Journal
from .referee import Referee
from .rules import Rule
from .staging import Staging, turn
from .touches import Reader

ROLLED_BACK = "the transaction was rolled back"
_WITH_TPM = ("svm",)
_VERBS = {b"created": "create", b"changed": "change", b"removed": "remove"}


@contextlib.contextmanager
def _explained(state: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise unusable(state, failure) from None


def _remove_if_empty(folder: bytes) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _line(entry: Entry) -> str:
    name = quoted(entry.path + b"/" if stat.S_ISDIR(entry.mode) else entry.path)
    return f"would {_VERBS[entry.kind]} {name}"


def _change(entry: Entry, staging: bytes) -> Change:
    return Change(
        entry.kind.decode(),
        os.fsdecode(entry.path),
        mode=entry.mode,
        size=entry.size,
        target=os.fsdecode(entry.target) or None,
        contents=os.fsdecode(os.path.join(staging, entry.contents)) if entry.contents else None,
    )


class Transaction:
    """Whatever has not been committed is gone at `close`."""

    def __init__(self, state: Path, policy: Counsel | None, protected: Iterable[bytes]) -> None:
        self.counsel = self._policy = policy
        """Who is asked about calls."""
        self._state, self._protected = state, list(protected)
        self._referee: Referee | None = None
        self._bounds = Bounds((), ())
        self._resources = contextlib.ExitStack()
        with _explained(state):
            self._staging = self._resources.enter_context(contextlib.closing(Staging.make(state)))
        self._anchors = Anchors(state, self._staging.path)
        self._resources.callback(self._anchors.close)
        # The launcher is about to make these. Those that are still empty at the end go again.
        missing = {way for path in self._protected for way in lineage(path)}
        for folder in sorted(way for way in missing if not os.path.lexists(way)):
            self._resources.callback(_remove_if_empty, folder)

    def impose(self, rules: tuple[Rule, ...], trusted: Iterable[bytes]) -> None:
        with _explained(self._state):
            touches = self._resources.enter_context(contextlib.closing(Reader(self._staging.fd)))
        self.counsel = self._referee = Referee(rules, trusted, touches.news, self._policy)

    def enclose(self, launch: Launch, image: Image, backend: str) -> Launch:
        """Return the launch that runs within this transaction."""
        self._bounds = Bounds(launch.write, (*launch.hide, *launch.freeze))
        identity = image.identity() if self._protected else b""
        with_tpm = launch.needs_root and backend in _WITH_TPM
        with _explained(self._state):
            self._anchors.begin(identity, self._protected, with_tpm=with_tpm)
        return replace(launch, staging=bytes(self._staging.path), state=self._anchors.copy)

    def conclude(self, end: End, *, dry_run: bool) -> End:
        """Call this once the box is gone, with how its program ended."""
        violation = self._referee and self._referee.violation()
        if violation and violation not in end.lines:
            end = End(STOPPED_BY_POLICY, (*end.lines, violation))
        if end.status:
            return End(end.status, (*end.lines, ROLLED_BACK))
        journal = self._plan()
        verdict = self._ask(journal)
        lines = (*end.lines, *(map(_line, journal.changes) if dry_run else ()))
        if verdict is not Verdict.ALLOW:
            reason = verdict if isinstance(verdict, str) else "the policy refused the commit"
            return End(STOPPED_BY_POLICY, (*lines, reason, ROLLED_BACK))
        if dry_run:
            return End(0, lines if journal.changes else (*lines, "nothing would change"))
        with _explained(self._state), turn(self._state):
            lines += tuple(recover_in_turn(self._state))
            try:
                return End(0, (*lines, *commit(self._staging, journal, self._anchors)))
            except Undone as undone:
                cause, *leftovers = undone.args
                kept = self._staging.keep(journal)
        return End(FAILED, (*lines, f"cannot commit: {cause}", ROLLED_BACK, *leftovers, *kept))

    def close(self) -> None:
        self._resources.close()

    def _plan(self) -> Journal:
        try:
            journal = journals.load(self._staging.fd, journals.PLAN)
        except (OSError, ValueError):
            raise MiniBoxError(
                f"the broker left no whole list of changes, so {ROLLED_BACK}; there may be too "
                f"many, or no room in {shown(str(self._state))}"
            ) from None
        self._bounds.check(journal)
        return journal

    def _ask(self, journal: Journal) -> Verdict | str:
        if not self._policy:
            return Verdict.ALLOW
        changes = tuple(_change(entry, bytes(self._staging.path)) for entry in journal.changes)
        return self._policy.ask("check_commit", changes, "the commit")
