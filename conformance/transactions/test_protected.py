"""A protected folder and its anchor move together, and only at the commit."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

import minibox
from conformance.transactions.killing import killed
from conformance.transactions.rig import snapshot
from conformance.transactions.vault import in_vault, try_aborts


def test_a_protected_folder_reopens_after_an_abort(plot_on, backend):
    try_aborts(plot_on(backend))


def test_a_folder_that_a_failure_would_have_made_is_not_left(plot):
    assert in_vault(plot).run("write vault/a one; sync; exit 1").status == 1
    assert os.listdir() == []
    assert plot.run("read vault/a", transaction=False).stdout == b"read vault/a: ENOENT\n"


def test_the_anchor_stays_until_the_commit_and_then_refuses_the_old_files(plot):
    in_vault(plot).run("write vault/a one", transaction=False)
    shutil.copytree("vault", "old")
    anchors = (plot.state / "anchors").read_bytes()
    with plot.paused("write vault/a two; sync; pause"):
        assert (plot.state / "anchors").read_bytes() == anchors
        assert plot.run("read vault/a", transaction=False).status == 125
        with pytest.raises(minibox.MiniBoxError, match="vault: the folder is in use"):
            plot.run("read vault/a")
    assert plot.run("read vault/a").stdout == b"two\n"
    shutil.rmtree("vault")
    os.rename("old", "vault")
    assert plot.run("read vault/a").status == 122


def test_what_was_rolled_back_cannot_be_passed_off_and_shares_no_nonce(plot):
    in_vault(plot).run("write vault/a one", transaction=False)
    attempts = []

    class Thief(minibox.Policy):
        def check_commit(self, changes):
            attempts.append({c.path: Path(c.contents).read_bytes() for c in changes if c.contents})
            return minibox.Verdict.DENY

    for _ in range(2):
        assert plot.run("write vault/a two", policy=Thief()).status == 123
    # The file's one block holds the same text both times, so one nonce would give one ciphertext.
    blocks = [{data[:4096] for data in attempt.values()} for attempt in attempts]
    assert len(blocks[0]) > 1
    assert blocks[0].isdisjoint(blocks[1])
    for path, data in attempts[0].items():
        Path(path).write_bytes(data)
    assert plot.run("read vault/a", transaction=False).status == 122


def test_two_transactions_on_two_folders_keep_each_other_s_anchors(plot):
    in_vault(plot)
    with plot.paused("write vault/a one; pause"):
        assert plot.run("write second/a two", protect="second").status == 0
    assert plot.run("read vault/a").stdout == b"one\n"
    assert plot.run("read second/a", protect="second").stdout == b"two\n"


@pytest.mark.slow
def test_a_kill_at_every_step_leaves_it_openable(plot):
    in_vault(plot).run("write vault/a 0", transaction=False)
    last, outcomes = 0, []
    for count in itertools.count(1):
        before = snapshot(plot.tree)
        if not killed(lambda count=count: plot.run(f"write vault/a {count}"), count):
            break
        done = plot.run("read vault/a", transaction=False)
        assert (done.status, int(done.stdout) in (last, count)) == (0, True), done.messages
        last = int(done.stdout)
        outcomes.append(last == count)
        assert outcomes[-1] or snapshot(plot.tree) == before
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 2
