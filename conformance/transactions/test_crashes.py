"""A commit that is cut short at any point is finished or undone."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

import minibox
from conformance.transactions.killing import arm, at_commit, killed
from conformance.transactions.rig import lay_out, snapshot, texts
from minibox._folders import recover
from minibox._transaction import journal, steps

FILES = {"a": "old", "b": "b", "d/inner": "in", "d/sub/deep": "deep", "e/gone": "x"}
# Every kind of step, and a folder that trades places with one inside it.
WORK = (
    "append a er; chmod a 600; link a twin; write t new; rename t b; remove e/gone; remove e; "
    "rename d/sub top; rename d top/d; mkdir n; symlink ../a n/link; chmod top 750"
)
UNDID = "undid the commit of an earlier run, which was cut short"
FINISHED = "finished the commit of an earlier run, which was cut short"


def afresh(plot):
    for path in plot.tree.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    lay_out(plot.tree, FILES)
    os.utime("a", (5, 5))
    return snapshot(plot.tree)


@pytest.fixture
def wanted(plot):
    """The tree that the same work leaves without a transaction."""
    afresh(plot)
    assert plot.run(WORK, transaction=False).stdout == b""
    return snapshot(plot.tree)


def crash_at(plot, monkeypatch, owner, name, errands=WORK, when=lambda *_: True):
    """Run until a function is called, and leave all as a kill would."""
    function = getattr(owner, name)

    def work():
        monkeypatch.setattr(
            owner, name, lambda *a: os.kill(os.getpid(), 9) if when(*a) else function(*a)
        )
        plot.run(errands)

    assert killed(work, -1)


def before_it_stands(staging, plan, phase):
    return phase == journal.Phase.COMMITTED


@pytest.mark.slow
def test_a_kill_at_every_step_loses_nothing(plot, wanted):
    outcomes = []
    for count in itertools.count():
        before = afresh(plot)
        if not killed(lambda: plot.run(WORK), count):
            break
        lines = recover(plot.state)
        outcomes.append(snapshot(plot.tree) == wanted)
        assert outcomes[-1] or snapshot(plot.tree) == before, count
        assert lines in ([], [FINISHED if outcomes[-1] else UNDID]), count
        assert plot.staged() == []
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 5


@pytest.mark.slow
@pytest.mark.parametrize("stands", [False, True])
def test_so_does_a_kill_at_every_step_of_the_recovery(plot, wanted, monkeypatch, stands):
    for count in itertools.count():
        before = afresh(plot)
        if stands:
            crash_at(plot, monkeypatch, steps.Discard, "do")
        else:
            crash_at(plot, monkeypatch, journal, "store", when=before_it_stands)
        was_killed = killed(lambda: recover(plot.state), count, in_commit=False)
        assert recover(plot.state) in ([], [FINISHED if stands else UNDID]), count
        assert (snapshot(plot.tree), plot.staged()) == (wanted if stands else before, []), count
        if not was_killed:
            break
    assert count > 5


@pytest.mark.slow
def test_a_full_disk_at_every_step_undoes_the_commit(plot):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for count in itertools.count():
        before = afresh(plot)
        with pytest.MonkeyPatch.context() as patch:
            at_commit(
                lambda count=count, patch=patch: arm(count, fail, patch.setattr), patch.setattr
            )
            done = plot.run(WORK)
        if done.status == 0:
            break
        assert (done.status, snapshot(plot.tree), plot.staged()) == (125, before, []), count
        assert done.messages[0].endswith(": No space left on device")
    assert "left as it is" in done.messages[0], "only once the commit stands"
    assert count > 20


def test_any_run_recovers_first_and_says_so(plot, monkeypatch):
    afresh(plot)
    crash_at(plot, monkeypatch, journal, "store", when=before_it_stands)
    assert Path("a").read_text() == "older"
    done = plot.run("read a", transaction=False)
    assert (done.status, done.stdout, done.messages) == (0, b"old\n", (UNDID,))


def test_recovery_keeps_what_was_written_since_the_crash(plot, monkeypatch):
    lay_out(plot.tree, {"a": "old", "b": "old", "c": "old"})
    errands = "append a er; write t new; rename t b; append c er; mkdir d"
    crash_at(plot, monkeypatch, journal, "store", errands, before_it_stands)
    lay_out(plot.tree, {"a": "olde", "b": "theirs", "d/theirs": "theirs"})
    lines = recover(plot.state)
    left, (kept,) = texts(plot.tree), (plot.state / "kept").iterdir()
    (spare,) = (name for name in left if name.startswith(f".minibox-{kept.name}-"))
    assert left == {"a": "olde", "b": "theirs", "c": "old", "d/theirs": "theirs", spare: "old"}
    assert texts(Path(f"{kept}/old{plot.tree}")) == {"a": "old"}
    for name in "abd":
        assert f"left as it is: {plot.tree / name} was changed by someone else" in lines


def test_a_file_that_was_half_written_is_restored(plot, monkeypatch):
    lay_out(plot.tree, {"a": "old text"})
    in_place = lambda target, source: os.fstat(target).st_ino == os.stat("a").st_ino  # noqa: E731
    for found, restored in (("NEW text", "old text"), ("my words", "my words")):
        crash_at(plot, monkeypatch, steps, "overwrite", "write a NEW_TEXT", in_place)
        Path("a").write_text(found)
        recover(plot.state)
        assert texts(plot.tree) == {"a": restored}


def test_set_id_bits_are_not_given_back_to_a_file_that_others_could_write(plot, monkeypatch):
    lay_out(plot.tree, {"tool": "honest"})
    os.chmod("tool", 0o4755)
    crash_at(plot, monkeypatch, journal, "store", "chmod tool 777", before_it_stands)
    assert f"{plot.tree}/tool did not get its set-id bits back" in recover(plot.state)
    assert os.stat("tool").st_mode & 0o7777 == 0o755


def test_recovery_waits_for_a_file_system_but_not_for_a_folder_that_is_gone(plot, monkeypatch):
    afresh(plot)
    crash_at(plot, monkeypatch, journal, "store", when=before_it_stands)
    os.rename(plot.tree, plot.folder / "away")
    path = plot.staged()[0] / "journal"
    stored, device = path.read_text(), f'"device": {plot.folder.stat().st_dev}'
    path.write_text(stored.replace(device, '"device": 0'))
    assert f"waits for {plot.tree} to be mounted" in recover(plot.state)[0]
    path.write_text(stored)
    assert (recover(plot.state)[0], plot.staged()) == (UNDID, [])


@pytest.mark.parametrize("damage", ['"version": 2', '"version": 1, "more": 0', '"version"'])
def test_a_journal_that_cannot_be_read_is_refused_and_kept(plot, monkeypatch, damage):
    afresh(plot)
    crash_at(plot, monkeypatch, steps.Park, "do")
    path = plot.staged()[0] / "journal"
    path.write_text(path.read_text().replace('"version": 1', damage))
    with pytest.raises(minibox.MiniBoxError, match="damaged or from a newer MiniBox"):
        plot.run("read a")
    assert path.exists()


def test_a_journal_of_version_1_is_still_understood():
    samples = os.open(Path(__file__).parent, os.O_RDONLY)
    try:
        loaded = journal.load(samples, b"version-1.journal")
    finally:
        os.close(samples)
    stored = json.loads(Path(__file__).with_name("version-1.journal").read_text())
    assert json.loads(journal.pack(loaded)) == stored
    kinds = {
        type(step) for step in (*loaded.checks, *loaded.prepare, *loaded.apply, *loaded.finish)
    }
    assert kinds == set(steps.Step.__subclasses__())
