"""What `make fuzz` runs."""

import contextlib
import gc
import math
import secrets
import sys
import textwrap

import click

from conformance.link import TargetError
from conformance.session import Mismatch
from conformance.target import Unavailable
from conformance.targets import open_target

from .campaign import Campaign
from .progress import Progress
from .shrink import shrink

_DEFAULT_SECONDS, _SHRINK_SECONDS = 60, 180
_SHOWN_OUTCOMES, _ENOUGH_STEPS = 12, 50_000


def _tally(campaign: Campaign) -> str:
    reached = len(campaign.reachable) - len(campaign.missed)
    return (
        f"{campaign.steps:,} steps, {reached} of {len(campaign.reachable)} outcomes of hypercalls"
    )


def _details(campaign: Campaign) -> str:
    counts = [f"{what}: {count:,}" for what, count in sorted((+campaign.counts).items())]
    missed = sorted(f"{name} {status.name}" for name, status in campaign.missed)
    named = [*missed[:_SHOWN_OUTCOMES], *["..."] * (len(missed) > _SHOWN_OUTCOMES)]
    parts = counts + [f"not reached: {', '.join(named)}"] * bool(missed)
    return textwrap.fill("; ".join(parts), 100, initial_indent="  ", subsequent_indent="  ")


def _run(name: str, campaign: Campaign) -> None:
    with open_target(name) as target, contextlib.closing(Progress()) as progress:

        def show() -> None:
            done = max(campaign.elapsed / campaign.seconds, campaign.steps / campaign.most_steps)
            progress.show(f"{name}: {min(done, 1):4.0%}, {_tally(campaign)}")

        campaign.run(target, show)


def _explain(found: Mismatch) -> str:
    with contextlib.closing(Progress()) as progress:
        shortest = shrink(found, _SHRINK_SECONDS, lambda n: progress.show(f"shrinking: {n} steps"))
    if shortest is None:
        return f"{found.with_replay()}\nIt did not fail when it was played again."
    return shortest.with_replay()


@click.command()
@click.argument("target")
@click.option("--duration", type=click.FloatRange(0, min_open=True), help="In seconds.")
@click.option("--steps", type=click.IntRange(1), help="Stop after so many steps.")
@click.option("--seed", type=click.IntRange(0, (1 << 32) - 1), help="Repeat an earlier campaign.")
def main(target: str, duration: float | None, steps: int | None, seed: int | None) -> None:
    """Fuzz the hypercalls of TARGET against the model, for a minute unless told otherwise."""
    seed = secrets.randbits(32) if seed is None else seed
    seconds = duration or (math.inf if steps else _DEFAULT_SECONDS)
    campaign = Campaign(seed, seconds, steps or math.inf)
    # A step makes thousands of objects and hardly a cycle.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        _run(target, campaign)
        failure = _explain(campaign.mismatch) if campaign.mismatch else None
    except (TargetError, Unavailable, KeyboardInterrupt) as error:
        cause = f"fuzz: {str(error) or 'interrupted'}"
        failure = f"{cause}\n{campaign.mismatch.with_replay()}" if campaign.mismatch else cause
    if campaign.steps:
        verdict = "a mismatch" if campaign.mismatch else "no mismatch"
        click.echo(
            f"{target}: {verdict} in {_tally(campaign)} ({campaign.elapsed:.0f} s, SEED={seed})"
        )
        if details := _details(campaign):
            click.echo(details)
    if not failure and campaign.missed and campaign.steps >= _ENOUGH_STEPS:
        failure = f"fuzz: {_ENOUGH_STEPS:,} steps should reach every outcome; a move is missing"
    sys.exit(failure)


if __name__ == "__main__":
    main()
