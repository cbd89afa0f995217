"""The search covers the table, passes the model, and finds what the invariants alone would miss."""

import subprocess
import sys
from pathlib import Path

import pytest

from fuzz import monitors
from fuzz.exhaustive.scopes import SCOPES
from fuzz.exhaustive.search import explore
from fuzz.exhaustive.world import A
from minibox import MiniBoxError
from minibox._abi.hypercalls import BY_NAME
from minibox.model import Model, Refused, Status, hypercall

ROOT = Path(__file__).parent.parent.parent
EXAMPLES = ROOT / "runtime/examples"
# These need a table that the OS stores.
ALWAYS_REFUSED = {"anchors_load", "anchors_save"}


def test_the_model_has_no_counterexample_and_every_hypercall_is_made():
    succeeded = set()
    for scope in SCOPES.values():
        found = explore(Model, scope, [A])
        assert (found.counterexample, found.is_whole) == (None, True)
        succeeded |= found.succeeded
    assert BY_NAME.keys() - succeeded == ALWAYS_REFUSED


def test_a_search_that_is_cut_short_says_so():
    found = explore(Model, SCOPES["running"], most_states=3)
    assert (found.states, found.is_whole) == (3, False)


class SurveysARegister(Model):
    def survey(self, caller, token, slot):
        tag, pages = super().survey(caller, token, slot)
        return tag, pages + self.miees[slot].context.fs


class RefusesByContents(Model):
    def reply(self, caller, handle, buffer, pages):
        if any(each.in_upcall and each.context.vector == b"\xa1" for each in self.miees.values()):
            raise Refused(Status.BUSY)
        super().reply(caller, handle, buffer, pages)


class SkipsAScrub(Model):
    def unmap(self, miee, address, pages):
        page = miee.pages.get(address)
        contents = page and self.ram.read(page.frame)
        super().unmap(miee, address, pages)
        self.ram.write(page.frame, 0, contents)


class CountsRefusals(Model):
    def claim_token(self, caller):
        self.notes["claims"] = self.notes.get("claims", 0) + 1
        return super().claim_token(caller)


class Crashes(Model):
    @hypercall("MIEE", results="share")
    def divide(self, miee, parts):
        return 4096 // parts


@pytest.mark.parametrize(
    ("monitor", "scope", "guarantee", "last"),
    [
        (SurveysARegister, "building", "secret", "survey"),
        (RefusesByContents, "running", "secret", "reply"),
        (SkipsAScrub, "memory", "scrubbed", "unmap"),
        (CountsRefusals, "building", "atomic", "claim_token"),
        (Crashes, "running", "atomic", "divide(0)"),
    ],
)
def test_a_flawed_monitor_has_a_counterexample(monitor, scope, guarantee, last):
    found = explore(monitor, SCOPES[scope], [A]).counterexample
    assert found.guarantee == guarantee
    assert last in found.moves[-1]


def exhaust(*arguments):
    argv = [sys.executable, "-m", "fuzz.exhaustive", "--quick", *arguments]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)


def test_the_safe_example():
    monitor = monitors.load(str(EXAMPLES / "monitor_page_cap.py"))
    capped, free = (explore(kind, SCOPES["memory"], [A]) for kind in (monitor, Model))
    assert (capped.counterexample, capped.is_whole) == (None, True)
    assert "pages_held" in capped.succeeded
    assert capped.states < free.states


def test_the_unsafe_example():
    done = exhaust("--monitor", EXAMPLES / "monitor_page_hash.py")
    assert done.returncode == 1
    assert done.stderr.startswith("building: a counterexample, which breaks secret")
    assert done.stderr.endswith("8. the RE of A calls page_hash(A, 0x401000)\n")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "must define one subclass of minibox.model.Model; it has none"),
        (
            "class M(Model):\n def __init__(s, *a, **k): super().__init__(*a, **k); s.log = []",
            "self.log is mutable",
        ),
        (
            "class M(Model):\n @hypercall('RE')\n def donate(s, c): pass",
            "line 3: TypeError: donate is a hypercall already",
        ),
        (
            "class M(Model):\n @hypercall('RE', results='identity more')\n def wide(s, c): pass",
            "wide does not fit the registers",
        ),
    ],
)
def test_a_file_that_holds_no_usable_monitor(tmp_path, body, message):
    (tmp_path / "m.py").write_text("from minibox.model import *\n" + body)
    with pytest.raises(MiniBoxError, match=message):
        monitors.load(str(tmp_path / "m.py"))
