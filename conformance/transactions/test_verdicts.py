"""The host gets all of a program's changes or none, and who decides which."""

import os
import stat
import threading
from pathlib import Path

import pytest

import minibox
from conformance.transactions.installer import try_installer
from conformance.transactions.rig import ROLLED_BACK, lay_out, snapshot, texts

FILES = {"a": "old", "gone": "x", "d/inner": "in"}
WORK = "append a er; write new n; remove gone; rename d e; symlink a link; chmod e 700"
AFTER = {"a": "older", "new": "n", "e/inner": "in"}


class Judge(minibox.Policy):
    def __init__(self, decide):
        self.check_commit = decide


def test_the_host_sees_nothing_until_the_program_has_succeeded(plot_on, backend):
    plot = plot_on(backend)
    lay_out(plot.tree, FILES)
    before, inode = snapshot(plot.tree, exact=True), (plot.tree / "a").stat().st_ino
    with plot.paused(f"{WORK}; sync; pause") as result:
        assert snapshot(plot.tree, exact=True) == before
    assert (result.result().status, result.result().messages) == (0, ())
    assert (texts(plot.tree), plot.staged()) == (AFTER, [])
    assert (plot.tree / "link").stat().st_ino == inode


def test_the_program_sees_its_changes_and_a_failure_takes_them_back(plot_on, backend):
    plot = plot_on(backend)
    lay_out(plot.tree, FILES)
    before = snapshot(plot.tree, exact=True)
    done = plot.run(f"{WORK}; read link; read e/inner; read gone; exit 3")
    assert done.stdout == b"older\nin\nread gone: ENOENT\n"
    assert (done.status, done.messages) == (3, (ROLLED_BACK,))
    assert (snapshot(plot.tree, exact=True), plot.staged()) == (before, [])


def test_a_time_out_rolls_back(plot):
    never, held = os.pipe()
    try:
        done = plot.run("write new n; pause", stdin=never, timeout=1)
    finally:
        os.close(never)
        os.close(held)
    assert (done.status, texts(plot.tree), plot.staged()) == (124, {}, [])


def test_a_dry_run_says_what_would_change(plot, command):
    lay_out(plot.tree, FILES)
    before = snapshot(plot.tree, exact=True)
    done = plot.run(f"{WORK}; write temporary t; remove temporary", dry_run=True)
    assert [line.replace(f"{plot.tree}/", "") for line in done.messages] == [
        "would change a",
        "would remove d/",
        "would remove d/inner",
        "would create e/",
        "would create e/inner",
        "would remove gone",
        "would create link",
        "would create new",
    ]
    flags = ["run", "--transaction", "--dry-run", "--write", plot.tree, "--state", plot.state]
    idle = command(*flags, plot.program, "read", "tree/a", "")
    assert (idle.stdout, idle.stderr) == (b"old\n", b"minibox: nothing would change\n")
    assert (done.status, idle.returncode, snapshot(plot.tree, exact=True)) == (0, 0, before)


def test_a_policy_is_shown_each_change_and_its_contents(plot):
    lay_out(plot.tree, FILES)
    os.link(plot.tree / "a", plot.tree / "twin")
    seen = {}

    def look(changes):
        for each in changes:
            text = each.contents and Path(each.contents).read_text()
            kind = stat.filemode(each.mode)[0]
            seen[os.path.relpath(each.path)] = (each.kind, kind, each.size, each.target, text)
        return minibox.Verdict.ALLOW

    assert plot.run(f"read twin; {WORK}", policy=Judge(look)).status == 0
    assert seen == {
        "a": ("changed", "-", 5, None, "older"),
        "twin": ("changed", "-", 5, None, "older"),
        "d": ("removed", "d", 0, None, None),
        "d/inner": ("removed", "-", 2, None, None),
        "e": ("created", "d", 0, None, None),
        "e/inner": ("created", "-", 2, None, "in"),
        "gone": ("removed", "-", 1, None, None),
        "link": ("created", "l", 0, "a", None),
        "new": ("created", "-", 1, None, "n"),
    }
    assert texts(plot.tree) == AFTER | {"twin": "older"}


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (lambda changes: minibox.Verdict.DENY, "the policy refused the commit"),
        (lambda changes: minibox.Verdict.KILL, "the policy stopped the program at the commit"),
        (lambda changes: None, "not a minibox.Verdict"),
        (lambda changes: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_policy_that_does_not_agree_rolls_back(plot, decide, cause):
    done = plot.run("write new n", policy=Judge(decide))
    assert (done.status, done.messages[1:], texts(plot.tree)) == (123, (ROLLED_BACK,), {})
    assert cause in done.messages[0]


def test_so_does_one_that_hangs(plot):
    over = threading.Event()
    policy = Judge(lambda changes: over.wait() and minibox.Verdict.ALLOW)
    policy.patience = 0.2
    done = plot.run("write new n", policy=policy)
    over.set()
    assert (done.status, texts(plot.tree), plot.staged()) == (123, {}, [])
    assert "did not answer within 0.2 s, at the commit" in done.messages[0]


def test_flags_that_need_a_transaction_say_so(plot):
    with pytest.raises(minibox.MiniBoxError, match="--dry-run needs --transaction"):
        plot.run("write new n", transaction=None, dry_run=True)
    rules = plot.manifest('[[rules]]\ndeny = "unlink"')
    with pytest.raises(minibox.MiniBoxError, match="rules need --transaction"):
        plot.run("write new n", transaction=None, manifest=rules)
    assert texts(plot.tree) == {}


def test_an_installer_that_touches_a_forbidden_file_leaves_no_trace(tmp_path, backend):
    try_installer(tmp_path, backend)
