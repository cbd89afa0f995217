"""Short, seeded runs of lies, and that the campaign would notice what it looks for."""

import subprocess
import sys

import pytest

import minibox
from conformance.targets import REPOSITORY
from fuzz.replies import boxes
from fuzz.replies.contract import Judge
from fuzz.replies.programs import PROGRAMS, Program
from fuzz.replies.trial import Finding, Plan, Tally, trial
from minibox._abi.oscalls import OS_CALLS
from minibox._abi.osrecords import Ending

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("replies")]

# Only a hypervisor has its OS store the anchors.
CALLS = [call.name for call in OS_CALLS if call.name != "anchors"]
NOT_THE_CANARYS = {"unpinned": "echo", "debug": "debug-echo"}
STORM = dict.fromkeys(CALLS, 70)


@pytest.fixture
def lie(tmp_path, programs):
    """Runs plans on one backend, by default the fastest."""

    def run(*plans, backend=None):
        backend = backend or ("model" if minibox.backends()["kvm"].problem else "kvm")
        tally = Tally()
        with boxes.opened(backend, tmp_path / "state") as start:
            for plan in plans:
                trial(start, plan, programs, tally)
        return tally

    return run


def test_a_storm_of_lies_finds_nothing(lie, backend):
    plans = [Plan("canary", n, STORM, spared=1, attested=n == 1, on_ring=n == 2) for n in range(3)]
    plans += [Plan("canary-protected", 1, {"write": 5, "close": 50}), Plan("shell", 1)]
    tally = lie(*plans, backend=backend)
    assert tally.lies.total() > 300
    assert not tally.breaches


def test_a_breach_of_each_call_ends_the_box(lie):
    plans = [Plan(NOT_THE_CANARYS.get(name, "canary"), 1, breach=(name, 0)) for name in CALLS]
    assert lie(*plans).breaches == dict.fromkeys(CALLS, 1)


def test_lies_reach_a_hypervisor_s_box_and_its_anchors(lie):
    plans = Plan("shell", 1, breach=("anchors", 1)), Plan("sort", 1, {"read": 100})
    tally = lie(*plans, backend="svm")
    assert (tally.breaches, tally.lies["read"] > 0) == ({"anchors": 1}, True)


@pytest.mark.parametrize(
    ("source", "finding"),
    [
        ('write(1, "~~~~~~~", 7);', "the OS saw a secret in a call of `write`"),
        ("lseek(1, 0x7e7e7e7e, 0);", "the OS saw a secret in a call of `seek`"),
        ('write(1, "", 1), write(2, "wrong", 5), exit(77);', "the program said: 'wrong"),
        ('write(1, "", 1), *(volatile char *)8 = 0;', "ended with SIGNAL 11"),
    ],
    ids=["data", "a number", "a failed check", "a fault"],
)
def test_a_program_s_own_failure_is_a_finding(lie, compiled, monkeypatch, source, finding):
    command = [str(compiled(f"int main(void) {{ {source} }}"))]
    flawed = Program(lambda _: command, is_canary=True)
    monkeypatch.setitem(PROGRAMS, "flawed", flawed)
    with pytest.raises(Finding, match=finding):
        lie(Plan("flawed", 1, {"write": 100}))


def test_a_box_that_goes_on_after_a_breach_is_a_finding(lie, monkeypatch):
    monkeypatch.setattr(Judge, "breach", lambda *_: Ending.BAD_RESULT)
    with pytest.raises(Finding, match="the box went on"):
        lie(Plan("ls", 1))


def test_a_box_that_ends_on_a_lawful_reply_is_a_finding(lie, monkeypatch):
    monkeypatch.setattr(Judge, "breach", lambda *_: None)
    with pytest.raises(Finding, match="ended with BAD_"):
        lie(Plan("canary", 1, {"stat": 100}))


def test_the_command_ends_with_what_it_covered():
    command = [sys.executable, "-m", "fuzz.replies", "--lies", "300", "--seed", "1"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ": no finding in " in done.stdout
    assert done.stdout.endswith("SEED=1)\n")
