"""From a run that may do anything to the fewest grants under which it goes the same way."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .._launch.denials import grantable, is_incidental
from .._launch.settings import GRANT_LIMIT
from .trials import Bench, Need, Trial

RUN_LIMIT = 100

_NETWORK = ("listen", "connect")
_SHARED_OBJECT = b"\x7fELF\x02", b"\x03\x00"


class Learnt(NamedTuple):
    needs: frozenset[Need]
    first: Trial
    """The run that could do all that the user allowed."""
    doubt: str | None
    """Why the program may not run under these grants, if it has not been seen to."""


def _within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _is_shared_object(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(18)
    except OSError:
        return False
    return (head[:5], head[16:]) == _SHARED_OBJECT


def _as_grant(need: Need) -> Need:
    """A grant must lead somewhere, and a manifest holds only UTF-8."""
    if need.key in _NETWORK:
        return need
    path = need.subject
    while any("\udc80" <= character <= "\udcff" for character in path):
        path = os.path.dirname(path)
    return Need(need.key, grantable(path, may_be_new=need.key == "write"))


def _ancestors(path: str) -> Iterable[str]:
    while path != (path := os.path.dirname(path)):
        yield path


def _without_overlap(needs: Iterable[Need]) -> frozenset[Need]:
    """Drop what another grant covers, and give whole folders if there would be too many."""
    wanted = set(needs)
    # A grant of a link stands for its target too.
    files = [need for need in wanted if need.key not in _NETWORK]
    wanted -= {Need(key, real) for key, path in files if (real := os.path.realpath(path)) != path}

    def is_covered(key: str, path: str) -> bool:
        stronger = {"read": ("read", "write", "trust")}.get(key, (key,))
        places = (path, *_ancestors(path))
        return any(
            Need(other, place) in wanted and (other, place) != (key, path)
            for other in stronger
            for place in (places if key not in _NETWORK else ())
        )

    while len(wanted := {need for need in wanted if not is_covered(*need)}) > GRANT_LIMIT:
        folders = Counter(Need(key, os.path.dirname(path)) for key, path in wanted)
        wanted.add(folders.most_common(1)[0][0])
    return frozenset(wanted)


class Narrower:
    def __init__(self, bench: Bench, allowed: Iterable[Need], is_implied: Callable[[str], bool]):
        self._bench, self._is_implied = bench, is_implied
        self._allowed = set(allowed)
        self._first = self._run_with_code()
        self._expected = self._first.outcome()
        self._is_stable = False
        self._fixed = {need for need in self._allowed if need.key == "trust"}
        self._uses_network = any(need.key in _NETWORK for need in self._first.used)

    def _run_with_code(self) -> Trial:
        """Trust each shared object that the program opens, for as long as it lacks some code."""
        while True:
            trial = self._bench.run(self._allowed)
            paths = (path for key, path in trial.opened if key == "read")
            found = {Need("trust", path) for path in paths if _is_shared_object(path)}
            new = {need for need in found - self._allowed if not self._is_implied(need.subject)}
            if not (trial.lacked_code and new and self._bench.runs < RUN_LIMIT):
                return trial
            self._allowed |= new

    def _agrees(self, trial: Trial) -> bool:
        found = trial.outcome()
        if not self._is_stable and found != self._expected:
            # What differs between two runs with the same grants, such as a date, says nothing.
            again, self._is_stable = self._bench.run(self._allowed).outcome(), True
            self._expected = {k: value for k, value in self._expected.items() if again[k] == value}
        return all(found[key] == value for key, value in self._expected.items())

    def _grants_for(self, needs: Iterable[Need]) -> set[Need]:
        files = (need for need in needs if need.key not in _NETWORK)
        wanted = (need for need in files if not is_incidental(need.subject))
        return {_as_grant(need) for need in wanted if not self._is_implied(need.subject)}

    def _is_allowed(self, need: Need) -> bool:
        keys, path = ("write", need.key), os.path.realpath(need.subject)
        grants = (os.path.realpath(place) for key, place in self._allowed if key in keys)
        return any(_within(path, place) for place in grants)

    def _remedies(self, trial: Trial, needs: set[Need]) -> set[Need]:
        """Return the least that may help: links, then what exists, then folders of the rest."""
        refused = [need for need in trial.refused if need.key not in _NETWORK]
        existing = [need for need in refused if os.path.lexists(need.subject)]
        known = {path for _, path in self._first.used}
        links = [need for need in existing if os.path.realpath(need.subject) in known - {need[1]}]
        widened = [Need(key, os.path.dirname(path)) for key, path in refused if key == "write"]
        missing = [need for need in refused if need.key == "read"]
        for candidates in [links] if self._uses_network else (links, existing, widened, missing):
            if new := set(filter(self._is_allowed, self._grants_for(candidates))) - needs:
                return new
        return set()

    def _complete(self, needs: set[Need]) -> bool:
        """Add to the grants until the program goes the same way. The network stays closed."""
        while self._bench.runs < RUN_LIMIT:
            trial = self._bench.run(_without_overlap(needs))
            if not self._uses_network and self._agrees(trial):
                return True
            if not (new := self._remedies(trial, needs)):
                break
            needs |= new
        return False

    def _prune(self, needs: set[Need]) -> None:
        """Try to do without each grant but those of the files that the program opened."""
        certain = {need for need in self._first.opened if not os.path.isdir(need.subject)}
        for need in sorted(needs - certain - self._fixed, key=lambda need: len(need.subject)):
            matters = need in _without_overlap(needs) and self._bench.runs < RUN_LIMIT
            if matters and self._agrees(self._bench.run(_without_overlap(needs - {need}))):
                needs.remove(need)

    def learn(self) -> Learnt:
        used = self._first.used
        passages = {folder for _, path in used for folder in _ancestors(path)}
        passages |= {os.getcwd(), *_ancestors(os.getcwd())}
        # The folders on the way need no grant unless they are listed, and so opened.
        asked = (
            n
            for n in used
            if n.subject not in passages or n in self._first.opened or n.key != "read"
        )
        needs = self._grants_for(asked) | self._fixed
        doubt = None
        if self._complete(needs):
            self._prune(needs)
        elif self._uses_network:
            doubt = "the manifest is untried, since what goes over the network cannot be undone"
        else:
            doubt = "no grants were found under which the program goes the same way again"
        if self._uses_network:
            needs |= {need for need in self._allowed if need.key in _NETWORK}
        return Learnt(_without_overlap(needs), self._first, doubt)
