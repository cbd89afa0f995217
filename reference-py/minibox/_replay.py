"""Plays a saved trace to a policy, with no program."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ._launch import counsel
from ._launch import trace as traces
from ._launch.settings import Name, parse_path
from ._policy import Policy, Verdict
from ._subjects import Call


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What a policy made of one call of a trace."""

    line: int
    call: Call
    verdict: Verdict
    """`KILL` also if the policy raised, hung or returned no verdict."""
    reason: str | None
    """With `KILL`: the line that `minibox run` would end with."""


def decisions(trace: Name, policy: Policy | Name) -> Iterator[Decision]:
    calls = traces.read(parse_path(trace, "trace"))
    given = policy if isinstance(policy, Policy) else parse_path(policy, "--policy")
    with contextlib.closing(counsel.engage(given)) as engaged:
        for line, call in calls:
            if call.name not in engaged.watched:
                continue
            answer = engaged.ask("check", call, counsel.where(call))
            if isinstance(answer, str):
                yield Decision(line=line, call=call, verdict=Verdict.KILL, reason=answer)
                return
            yield Decision(line=line, call=call, verdict=answer, reason=None)


def replay(trace: Name, *, policy: Policy | Name) -> list[Decision]:
    """Ask a policy about each call of a trace that it watches, until it would stop the run."""
    return list(decisions(trace, policy))
