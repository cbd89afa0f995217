"""Tests of the suite itself: that it is complete, that it notices faults, and what it then says."""

import itertools
import os
import re
import shlex
import subprocess
import sys

import pytest

from conformance import coverage, faulty, report, steps
from conformance.puppet.layout import PUPPET_DESK, Place
from conformance.scenario import BadScenario, Scenario, load
from conformance.scenarios import every_scenario, refusals
from conformance.scenarios.flaws import APART
from conformance.scenarios.script import SCRATCH, Script
from conformance.session import Mismatch, play
from conformance.targets import REPOSITORY, TARGETS, build_folder, open_target
from minibox._abi.hypercalls import BY_NAME, HYPERCALLS, Status
from minibox._backends import PROTECTION
from minibox.model._invariants import GUARANTEES

pytestmark = pytest.mark.slow


def hypercall_steps(scenarios):
    for step in (step for scenario in scenarios for step in scenario.steps):
        inner = step.step if isinstance(step, steps.During) else step
        if isinstance(inner, steps.Call | steps.Gate):
            yield inner


def untested(calls, scenarios):
    """Playing a scenario shows that the model gives what a step expects, so this can trust it."""
    noted = {(step.name, step.note, step.expect) for step in hypercall_steps(scenarios)}
    for call in calls:
        alone = ((status,) for status in call.failures)
        for statuses in (*alone, *itertools.combinations(call.failures, 2)):
            note = " before ".join(status.name for status in statuses)
            if (call.name, note, statuses[0].name) not in noted and (
                call.name,
                *statuses,
            ) not in APART:
                yield f"{call.name}: {note}"


def test_every_failure_condition_has_a_scenario_alone_and_in_pairs():
    assert not list(untested(HYPERCALLS, every_scenario().values()))


def test_a_condition_without_a_scenario_is_noticed():
    others = [each for name, each in every_scenario().items() if name != "alone/pcr_read"]
    assert list(untested(HYPERCALLS, others)) == ["pcr_read: BAD_PCR", "pcr_read: BAD_POINTER"]
    grown = BY_NAME["clock"]._replace(failures=(Status.BAD_SIZE,))
    assert list(untested([grown], every_scenario().values())) == ["clock: BAD_SIZE"]
    with pytest.raises(KeyError):
        list(refusals.singles(grown))


def test_every_hypercall_succeeds_somewhere():
    found = hypercall_steps(every_scenario().values())
    assert {step.name for step in found if "OK" in step.expect.split()} >= BY_NAME.keys() - {"exit"}


def test_every_guarantee_has_scenarios():
    assert {name for each in every_scenario().values() for name in each.shows} == set(GUARANTEES)


def test_make_test_runs_every_backend_and_may_skip_only_kvm():
    played = {name.partition(":")[0] for name, entry in TARGETS.items() if entry.stride}
    assert played >= PROTECTION.keys()
    assert [name for name, entry in TARGETS.items() if entry.optional] == ["kvm"]


@pytest.mark.parametrize(("skipped", "status"), [("kvm", 0), ("qemu", 1)])
def test_a_run_fails_if_a_backend_other_than_kvm_is_skipped_whole(tmp_path, skipped, status):
    (tmp_path / "test_all.py").write_text(
        "import pytest\n"
        f"@pytest.mark.parametrize('name', {[*PROTECTION, 'host']})\n"
        "def test_one(name, record_property):\n"
        "    record_property('target', name)\n"
        f"    if name == {skipped!r}: pytest.skip('absent')\n"
    )
    command = [sys.executable, "-m", "pytest", "-n1", "-p", "conformance.conftest"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout
    assert ("skipped whole, which only kvm may be: qemu" in done.stdout) == bool(status)


def test_the_scenarios_take_nearly_every_branch_of_the_core():
    measured = coverage.measure()
    assert measured.branches > 500
    assert measured.share >= coverage.REQUIRED, measured.missed


def test_every_scenario_survives_its_file(tmp_path):
    for scenario in every_scenario().values():
        scenario.save(tmp_path / "file")
        assert load(tmp_path / "file") == scenario


HEAD = '{"format": "minibox-scenario", "version": 1, "name": "x", "steps": [%s]}'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expecting value"),
        ("[]", "it is not a scenario"),
        (HEAD.replace("1", "2") % "", "it has version 2, and this suite reads version 1"),
        (HEAD % '{"type": "Fly"}', "nothing is of the type 'Fly'"),
        (HEAD % '{"type": "Read"}', "Read.page: Field required"),
        (HEAD % '{"type": "Read", "page": 1, "by": 9}', "Read.by"),
        ("[" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BadScenario, match=re.escape(cause)):
        load(tmp_path / "file")


def test_a_scenario_that_does_not_do_what_it_says_is_refused(shelf):
    scenario = Scenario("wrong", (steps.Call("claim_token", expect="OK"),))
    with pytest.raises(BadScenario, match=r"wrong, step 1: .* the model gives TOKEN_TAKEN"):
        play(shelf.target("host"), scenario)


@pytest.mark.parametrize("name", ["pcr_read", "pcr_extend"])
def test_a_step_whose_outcome_the_oracle_cannot_know_is_refused(shelf, name):
    script = Script()
    script.puppet().gate(name, 1, PUPPET_DESK)
    with pytest.raises(BadScenario, match="the desk is the puppet's own"):
        play(shelf.target("host"), script.finish("desk", ""))


def conform(*arguments, build):
    """Runs what `make conform` does, with its reports in a folder of the test's."""
    if not (build / "conformance").exists():
        (build / "conformance").symlink_to(build_folder() / "conformance")
    command = [sys.executable, "-m", "conformance", "run", *arguments]
    environment = os.environ | {"MINIBOX_BUILD": str(build)}
    environment = {key: value for key, value in environment.items() if "PYTEST" not in key}
    return subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)


def test_a_mismatch_is_explained_reported_and_replayed(tmp_path):
    check = "if (given->depth > MB_PROOF_DEPTH || given->leaf >> given->depth != 0)"
    target = faulty.host_with(tmp_path, "mapping.c", check, "if (given->depth > MB_PROOF_DEPTH)")
    done = conform(target, "--only", "make_code", build=tmp_path)
    assert done.returncode == 1
    step = r"differs from the model in alone/make_code, at step \d+: Gate\(miee=m1, name=make_code"
    assert re.search(step, done.stdout)
    assert f"puppet.registers.rax: model {Status.BAD_PROOF:#x}, target 0x0" in done.stdout

    (junit,) = (tmp_path / "reports").glob("*.xml")
    verdicts = {result.name: result.verdict for result in report.results_in(junit)}
    assert verdicts == {"alone/make_code": "failed", "order/make_code": "passed"}
    page = junit.with_suffix(".html").read_text()
    assert '<td>atomic</td><td><span class="failed">failed</span></td><td>1</td><td>1</td>' in page
    assert '<td>sealed</td><td><span class="skipped">not shown</span>' in page
    assert not re.search(r"src=|href=|url\(", page)

    replay = shlex.split(re.search("To replay it: (.*)", done.stdout)[1])
    assert replay[:3] == ["make", "conform", f"TARGET={target}"]
    file = replay[3].removeprefix("SCENARIO=")
    assert re.search(step, conform(target, "--scenario", file, build=tmp_path).stdout)
    assert conform("host", "--scenario", file, build=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hots"], "no target is named 'hots'; choose from model, host, kvm"),
        (["host", "--only", "zzz"], "no scenario's name holds 'zzz'"),
        (["host", "--scenario", "absent"], "cannot read absent: No such file"),
    ],
)
def test_misuse_gets_one_line(tmp_path, arguments, cause):
    done = conform(*arguments, build=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


def test_a_target_that_dies_is_a_mismatch_with_its_last_words(tmp_path):
    old = "\tif (!space_is_data(given->permissions) && given->permissions != SPACE_CODE)"
    target = faulty.host_with(tmp_path, "building.c", old, f'platform_panic("out of tea");{old}')
    script = Script()
    script.puppet().jump(Place.LOAD, SCRATCH)
    with open_target(target) as opened, pytest.raises(Mismatch, match="out of tea") as raised:
        play(opened, script.finish("dying", ""))
    assert raised.value.scenario.steps[-1].name == "add"


def test_the_page_escapes_what_a_target_says_and_gives_reasons_for_skips():
    notes = {"guarantee": ["exclusive"], "machine": ["<b>lab</b>"], "features": ["1"]}
    results = [
        report.Result("one", "passed", "", notes),
        report.Result("two", "skipped", "it cannot <do DMA>", notes),
    ]
    page = report.page("<t>", results)
    assert not re.search("<b>lab|<t>|<do", page)
    assert re.search("exclusive</td>.*shown in part.*it cannot &lt;do DMA&gt;", page)
    assert "HIDES_FROM_OS: yes, HIDES_FROM_DMA: no" in page
