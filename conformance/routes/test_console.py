"""The console's two ends. guest/test_console.py has them joined by a monitor."""

import ctypes
import fcntl
import os
import random
import termios
from pathlib import Path

import pytest

import minibox
from conformance.targets import REPOSITORY, build_folder
from minibox._abi.console import BANNER
from minibox._routes import console

OURS, THEIRS = b"\x01" * 32, b"\x02" * 32
TRUE = ["/bin/busybox", "true"]


def banner(identity, code):
    return BANNER % (identity.hex().encode(), code)


def heard(pieces):
    conversation = console.Conversation(OURS)
    shown, answers = zip(*map(conversation.hear, pieces), strict=True)
    return b"".join(shown), b"".join(answers), conversation.is_open


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_launcher_answers_its_own_box_and_only_once(size):
    def outcome(data):
        return heard(data[at : at + size] for at in range(0, len(data), size))

    start = b"old words" + banner(THEIRS, b"aaaa")[:50] + banner(OURS, b"code") + b"Password: "
    assert outcome(start) == (b"Password: ", b"code", True)

    shown, answer, is_open = outcome(banner(THEIRS, b"aaaa") + b"Password: ")
    assert (answer, is_open, b"Password" in shown) == (b"", False, False)
    assert THEIRS.hex().encode() + b" asked for the console" in shown

    for second in (THEIRS, OURS):
        shown, answer, is_open = outcome(start + banner(second, b"next") + b"Again: ")
        assert (answer, is_open, b"Again" in shown) == (b"code", False, False)
    assert outcome(start + banner(THEIRS, b"next")[:3])[2] is False


@pytest.fixture
def terminal():
    ours, theirs = os.openpty()
    yield ours, theirs
    os.close(ours)
    os.close(theirs)


def test_a_backend_with_no_console_says_so_and_leaves_the_terminal_as_it_was(
    backend, manifest, command, terminal
):
    def adopt():
        fcntl.ioctl(terminal[1], termios.TIOCSCTTY, 0)

    before = termios.tcgetattr(terminal[1])
    arguments = ["run", "--backend", backend, "--manifest", manifest(streams={"*": "console"})]
    done = command(*arguments, *TRUE, start_new_session=True, preexec_fn=adopt)
    assert done.returncode == 125
    assert b"this monitor has none: it takes --backend qemu, svm or vmx" in done.stderr
    assert termios.tcgetattr(terminal[1]) == before


def test_a_console_needs_a_terminal(manifest, command):
    rules = manifest(paths={"/dev/tty": "console"})
    done = command("run", "--manifest", rules, *TRUE, start_new_session=True)
    assert (done.returncode, b"the console needs a terminal" in done.stderr) == (125, True)


def test_the_os_gets_no_stream_on_that_terminal(manifest, terminal):
    with pytest.raises(
        minibox.MiniBoxError, match="stdin would give the OS the console's terminal"
    ):
        minibox.run(TRUE, manifest=manifest(streams={"stdout": "console"}), stdin=terminal[1])


@pytest.fixture(scope="module")
def line(compiled):
    source = f'#include "{Path(__file__).with_name("line_driver.c")}"'
    folders = f"-I{REPOSITORY}/runtime/service -I{build_folder()}/include"
    library = ctypes.CDLL(compiled(source, f"-shared -fpic -ffreestanding -lc {folders}"))
    library.take.restype = library.type.restype = ctypes.c_long
    return library


def in_the_box(line, keys, off, on):
    buffer, echo, reads = ctypes.create_string_buffer(1 << 16), b"", []
    line.begin(off, on)
    for key in keys:
        echo += ctypes.string_at(buffer, line.type(key, buffer))
    while (size := line.take(buffer, ctypes.c_size_t(5))) >= 0:
        reads.append(buffer.raw[:size])
    return echo, reads


def on_linux(terminal, keys, off, on):
    """The last key is the only `$`, so whatever holds it is the last to come."""
    ours, theirs = terminal
    modes = termios.tcgetattr(theirs)
    modes[3] = modes[3] & ~off | on
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    os.write(ours, keys)
    reads, echo = [], b""
    while not b"".join(reads).endswith(b"$\n"):
        reads.append(os.read(theirs, 5))
    os.write(theirs, b"#")
    while not echo.endswith(b"#"):
        echo += os.read(ours, 1 << 16)
    return echo[:-1], reads


@pytest.mark.parametrize(
    ("off", "on"),
    [(0, 0), (termios.ECHO, 0), (termios.ECHO, termios.ECHONL), (termios.IEXTEN, 0)],
    ids=["usual", "no-echo", "newline-echo", "no-extensions"],
)
def test_editing_and_echo_are_those_of_linux(line, terminal, off, on):
    dice = random.Random(off + on)
    for _ in range(40):
        keys = bytes(dice.choices(b"aab_ .\x01\r\n\x7f\x7f\x15\x17\x04", k=40)) + b"$\n"
        assert in_the_box(line, keys, off, on) == on_linux(terminal, keys, off, on), keys


def test_a_line_that_is_too_long_can_still_be_ended(line):
    _, reads = in_the_box(line, b"x" * 5000 + b"\x7fy\r", 0, 0)
    assert b"".join(reads) == b"x" * 4094 + b"y\n"
