"""What `make conform` and `make coverage` run."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click

from . import coverage as core_coverage
from . import report
from .link import TargetError
from .scenario import BadScenario, load
from .scenarios import every_scenario
from .session import Mismatch
from .target import Unavailable
from .targets import REPOSITORY, build_folder, entry_of, file_name


@click.group()
def main() -> None:
    """The conformance suite."""


@main.command()
@click.argument("target")
@click.option("--scenario", type=Path, help="Play this file in place of the suite.")
@click.option("--only", default="", help="Play the scenarios whose name holds this text.")
def run(target: str, scenario: Path | None, only: str) -> None:
    """Play the suite on TARGET, and write the reports."""
    workers = entry_of(target).workers
    environment = os.environ | {"MINIBOX_TARGET": target, "MINIBOX_ONLY": only}
    if scenario:
        load(scenario)
        workers, environment["MINIBOX_SCENARIO"] = 1, str(scenario.resolve())
    elif not any(only in name for name in every_scenario()):
        raise BadScenario(f"no scenario's name holds {only!r}")
    # A part of the suite must not replace the report on all of it.
    name = f"{'partial' if scenario or only else 'conformance'}-{file_name(target)}"
    junit, page = (build_folder() / "reports" / f"{name}.{kind}" for kind in ("xml", "html"))
    junit.unlink(missing_ok=True)

    options = ["-q", "-rN", "--maxfail=20", f"--numprocesses={workers}", f"--junitxml={junit}"]
    tests = "conformance/test_scenarios.py::test_scenario"
    command = [sys.executable, "-m", "pytest", *options, tests]
    status = subprocess.run(command, cwd=REPOSITORY, env=environment, check=False).returncode
    if junit.exists():
        results = report.results_in(junit)
        page.write_text(report.page(target, results), encoding="utf-8")
        skips = [result.detail for result in results if result.verdict == "skipped"]
        for reason in sorted(set(skips)):
            click.echo(f"{skips.count(reason)} skipped: {reason}")
        players = Counter(each.note("player") for each in results if each.verdict == "passed")
        for player, count in sorted(players.items()) if len(players) > 1 else ():
            click.echo(f"{count} passed on {player}")
        click.echo(f"{target}: {report.summary(results)}. See {os.path.relpath(page)}")
        status = status or len(skips) == len(results)
    sys.exit(int(status))


@main.command()
def coverage() -> None:
    """Measure the branch coverage of the C core."""
    measured = core_coverage.measure()
    for source, line in dict.fromkeys(measured.missed):
        click.echo(f"{source}:{line}: a branch is never taken")
    taken = measured.branches - len(measured.missed)
    click.echo(
        f"{taken} of the core's {measured.branches} branches are taken: {measured.share:.1%}"
    )
    if measured.share < core_coverage.REQUIRED:
        sys.exit(f"that is below {core_coverage.REQUIRED:.0%}")


if __name__ == "__main__":
    try:
        main()
    except Mismatch as mismatch:
        sys.exit(mismatch.with_replay())
    except (BadScenario, TargetError, Unavailable) as error:
        sys.exit(f"conformance: {error}")
