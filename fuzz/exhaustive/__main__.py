"""What `make exhaust` runs."""

import sys
import time

import click

from minibox import MiniBoxError
from minibox.model import Model

from .. import monitors
from .scopes import SCOPES
from .search import explore
from .world import A, B

_STATE_LIMIT = 200_000


@click.command()
@click.option("--monitor", metavar="FILE.py", help="Explore this subclass of the model.")
@click.option("--only", type=click.Choice(list(SCOPES)), help="Explore one scope.")
@click.option("--quick", is_flag=True, help="Let only one of the MIEEs move.")
def main(monitor: str | None, only: str | None, quick: bool) -> None:
    """Visit every state of a small machine, and hold each step to the guarantees."""
    try:
        kind = monitors.load(monitor) if monitor else Model
        for name in [only] if only else SCOPES:
            started = time.process_time()
            found = explore(kind, SCOPES[name], (A,) if quick else (A, B), _STATE_LIMIT)
            seconds = time.process_time() - started
            if found.counterexample:
                sys.exit(f"{name}: a counterexample, which breaks {found.counterexample}")
            if not found.is_whole:
                sys.exit(f"{name}: more than {_STATE_LIMIT:,} states; is some state unbounded?")
            click.echo(
                f"{name}: no counterexample in {found.states:,} states and {found.moves:,} moves, "
                f"to depth {found.depth} ({seconds:.0f} CPU seconds)"
            )
    except (MiniBoxError, KeyboardInterrupt) as error:
        sys.exit(f"exhaust: {str(error) or 'interrupted'}")


if __name__ == "__main__":
    main()
