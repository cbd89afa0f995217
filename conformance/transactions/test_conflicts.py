"""What someone else does meanwhile is never overwritten, and leads a commit nowhere else."""

import os
import shutil
from pathlib import Path

import pytest

import minibox
from conformance.transactions.rig import ROLLED_BACK, lay_out, snapshot, texts
from minibox._transaction import journal, steps
from minibox._transaction.site import Spot

FILES = {"a": "old", "d/inner": "in", "other": "other"}


def write(name, text="theirs"):
    return lambda: Path(name).write_text(text)


def replace_a():
    Path("draft").write_text("theirs")
    os.rename("draft", "a")


def same_size_and_time():
    was = os.stat("a")
    Path("a").write_text("OLD")
    os.utime("a", ns=(was.st_atime_ns, was.st_mtime_ns))


def swap_d_for_a_link():
    os.rename("d", "../outside")
    os.symlink("../outside", "d")


CONFLICTS = {
    "written": ("append a x; pause", write("a"), "a"),
    "written with no sign but its ctime": ("append a x; pause", same_size_and_time, "a"),
    "written between reading and writing": ("read a; pause; write a x", write("a"), "a"),
    "replaced between reading and writing": ("read a; pause; write a x", replace_a, "a"),
    "replaced before a rename": ("read a; pause; write t x; rename t a", replace_a, "a"),
    "removed": ("append a x; pause", lambda: os.unlink("a"), "a"),
    "written and to be removed": ("remove a; pause", write("a"), "a"),
    "written and to be moved": ("rename a b; pause", write("a"), "a"),
    "created too": ("write b x; pause", write("b"), "b"),
    "created after a look": ("read b; pause; write b x", write("b"), "b"),
    "filled and to be removed": ("remove d/inner; remove d; pause", write("d/b"), "d/b"),
    "its folder removed": ("write d/b x; pause", lambda: shutil.rmtree("d"), "d"),
    "its folder swapped for a link": ("write d/inner x; pause", swap_d_for_a_link, "d"),
    "made set-id": ("write a x; pause", lambda: os.chmod("a", 0o4755), "a"),
}


@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_overwrites_nothing_and_names_the_file(plot, name):
    errands, meddle, culprit = CONFLICTS[name]
    lay_out(plot.tree, FILES)
    with plot.paused(f"write mine work; append other !; {errands}") as result:
        meddle()
        theirs = snapshot(plot.tree), texts(plot.folder / "outside")
    (kept,) = (plot.state / "kept").iterdir()
    assert result.result().status == 125
    assert result.result().messages == (
        f"cannot commit: {plot.tree / culprit} was changed by someone else",
        ROLLED_BACK,
        f"the program's files are kept in {kept}",
    )
    assert (snapshot(plot.tree), texts(plot.folder / "outside")) == theirs
    ours = texts(Path(f"{kept}/new{plot.tree}"))
    assert (ours["mine"], ours["other"], plot.staged()) == ("work", "other!", [])


@pytest.mark.parametrize(
    ("step", "errands", "meddle"),
    [
        (steps.Rewrite, "append a x", write("a")),
        (steps.Park, "remove a", replace_a),
        (steps.Place, "write b x", write("b")),
        (steps.Make, "write d/b x", swap_d_for_a_link),
    ],
)
def test_so_it_is_in_the_middle_of_a_commit(plot, monkeypatch, step, errands, meddle):
    lay_out(plot.tree, FILES)
    take = step.do
    monkeypatch.setattr(step, "do", lambda self, site: (meddle(), take(self, site)))
    assert plot.run(errands).status == 125
    left = texts(plot.tree) | texts(plot.folder / "outside")
    assert "x" not in "".join(left.values())
    assert "theirs" in left.values() or meddle is swap_d_for_a_link


def test_changes_to_other_files_are_no_conflict(plot):
    lay_out(plot.tree, FILES)
    with plot.paused("read other; write b mine; rename d e; pause") as result:
        lay_out(plot.tree, {"other": "theirs", "c": "theirs", "d/new": "theirs"})
    assert result.result().status == 0
    theirs = dict.fromkeys(("other", "c", "e/new"), "theirs")
    assert texts(plot.tree) == {"a": "old", "b": "mine", "e/inner": "in", **theirs}


@pytest.mark.parametrize("state", ["state", "another"])
def test_of_two_transactions_on_one_file_the_first_to_end_wins(plot, state):
    lay_out(plot.tree, FILES)
    with plot.paused("append a +slow; pause") as slow, plot.paused("write b b; pause") as apart:
        quick = plot.run("read a; read b; append a +quick", state=plot.folder / state)
    assert (quick.status, quick.stdout) == (0, b"old\nread b: ENOENT\n")
    assert (apart.result().status, slow.result().status) == (0, 125)
    assert texts(plot.tree) == FILES | {"a": "old+quick", "b": "b"}


def test_the_grants_hold_as_ever(plot_on, backend):
    plot = plot_on(backend)
    lay_out(plot.folder, {"secret": "s", "tree/a": "a", "tree/tool": "t"})
    os.chmod("tool", 0o4755)
    policy = plot.tree / "policy.py"
    policy.write_text("import minibox\nclass P(minibox.Policy):\n check_commit = lambda *_: 1")
    refused = [
        "read out",
        "write ../secret x",
        "link ../secret b",
        "rename a ../a",
        "chmod a 4755",
        "append tool x",
        "write policy.py x",
        "rename a policy.py",
        "read state/root",
        "write state/transactions/journal x",
        "rename state elsewhere",
    ]
    errands = "; ".join(["symlink ../secret out", *refused, "exit 1"])
    done = plot.run(errands, policy=policy, state="state")
    assert done.stdout.decode().splitlines() == [
        "{} {}: EACCES".format(*each.split()) for each in refused
    ]


@pytest.mark.parametrize("path", ["secret", "tree/../secret", "tree/state/root", "tree"])
def test_a_broker_cannot_plan_its_way_out(plot, monkeypatch, path):
    lay_out(plot.folder, {"secret": "s"})
    load = journal.load

    def forged(staging, name):
        plan = load(staging, name)
        folder, last = os.path.split(bytes(plot.folder) + b"/" + path.encode())
        plan.finish.append(steps.Discard(Spot(folder, 0, last)))
        return plan

    monkeypatch.setattr(journal, "load", forged)
    with pytest.raises(minibox.MiniBoxError, match="the broker asked to change"):
        plot.run("write a a", state="state")
    assert not Path("a").exists()


def test_the_way_to_a_hidden_folder_can_still_be_made(plot, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(plot.tree / "way"))
    done = plot.run("mkdir way; write way/other o; mkdir way/minibox")
    assert (done.status, done.stdout) == (0, b"mkdir way/minibox: EACCES\n")
    assert texts(plot.tree) == {"way/other": "o"}
