"""The password checker, with its C host and its Python host."""

import io
import os
import runpy
import subprocess
from pathlib import Path

import pytest

from conformance.guest import shell

EXAMPLE = Path(__file__).parents[2] / "runtime/examples/password_checker"
ALICE = ("alice", "correct horse", "the key is under the mat", "First pet", "Rex")
BOB = ("bob", "hunter2", "crème brûlée", "Home town", "Ur")


def enroll(fields, outcome):
    prompts = "user: password: secret: question: answer: "
    return ["enroll", *fields], f"enroll or login: {prompts}{outcome}\n"


def login(user, password, outcome, *answer):
    return ["login", user, password, *answer], f"enroll or login: user: password: {outcome}\n"


SESSIONS = (
    [
        enroll(ALICE, "enrolled"),
        enroll(BOB, "enrolled"),
        enroll(("alice", "mine now", "", "?", "!"), "not enrolled"),
        login("alice", ALICE[1], f"granted: {ALICE[2]}"),
        login("carol", ALICE[1], "wrong"),
        login("alice", BOB[1], "wrong"),
        login("alice", "", "wrong"),
        login("bob", "hunter", "wrong"),
        login("alice", "correct horse ", f"First pet: granted: {ALICE[2]}", "Rex"),
        login("alice", "again", "wrong"),
        login("bob", "hunter22", "wrong"),
        login("bob", "Hunter2", "Home town: locked", "Rex"),
        login("bob", BOB[1], "locked"),
        login("alice", ALICE[1], f"granted: {ALICE[2]}"),
    ],
    # Another load of the module opens the same files.
    [login("bob", BOB[1], f"granted: {BOB[2]}"), enroll(BOB, "not enrolled")],
)


def play(host, sessions=SESSIONS):
    """`host` turns the lines that are typed into what is shown."""
    for session in sessions:
        typed = "".join(f"{line}\n" for lines, _ in session for line in lines)
        assert host(typed) == "".join(shown for _, shown in session) + "enroll or login: "


def assert_sealed(files):
    assert len(files) > 2 * 3000
    assert not [field for field in (*ALICE[:4], *BOB[1:4]) if field.encode() in files]


def stored():
    return Path("passwords").read_bytes() + Path("questions").read_bytes()


@pytest.fixture
def python_host(where, made, monkeypatch, capsys):
    def host(typed):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        runpy.run_path(str(EXAMPLE / "host.py"))["main"](made / "checker.module", where)
        return capsys.readouterr().out

    return host


@pytest.fixture
def c_host(where, made):
    def host(typed):
        command = [made / "checker-host", made / "checker.module", where]
        return subprocess.check_output(command, input=typed, text=True)

    return host


def test_the_python_host(python_host):
    play(python_host)
    assert_sealed(stored())


@pytest.mark.on("model", "kvm")
def test_the_c_host_and_the_files_that_it_leaves_for_the_other(c_host, python_host):
    play(c_host)
    assert_sealed(stored())
    play(python_host, SESSIONS[1:])


@pytest.mark.on("qemu", "svm")
def test_the_c_host_as_the_re_in_the_guest(guest):
    def host(typed):
        return shell.run(
            guest, f"cd /tmp; printf '%s' '{typed}' | checker-host /bin/checker.module"
        )

    play(host)
    assert_sealed(bytes.fromhex(shell.run(guest, "cat /tmp/passwords /tmp/questions | xxd -p")))


@pytest.mark.on("qemu", *(["svm"] if "MINIBOX_EVERY_GUEST_TEST" in os.environ else []))
def test_the_c_host_boots_a_guest_once_for_all_its_calls(c_host, monkeypatch, tmp_path):
    # A state folder's TPM serves one machine at a time.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    play(c_host, SESSIONS[:1])
    assert_sealed(stored())
