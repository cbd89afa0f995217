"""The command, as a user meets it."""

import hashlib
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

BUSYBOX = "/bin/busybox"
CRASH = """
__attribute__((noinline)) int explode(volatile int *p) { return *p = 0x5ec2e7; }
int main(void) { return explode((int *)0xdead0) + 1; }
"""
HOG = """
#include <stdlib.h>
#include <string.h>
char *volatile block;
int main(void) { while ((block = malloc(1 << 20))) memset(block, 1, 1 << 20); }
"""


@pytest.fixture
def run(command, backend):
    return lambda *arguments, **options: command("run", "--backend", backend, *arguments, **options)


def test_the_first_example(run, tmp_path):
    (tmp_path / "words.txt").write_bytes(b"words\n")
    done = run("--read", "words.txt", BUSYBOX, "sha256sum", "words.txt")
    digest = hashlib.sha256(b"words\n").hexdigest()
    assert (done.returncode, done.stdout.decode(), done.stderr) == (
        0,
        f"{digest}  words.txt\n",
        b"",
    )


def test_options_after_the_program_and_odd_bytes_are_the_programs(run):
    done = run("--env", b"K=\xff", "busybox", "echo", "--read", "--help", b"\xfe", "--", "")
    assert done.stdout == b"--read --help \xfe -- \n"


def test_streams_are_binary_safe(run):
    data = random.Random(1).randbytes(300_000)
    assert run(BUSYBOX, "cat", input=data).stdout == data


def test_streams_are_live(started):
    process = started(BUSYBOX, "cat")
    for line in (b"one\n", b"two\n"):
        process.stdin.write(line)
        assert process.stdout.read(100) == line


def test_a_closed_pipe_ends_the_program_quietly(started):
    process = started(BUSYBOX, "yes")
    process.stdout.read(1)
    process.stdout.close()
    process.stdout = None
    assert (process.wait(), process.stderr.read()) == (141, b"")


def test_a_full_disk_reaches_the_program(run):
    with open("/dev/full", "wb") as full:
        done = run(
            BUSYBOX, "cat", input=b"x", capture_output=False, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert b"No space left on device" in done.stderr


def test_closed_streams_stay_closed(backend):
    script = f'"$@" -m minibox run --backend {backend} {BUSYBOX} cat <&-'
    done = subprocess.run(["sh", "-c", script, "sh", sys.executable], capture_output=True)
    assert done.returncode == 1
    assert b"Bad file descriptor" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("script", ["echo up; while :; do :; done", "echo up; read line"])
def test_a_signal_leaves_no_process_behind(started, number, script):
    process = started(BUSYBOX, "sh", "-c", script)
    assert process.stdout.read(100) == b"up\n"
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    # The pipes reach their end only when the broker has gone too.
    assert (process.stdout.read(), process.stderr.read()) == (b"", b"")
    assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)


def test_an_endless_loop_ends_at_the_timeout_and_loses_no_output(run, tmp_path):
    script = "echo kept > out; while :; do :; done"
    done = run("--timeout", "1.5", "--write", "out", BUSYBOX, "sh", "-c", script)
    assert (done.returncode, done.stderr) == (124, b"minibox: timed out after 1.5 s\n")
    assert (tmp_path / "out").read_text() == "kept\n"


def test_past_the_memory_limit_the_program_is_killed(run, compiled):
    done = run("--memory", "16M", compiled(HOG))
    assert done.returncode == 137
    assert b"out of memory: the program was killed at the --memory limit of 16M" in done.stderr


def test_the_suggested_flags_make_a_denied_run_work(run, tmp_path):
    (tmp_path / "my notes").write_text("b\na\n")
    command, flags = [BUSYBOX, "sort", "-o", "sorted", "my notes"], []
    for _ in range(2):
        done = run(*flags, *command)
        assert done.returncode != 0
        flags += shlex.split(done.stderr.decode().splitlines()[-1].partition("add: ")[2])
    assert flags == ["--read", "my notes", "--write", "sorted"]
    assert run(*flags, *command).returncode == 0
    assert (tmp_path / "sorted").read_text() == "a\nb\n"


def test_a_run_that_succeeds_despite_a_denial_says_nothing(run):
    done = run(BUSYBOX, "test", "!", "-r", "/etc/passwd")
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_fault_report_names_the_symbol_and_holds_no_data(run, compiled):
    done = run(compiled(CRASH))
    assert done.returncode == 139
    pattern = r"minibox: the program ended with SIGSEGV: page fault in explode\+0x0 \(0x\w+\)\n"
    assert re.fullmatch(pattern, done.stderr.decode())


def test_debug_adds_the_address_registers_and_code(run, compiled):
    report = run("--debug", compiled(CRASH, "-static-pie")).stderr.decode()
    assert "page fault on 0xdead0 in explode+0x0" in report
    assert "rdi 00000000000dead0" in report
    assert "mov dword ptr [rdi], 0x5ec2e7" in report


def test_a_trace_has_calls_and_no_data(run, tmp_path):
    (tmp_path / "notes").write_text("private words\n")
    run("--trace", "trace", "--read", "notes", BUSYBOX, "head", "notes", "other")
    text = (tmp_path / "trace").read_text()
    opens = [entry for entry in map(json.loads, text.splitlines()) if entry["name"] == "open"]
    assert [(entry["path"], entry["error"], entry["refused"]) for entry in opens] == [
        (f"{tmp_path}/notes", None, None),
        (f"{tmp_path}/other", "EACCES", "grants"),
    ]
    assert "private" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 125, "Missing command"),
        ("run", 125, "no program"),
        ("run --raed x busybox", 125, "--read"),
        ("run --backend modle busybox", 125, "unknown backend 'modle'; did you mean 'model'?"),
        ("run --memory lots busybox", 125, "--memory: 'lots' is not a size"),
        ("run --memory 1M busybox", 125, "--memory"),
        ("run --timeout nan busybox", 125, "--timeout: 'nan' is not a number of seconds"),
        ("run --env HOME busybox", 125, "--env: 'HOME' is not a name with a value"),
        ("run --read absent busybox", 125, "--read absent: No such file"),
        ("run --trace absent/t busybox", 125, "--trace absent/t: No such file"),
        ("run --trace /dev/full busybox echo -n x", 125, "--trace /dev/full: No space"),
        ("run --policy absent.py busybox", 125, "policy absent.py: No such file"),
        ("run --manifest . busybox", 125, "manifest .: Is a directory"),
        ("run --state /dev/null/s busybox", 125, "folder /dev/null/s: Not a directory"),
        ("run --state /dev/null busybox", 125, "folder /dev/null: Not a directory; --state"),
        ("run /tmp", 126, "/tmp is a folder"),
        ("measure ./absent", 127, "./absent: not found"),
    ],
)
def test_misuse_gets_one_line(command, arguments, status, message):
    done = command(*arguments.split())
    (line,) = done.stderr.decode().splitlines()
    assert line.startswith("minibox: ")
    assert (message in line, done.returncode) == (True, status), line


def test_a_trace_never_overwrites_an_input(command, tmp_path):
    (tmp_path / "box.toml").write_text('program = "/bin/busybox"\n')
    assert command("run", "--manifest", "box.toml", "--trace", "./box.toml").returncode == 125
    assert (tmp_path / "box.toml").read_text() == 'program = "/bin/busybox"\n'


@pytest.mark.parametrize("flags", [["--trace"], ["--nonce", "00", "--attest"]])
def test_an_output_replaces_only_its_own_kind(command, tmp_path, flags):
    (tmp_path / "notes").write_text('{"name": "my-package"}')
    done = command("run", *flags, "notes", BUSYBOX, "echo")
    assert (done.returncode, done.stdout) == (125, b"")
    assert b"notes: it holds other data" in done.stderr
    assert (tmp_path / "notes").read_text() == '{"name": "my-package"}'
    assert [command("run", *flags, "new", BUSYBOX, "echo").returncode for _ in "12"] == [0, 0]


def test_a_protected_folder_says_why_there_is_no_root(command):
    environment = os.environ | {"XDG_STATE_HOME": "/dev/null"}
    done = command("run", "--protect", "vault", BUSYBOX, "true", env=environment)
    assert done.returncode == 125
    assert b"the state folder /dev/null/minibox: Not a directory" in done.stderr


def test_an_answer_that_cannot_be_written_is_a_failure(command):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    with open("/dev/full", "wb") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        done = command("sdk", env=environment, **streams)
    assert done.returncode == 125
    assert done.stderr == b"minibox: standard output: No space left on device\n"


def test_measure_prints_the_identity_alone(command):
    assert re.fullmatch(rb"[0-9a-f]{64}\n", command("measure", BUSYBOX, "true").stdout)


def test_backends_says_what_each_does_not_protect(command):
    listing = command("backends").stdout.decode()
    assert re.search(r"^model +available .*only from a simulated OS$", listing, re.MULTILINE)
    assert re.search(r"^kvm .*does not protect the program", listing, re.MULTILINE)


def test_without_kvm_auto_falls_back_and_kvm_says_why(tmp_path):
    hide = "[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm; "
    wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", hide + '"$@"', "sh"]
    if not Path("/dev/kvm").exists():
        wrapper = []
    elif subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespace in which to hide /dev/kvm")
    argv = [*wrapper, sys.executable, "-m", "minibox", "run"]
    done = subprocess.run([*argv, BUSYBOX, "echo", "hi"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"hi\n", b"")
    done = subprocess.run([*argv, "--backend", "kvm", BUSYBOX, "true"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (125, 1)
    assert b"/dev/kvm" in done.stderr
