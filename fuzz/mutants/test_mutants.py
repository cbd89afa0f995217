"""That the mutants still fit the code and the tests, and that only a real kill counts."""

import re
import shutil
from pathlib import Path

import pytest

from conformance.behaviours import BEHAVIOURS
from conformance.targets import REPOSITORY
from fuzz.mutants import catalogue, plugin
from fuzz.mutants.catalogue import BadMutant, every_mutant
from fuzz.mutants.tree import Tree, scratch_copy
from fuzz.mutants.trial import verdicts
from minibox.model._invariants import GUARANTEES

AREAS = ("hv-native/core", "hv-native/host", "hv-native/kvm", "hv-native/x86", "qemu-device")
AREAS += ("runtime/service", "runtime/broker", "reference-py/minibox/_broker")


def test_every_mutant_applies_exactly_once():
    problems = []
    for mutant in every_mutant():
        try:
            mutant.applied_to((REPOSITORY / mutant.file).read_text())
        except (BadMutant, FileNotFoundError) as error:
            problems.append(str(error))
    assert not problems, "bring fuzz/mutants/faults up to date:\n" + "\n".join(problems)


@pytest.mark.slow
def test_every_mutant_names_tests_that_exist(tmp_path):
    patterns = {pattern for mutant in every_mutant() for pattern in mutant.tests}
    ids = Tree(REPOSITORY).test(patterns, tmp_path / "log", "--collect-only")
    assert sorted(pattern for pattern in patterns if not plugin.matching(pattern, ids)) == []


def test_every_guarantee_behaviour_and_area_has_a_mutant():
    guarantees = (REPOSITORY / "docs/threat-model.md").read_text().partition("## Guarantees")[2]
    promised = {*re.findall(r"^\| `([\w-]+)` \|", guarantees, re.MULTILINE), *BEHAVIOURS}
    mutants = every_mutant()
    broken = {name for mutant in mutants for name in mutant.breaks}
    assert promised - broken == set()
    assert broken - promised - set(GUARANTEES) == set()
    assert [area for area in AREAS if not any(m.file.startswith(area) for m in mutants)] == []
    assert len(mutants) >= 60


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a", "area.toml: Expected"),
        ("[a]\nold = 'x'", "area/a: file: Field required"),
        ("file = 'f'\nbreaks = ['b']\n[a]\nold = 'x'\ntest = []", "area/a: test: Extra inputs"),
        ("file = 'f'\nbreaks = ['b']\n[a]\nold = 'x'", "area/a: it needs"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "area.toml").write_text(text)
    with pytest.raises(BadMutant, match=cause):
        catalogue.read(tmp_path / "area.toml")


TOY = {
    "Makefile": "native: built\nbuilt: source\n\t! grep -q error $< && cp $< $@\n",
    "source": "one two two three",
    "test_toy.py": (
        "import pathlib, pytest\n"
        "built = pathlib.Path('built').read_text()\n"
        "@pytest.fixture\n"
        "def whole(): assert 'three' in built\n"
        "def test_one(whole): assert 'one' in built\n"
        "def test_broken(): assert 'four' in built\n"
        "def test_absent(): pytest.skip('no machine')\n"
    ),
}
TRIALS = [
    ("one", "1", "test_one", True, "by test_one"),
    ("two two", "2", "test_one", False, "it survived"),
    ("one", "error", "test_one", False, "it does not compile"),
    ("three", "3", "test_one", False, "its tests could not be run, or timed out"),
    ("two", "2", "test_one", False, "toy: source holds its `old` 2 times"),
    ("one", "1", "test_b*", False, "without the mutant, test_toy.py::test_broken has failed"),
    ("one", "1", "test_absent", False, "without the mutant, test_toy.py::test_absent has not run"),
    ("one", "1", "test_o", False, "no test matches test_toy.py::test_o"),
]


@pytest.mark.slow
def test_only_a_test_that_fails_because_of_the_mutant_kills_it(tmp_path):
    top = tmp_path / "top"
    (top / "fuzz/mutants").mkdir(parents=True)
    shutil.copy(Path(plugin.__file__), top / "fuzz/mutants")
    for name, text in TOY.items():
        (top / name).write_text(text)
    assert Tree(top).make(["native"], tmp_path / "log")
    mutants = [
        catalogue.Mutant("toy", "source", old, new, (), (f"test_toy.py::{test}",), ("native",))
        for old, new, test, *_ in TRIALS
    ]
    with scratch_copy(top) as tree:
        found = [(each.killed, each.reason) for each in verdicts(tree, mutants, tmp_path)]
    assert found == [trial[3:] for trial in TRIALS]
    assert (top / "built").read_text() == TOY["source"]
