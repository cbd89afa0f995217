"""What `make fuzz-replies` runs."""

import contextlib
import math
import secrets
import sys

import click

import minibox
from conformance.link import TargetError
from minibox._abi.oscalls import OS_CALLS

from ..progress import Progress
from .boxes import BACKENDS
from .campaign import Campaign
from .programs import PROGRAMS

_DEFAULT_SECONDS = 60


def _tally(campaign: Campaign) -> str:
    tally = campaign.tally
    return (
        f"{tally.lies.total():,} rewritten replies ({tally.breaches.total():,} breaches) "
        f"in {tally.runs:,} runs, to {len(tally.lies)} of {len(OS_CALLS)} OS calls"
    )


@click.command()
@click.option("--backend", type=click.Choice(BACKENDS), help="By default kvm, or else model.")
@click.option("--duration", type=click.FloatRange(0, min_open=True), help="In seconds.")
@click.option("--lies", type=click.IntRange(1), help="Stop after so many rewritten replies.")
@click.option("--seed", type=click.IntRange(0, (1 << 32) - 1), help="Repeat an earlier campaign.")
@click.option("--program", type=click.Choice(list(PROGRAMS)), help="Lie to this one alone.")
def main(
    backend: str | None,
    program: str | None,
    duration: float | None,
    lies: int | None,
    seed: int | None,
) -> None:
    """Rewrite the replies that real programs get, for a minute unless told otherwise."""
    backend = backend or ("model" if minibox.backends()["kvm"].problem else "kvm")
    seed = secrets.randbits(32) if seed is None else seed
    seconds = duration or (math.inf if lies else _DEFAULT_SECONDS)
    campaign, failure = Campaign(backend, seed, seconds, lies or math.inf), None
    campaign.programs = [program] if program else campaign.programs
    try:
        with contextlib.closing(Progress()) as progress:
            campaign.run(lambda: progress.show(f"{backend}: {_tally(campaign)}"))
    except (TargetError, minibox.MiniBoxError, KeyboardInterrupt) as error:
        failure = f"fuzz: {str(error) or 'interrupted'}"
    if campaign.tally.runs:
        verdict = "a finding" if campaign.finding else "no finding"
        missed = f"; not {', '.join(campaign.missed)}" if campaign.missed else ""
        click.echo(
            f"replies on {backend}: {verdict} in {_tally(campaign)}{missed} "
            f"({campaign.elapsed:.0f} s, SEED={seed})"
        )
    sys.exit(campaign.finding or failure)


if __name__ == "__main__":
    main()
