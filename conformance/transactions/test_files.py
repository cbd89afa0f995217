"""What random calls in one folder do not reach: other file systems, sizes, locks, strangers."""

import errno
import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from conformance.transactions.rig import lay_out, snapshot, texts, words
from minibox._transaction import nodes


def test_a_grant_on_another_file_system_than_the_state(plot):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        far = Path(name)
        if far.stat().st_dev == plot.tree.stat().st_dev:
            pytest.skip("/dev/shm is on the file system of the scratch folders")
        lay_out(far, {"a": "old"})
        errands = f"append {far}/a er; mkdir {far}/d; write {far}/d/n n; link {far}/d/n {far}/m; "
        done = plot.run(f"{errands} rename {far}/m m; link {far}/a a", write=[far, plot.tree])
        assert done.stdout.decode() == f"rename {far}/m: EXDEV\nlink {far}/a: EXDEV\n"
        assert (done.status, texts(far)) == (0, {"a": "older", "d/n": "n", "m": "n"})
        assert (far / "m").samefile(far / "d/n")


def test_large_files_keep_their_holes(plot):
    with open("old", "wb") as file:
        file.seek(6 << 30)
        file.write(b"end")
    assert plot.run("write-far old x; write-far new y").status == 0
    for name, size, byte in (("old", (6 << 30) + 3, b"x"), ("new", (5 << 30) + 1, b"y")):
        with open(name, "rb") as file:
            assert os.pread(file.fileno(), 2, (5 << 30) - 1) == b"\0" + byte
        assert (os.stat(name).st_size, os.stat(name).st_blocks < 2048) == (size, True)


def test_a_file_keeps_its_other_names_and_extended_attributes(plot):
    lay_out(plot.tree, {"a": "old"})
    os.link("a", plot.folder / "outside")
    try:
        os.setxattr("a", "user.note", b"kept")
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    attributes = os.listxattr("a")
    assert plot.run("write a new").status == 0
    assert ((plot.folder / "outside").read_text(), os.listxattr("a")) == ("new", attributes)


def test_a_granted_name_can_be_made_replaced_and_removed(plot):
    lay_out(plot.tree, {"b": "old", "c": "old"})
    errands = "mkdir a; write a/x x; rename c b; write other o"
    done = plot.run(errands, write=["a", "b", "c"])
    assert (done.status, done.stdout) == (0, b"write other: EACCES\n")
    assert texts(plot.tree) == {"a/x": "x", "b": "old"}


def test_fifos_unnamed_files_and_sockets(plot_on, backend):
    plot = plot_on(backend)
    errands = "mkfifo pipe; write-late late text; serve socket; remove socket; serve socket"
    done = plot.run(errands, listen="unix:socket")
    assert (done.status, done.stdout, texts(plot.tree)) == (0, b"", {"late": "text"})
    assert (Path("pipe").is_fifo(), Path("socket").is_socket()) == (True, True)


def test_locks_hold_against_other_processes_after_a_write(plot_on, backend):
    plot = plot_on(backend)
    lay_out(plot.tree, {"a": "old"})
    with plot.paused("lock a new; pause"), open("a", "r+") as file:
        with pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        with pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1)
    assert texts(plot.tree) == {"a": "new"}


def test_an_ordinary_user_can_open_what_was_closed_and_close_it_again(plot, unprivileged):
    lay_out(plot.tree, {"d/a": "old", "d/b": "b"})
    os.chmod("d/a", 0o444)
    os.chmod("d", 0o555)
    errands = (
        "append d/a x; remove d/b; chmod d 755; chmod d/a 644; append d/a er; remove d/b; "
        "write d/c c; chmod d/c 0; read d/c; chmod d/a 400; chmod d 500"
    )
    box = [sys.executable, "-m", "minibox", "run", "--transaction", "--write=.", "--state=../state"]
    done = subprocess.run([*unprivileged, *box, plot.program, *words(errands)], capture_output=True)
    assert done.stdout == b"append d/a: EACCES\nremove d/b: EACCES\nread d/c: EACCES\n"
    modes = [os.stat(name).st_mode & 0o777 for name in ("d", "d/a", "d/c")]
    assert (done.returncode, done.stderr, modes) == (0, b"", [0o500, 0o400, 0])
    os.chmod("d/c", 0o600)
    assert texts(plot.tree) == {"d/a": "older", "d/c": "c"}


def test_past_its_limit_a_transaction_is_out_of_memory(plot, monkeypatch):
    monkeypatch.setattr(nodes, "NODE_LIMIT", 60)
    before = snapshot(plot.tree)
    churn = "; ".join(["write t t; remove t"] * 100)
    assert plot.run(churn).stdout == b""
    done = plot.run("; ".join([*(f"write {n} n" for n in range(60)), "exit 1"]))
    assert done.stdout.endswith(b"write 59: ENOMEM\n")
    assert snapshot(plot.tree) == before
