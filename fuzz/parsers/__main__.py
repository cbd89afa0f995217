"""`make fuzz-parsers`: a campaign for each libFuzzer target, one after the other."""

import fnmatch
import signal
import sys

import click

from conformance.target import Unavailable
from conformance.targets import build_folder

from . import runs
from .seeds import SEEDS


def _campaign(name: str, duration: int) -> bool:
    """The corpus stays in the build folder, so the next campaign goes on from it."""
    folder = build_folder() / "fuzz-parsers" / name
    runs.write_corpus(folder, [*SEEDS[name](), *runs.regressions(name)])
    outcome = runs.run(name, folder, "corpus", cpu_seconds=duration)
    if not outcome.passed:
        click.echo(f"{name}: FAILED; the report and the input are in {folder}")
        return False
    lines = runs.lines_run(name, folder).values()
    click.echo(
        f"{name}: {outcome.stat('number_of_executed_units'):,} inputs, no finding; "
        f"{sum(run for run, _ in lines):,} of {sum(total for _, total in lines):,} lines run"
    )
    return True


@click.command()
@click.option("--only", default="*", help="A pattern for the targets' names.")
@click.option("--duration", default=300, type=click.IntRange(1), help="CPU seconds for each.")
def main(only: str, duration: int) -> None:
    names = fnmatch.filter(SEEDS, only)
    if not names:
        raise click.UsageError(f"no target matches {only!r}; choose from {', '.join(SEEDS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        passed = [_campaign(name, duration) for name in names]
    except Unavailable as reason:
        raise click.ClickException(str(reason)) from None
    sys.exit(not all(passed))


main()
