"""Every failure condition of every hypercall: alone, and in pairs for their order.

Both are generated from the interface tables. Each scenario ends with the call unflawed, which must
succeed: that shows that the flaws were the only ones, and that the refusals changed nothing. Only
a `situation` lasts, so it has a scenario to itself, with no such end.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from minibox._abi.hypercalls import HYPERCALLS, Hypercall, Status

from ..scenario import Scenario
from .flaws import APART, Settings, forms, together
from .script import Script
from .stage import Stage

Case = tuple[tuple[Status, ...], Settings]

# Cases that only some targets can show get scenarios of their own.
_DEMANDING = {
    "device": "device",
    "monitor": "monitor",
    "kernel": "tables",
    "nowhere": "tables",
    "lent": "running",
}
_PAGES = {Status.NOT_MAPPED, Status.NOT_RAM, Status.PAGE_LENT, Status.PAGE_REPEATED}
_SHOWN_BY = {
    "own-pages": {*_PAGES, Status.WRONG_PROCESS, Status.BAD_HANDLE, Status.NOT_SPARE},
    "exclusive": {Status.PAGE_IN_USE},
    "entry": {Status.BAD_ENTRY, Status.WRONG_STATE, Status.BUSY, Status.NOT_IN_UPCALL},
    "copied": {Status.BUFFER_TOO_SMALL, Status.BAD_BYTES, Status.BAD_PARAMETER},
    "replies": {Status.BAD_SEQUENCE},
    "measured": {Status.NOT_MEASURED, Status.BAD_PERMISSIONS},
    "sealed": {Status.WRONG_IDENTITY, Status.TAMPERED},
    "fresh": {Status.LEASED, Status.NOT_LEASED, Status.BAD_SECRET, Status.CONFLICT},
    "attended": {Status.CONSOLE_TAKEN},
    "confined": {Status.BAD_RANGE, Status.BAD_POINTER},
}


def singles(call: Hypercall) -> Iterator[Case]:
    for status in call.failures:
        yield from (((status,), settings) for settings in forms(call.name, status))


def pairs(call: Hypercall) -> Iterator[Case]:
    for pair in itertools.combinations(call.failures, 2):
        if (call.name, *pair) not in APART:
            yield pair, together(call.name, *pair)


def _demands(settings: Settings) -> tuple[str, ...]:
    found = {_DEMANDING[kind] for kind in settings.get("flawed", ()) if kind in _DEMANDING}
    found |= {"running"} if settings.get("state") == "running" else set()
    found |= set(settings.get("situation", ()))
    found |= set() if settings.get("console", True) else {"no-console"}
    return tuple(sorted(found if settings.get("root", True) else found | {"no-root"}))


def _scenarios(
    group: str, about: str, call: Hypercall, cases: Iterable[Case]
) -> Iterator[Scenario]:
    by_demands: dict[tuple[str, ...], list[Case]] = defaultdict(list)
    for case in cases:
        by_demands[_demands(case[1])].append(case)
    for demands, members in by_demands.items():
        console = Status.NO_CONSOLE in call.failures and "no-console" not in demands
        script = Script(root="no-root" not in demands, console=console)
        stage = Stage(script, call)
        for statuses, settings in members:
            stage.attempt(settings, statuses[0].name, " before ".join(s.name for s in statuses))
        lasts = members[0][1].get("situation") or {"no-root", "no-console"} & set(demands)
        if call.name != "claim_token" and not lasts:
            stage.attempt({}, "OK")
        firsts = {statuses[0] for statuses, _ in members}
        shows = [name for name, statuses in _SHOWN_BY.items() if firsts & statuses]
        name = "+".join([f"{group}/{call.name}", *demands])
        yield script.finish(name, about.format(call.name, len(members)), "atomic", *shows)


def _all() -> Iterator[Scenario]:
    for call in HYPERCALLS:
        yield from _scenarios("alone", "`{}` with one flaw, in {} ways.", call, singles(call))
    for call in HYPERCALLS:
        yield from _scenarios("order", "`{}` with {} pairs of flaws.", call, pairs(call))


SCENARIOS = list(_all())
