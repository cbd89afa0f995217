"""A short, seeded run of each libFuzzer target."""

import pytest

from conformance.target import Unavailable
from fuzz.parsers import runs
from fuzz.parsers.seeds import SEEDS

each_target = pytest.mark.parametrize("name", SEEDS)


def run(name, folder, *arguments):
    try:
        outcome = runs.run(name, folder, *arguments)
    except Unavailable as reason:
        pytest.skip(str(reason))
    assert outcome.passed, outcome.log[-4000:]
    return outcome


@each_target
def test_every_seed_passes_all_the_checks(name, tmp_path):
    files = runs.write_corpus(tmp_path, SEEDS[name]())
    assert run(name, tmp_path, "-detect_leaks=0", *files).stat("accepted") == len(files)


@each_target
def test_a_short_run_finds_nothing(name, tmp_path):
    runs.write_corpus(tmp_path, [*SEEDS[name](), *runs.regressions(name)])
    outcome = run(name, tmp_path, "-seed=1", "-runs=1000", "corpus")
    assert outcome.stat("number_of_executed_units") >= 1000
    assert 0 < outcome.stat("accepted") < 1000
