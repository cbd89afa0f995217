"""Decides whether each mutant is killed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .catalogue import BadMutant, Mutant
from .plugin import FAILED, PASSED, matching
from .tree import Tree


class Verdict(NamedTuple):
    mutant: Mutant
    killed: bool
    reason: str


def _log_of(mutant: Mutant, logs: Path) -> Path:
    return logs / f"{mutant.name.replace('/', '-')}.log"


def _objection(mutant: Mutant, baseline: dict[str, str]) -> str | None:
    for pattern in mutant.tests:
        if not (ids := matching(pattern, baseline)):
            return f"no test matches {pattern}"
        for each in ids:
            if baseline[each] != PASSED:
                return f"without the mutant, {each} has {baseline[each]}"
    return None


def _try(tree: Tree, mutant: Mutant, stale: set[str], log: Path) -> Verdict:
    """`stale` is what was built with an earlier mutant. It is left as what this one spoils."""
    goals = {*stale, *mutant.goals}
    with tree.mutated(mutant):
        stale.update(mutant.goals)
        if not tree.make(goals, log):
            return Verdict(mutant, False, "it does not compile")
        stale.intersection_update(mutant.goals)
        if mutant.file.endswith(".py"):
            compile((tree.top / mutant.file).read_text(encoding="utf-8"), mutant.file, "exec")
        ends = tree.test(mutant.tests, log, "--exitfirst")
    for each, end in ends.items():
        if end == FAILED:
            return Verdict(mutant, True, f"by {each.partition('::')[2]}")
    if ends and set(ends.values()) == {PASSED}:
        return Verdict(mutant, False, "it survived")
    return Verdict(mutant, False, "its tests could not be run, or timed out")


def verdicts(tree: Tree, mutants: Sequence[Mutant], logs: Path) -> Iterator[Verdict]:
    """The tree must be built. All the tests first run once with no mutant."""
    baseline = tree.test((each for m in mutants for each in m.tests), logs / "baseline.log")
    stale: set[str] = set()
    for mutant in mutants:
        if objection := _objection(mutant, baseline):
            yield Verdict(mutant, False, objection)
            continue
        try:
            yield _try(tree, mutant, stale, _log_of(mutant, logs))
        except SyntaxError:
            yield Verdict(mutant, False, "it does not compile")
        except (BadMutant, FileNotFoundError) as error:
            yield Verdict(mutant, False, str(error))
