"""What `make fuzz-requests` runs."""

import contextlib
import secrets
import sys

import click

from minibox._abi.oscalls import OS_CALLS

from ..progress import Progress
from .campaign import Campaign


def _tally(campaign: Campaign) -> str:
    outcomes = campaign.outcomes
    made, done = len({name for name, _ in outcomes}), len(OS_CALLS) - len(campaign.never_done)
    return (
        f"{outcomes.total():,} requests to each broker, {made} of {len(OS_CALLS)} OS calls "
        f"({done} with success), {len(outcomes)} outcomes"
    )


@click.command()
@click.option("--duration", type=click.FloatRange(0, min_open=True), default=60, help="In seconds.")
@click.option("--seed", type=click.IntRange(0, (1 << 32) - 1), help="Repeat an earlier campaign.")
def main(duration: float, seed: int | None) -> None:
    """Send both brokers hostile requests, for a minute unless told otherwise."""
    campaign = Campaign(secrets.randbits(32) if seed is None else seed, duration)
    verdict, failure = "no finding", None
    try:
        with contextlib.closing(Progress()) as progress:
            campaign.run(lambda: progress.show(_tally(campaign)))
    except AssertionError as finding:
        verdict = "a finding"
        failure = "\n".join([str(finding) or repr(finding), *getattr(finding, "__notes__", ())])
    except KeyboardInterrupt:
        failure = "fuzz: interrupted"
    click.echo(
        f"requests: {verdict} in {_tally(campaign)} "
        f"({campaign.elapsed:.0f} s, SEED={campaign.seed})"
    )
    sys.exit(failure)


if __name__ == "__main__":
    main()
