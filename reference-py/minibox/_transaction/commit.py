"""Takes a journal's steps, or undoes them; for the run that planned them, or after its crash.

The commit stands once the journal says `COMMITTED`. Until then a failure undoes it, and afterwards
it is finished. Commits and recoveries under one state folder take turns.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from .._broker.tree import lineage
from .._errors import MiniBoxError
from .._text import quoted, shown
from . import journal as journals
from .anchors import Anchors
from .journal import JOURNAL, Base, Journal, Phase
from .site import Conflict, Site
from .staging import Staging, abandoned, turn
from .steps import Step


class Undone(Exception):
    """A commit failed, and has been undone. The arguments are lines for the user."""


def _explain(failure: Conflict | OSError, step: Step | None) -> str:
    if isinstance(failure, Conflict):
        return str(failure)
    return f"{quoted(step.spot.path) if step else 'the journal'}: {failure.strerror}"


def _try_each(site: Site, steps: Sequence[Step], *, undo: bool) -> None:
    """One step that fails must not keep the others from theirs."""
    for step in steps:
        try:
            (step.undo if undo else step.do)(site)
        except (Conflict, OSError) as failure:
            site.leftovers.append(f"left as it is: {_explain(failure, step)}")
    site.sync()


def _undo(staging: Staging, site: Site, steps: Sequence[Step]) -> None:
    _try_each(site, steps[::-1], undo=True)
    if site.leftovers:
        site.leftovers.append(f"a file that could not be put back is named {staging.spare_names}")
    with contextlib.suppress(FileNotFoundError):
        staging.retire_journal()


def _finish(staging: Staging, site: Site, journal: Journal, anchors: Anchors) -> None:
    _try_each(site, journal.finish, undo=False)
    try:
        anchors.finish(journal)
    except Conflict as conflict:
        site.leftovers.append(f"left as it is: {conflict}")
    staging.retire_journal()


def commit(staging: Staging, journal: Journal, anchors: Anchors) -> list[str]:
    """Return lines for the user, if there is anything to say. Call this within `turn`."""
    site = Site(staging.fd, journal.stamps)
    taken: list[Step] = []
    step = None
    try:
        for step in journal.checks:
            step.do(site)
        step = None
        anchors.plan(journal)
        if not (
            journal.prepare or journal.apply or journal.finish or journal.anchors or journal.tpm
        ):
            return []
        staging.make_durable()
        for phase, steps in ((Phase.PREPARING, journal.prepare), (Phase.APPLYING, journal.apply)):
            journals.store(staging.fd, journal, phase)
            for step in steps:
                taken.append(step)
                step.do(site)
            step = None
            site.sync()
        journals.store(staging.fd, journal, Phase.COMMITTED)
    except BaseException as failure:
        if not staging.has(JOURNAL) or journals.load(staging.fd, JOURNAL).phase != Phase.COMMITTED:
            _undo(staging, site, taken)
            if isinstance(failure, Conflict | OSError):
                raise Undone(_explain(failure, step), *site.leftovers) from None
        raise
    _finish(staging, site, journal, anchors)
    return site.leftovers


def _is_away(site: Site, base: Base) -> bool:
    """Whether a folder is missing with its file system, and not because it was removed."""
    try:
        if site.find(base.spot):
            return False
    except PermissionError:  # The commit's last steps may have closed a folder above it.
        return False
    nearest = next(path for path in lineage(base.spot.folder) if os.path.exists(path))
    return os.stat(nearest).st_dev != base.device


def _resume(state: Path, staging: Staging) -> list[str]:
    try:
        journal = journals.load(staging.fd, JOURNAL)
    except ValueError:
        raise MiniBoxError(
            f"the journal in {shown(str(staging.path))} is damaged or from a newer MiniBox, so a "
            "commit may be half done; to go on without it, move that folder away"
        ) from None
    site = Site(staging.fd, journal.stamps)
    if away := next((base for base in journal.bases if _is_away(site, base)), None):
        return [
            f"a commit is half done, and waits for {quoted(away.spot.folder)} to be mounted; to "
            f"give it up, remove {shown(str(staging.path))}"
        ]
    if journal.phase == Phase.COMMITTED:
        with contextlib.closing(Anchors(state, staging.path)) as anchors:
            _finish(staging, site, journal, anchors)
        return ["finished the commit of an earlier run, which was cut short", *site.leftovers]
    begun = journal.prepare + (journal.apply if journal.phase == Phase.APPLYING else [])
    _undo(staging, site, begun)
    kept = staging.keep(journal) if site.leftovers else []
    return ["undid the commit of an earlier run, which was cut short", *site.leftovers, *kept]


def recover_in_turn(state: Path) -> list[str]:
    lines = []
    for staging in abandoned(state):
        with contextlib.closing(staging):
            if staging.has(JOURNAL):
                lines += _resume(state, staging)
    return lines


def recover(state: Path) -> list[str]:
    """Deal with what runs that were killed have left. Return lines for the user."""
    try:
        with turn(state):
            return recover_in_turn(state)
    except OSError as failure:
        cause = f"{shown(failure.filename)}: " if isinstance(failure.filename, str | bytes) else ""
        raise MiniBoxError(
            f"cannot recover the transactions in {shown(str(state))}: {cause}{failure.strerror}"
        ) from None
