"""`make mutants`."""

import fnmatch
import os
import shutil
import signal
import sys

import click

from conformance.targets import REPOSITORY

from .catalogue import BadMutant, every_mutant
from .tree import Tree, scratch_copy
from .trial import verdicts

_LOGS = REPOSITORY / "build/reports/mutants"


@click.command()
@click.option("--only", default="", help="Patterns for part of a name, with commas between them.")
def main(only: str) -> None:
    try:
        known = every_mutant()
    except BadMutant as error:
        raise click.ClickException(str(error)) from None
    patterns = [f"*{pattern}*" for pattern in only.split(",")]
    mutants = [m for m in known if any(fnmatch.fnmatchcase(m.name, each) for each in patterns)]
    if not mutants:
        raise click.ClickException(f"no mutant's name matches {only!r}")

    # So that the copy, and the tests that run in it, do not outlast this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    shutil.rmtree(_LOGS, ignore_errors=True)
    _LOGS.mkdir(parents=True)
    click.echo(f"Running the tests with no mutant first. Logs go to {os.path.relpath(_LOGS)}")
    if not Tree(REPOSITORY).make((g for m in mutants for g in m.goals), _LOGS / "build.log"):
        raise click.ClickException(f"the build fails with no mutant; see {_LOGS / 'build.log'}")
    killed = 0
    with scratch_copy(REPOSITORY) as tree:
        for verdict in verdicts(tree, mutants, _LOGS):
            killed += verdict.killed
            word = "killed    " if verdict.killed else "NOT KILLED"
            click.echo(f"{word} {verdict.mutant.name}: {verdict.reason}")
    click.echo(f"{killed} of {len(mutants)} mutants killed")
    sys.exit(killed < len(mutants))


main()
