"""Real gdb on real programs."""

import re
import shlex
import signal
import socket
import subprocess

import pytest

import minibox

pytestmark = pytest.mark.slow

PROGRAM = """#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static double half(int number) {
    double result = number / 2.0;
    return result;
}
static void *work(void *number) {
    printf("%g\\n", half((long)number));
    return NULL;
}
int main(int argc, char **argv) {
    pthread_t thread;
    char byte;
    pthread_create(&thread, NULL, work, (void *)7);
    pthread_join(thread, NULL);
    fflush(stdout);
    if (argc > 1 && read(0, &byte, 1) == 1)
        *(volatile int *)8 = byte;
    return 3;
}"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gdb")
    (folder / "p.c").write_text(PROGRAM)

    def build(linking):
        if not (folder / linking).exists():
            subprocess.run(
                ["gcc", "-g", linking, "p.c", "-o", f"./{linking}"], cwd=folder, check=True
            )
        return folder / linking

    return build


@pytest.fixture
def debugged(started):
    """Starts the box, and then gdb as the box says, with these commands."""
    debuggers = []

    def start(program, commands, address="0"):
        box = started("--debug", "--gdb", address, *program)
        said = box.stderr.readline().decode().removeprefix("minibox: waiting for: gdb ")
        script = [word for command in commands for word in ("-ex", command)]
        argv = ["gdb", "-nx", "-batch", *shlex.split(said), *script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        debuggers.append(subprocess.Popen(argv, stdin=subprocess.DEVNULL, **pipes))
        return box, debuggers[-1]

    yield start
    for debugger in debuggers:
        with debugger:
            debugger.kill()


def assert_in_order(text, *patterns):
    assert re.search(".*".join(patterns), text, re.DOTALL), text


@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_break_step_and_backtrace(debugged, build, linking):
    commands = "break half; continue; backtrace; info threads; next; print result; "
    commands += "set var result = 9.25; delete; print half(1); finish; "
    commands += "break fflush; continue; backtrace; stepi; continue"
    box, gdb = debugged([build(linking)], commands.split("; "))
    assert_in_order(
        gdb.communicate()[0],
        r"Breakpoint 1, half \(number=7\) at p.c:5",
        r"#1 +0x\w+ in work \(number=0x7\) at p.c:9",
        r"1 +Thread 1000 .*\* 2 +Thread 1001",
        r"6\s+return result;\n\$1 = 3.5\n\$2 = 0.5",
        r"Value returned is \$3 = 9.25",
        r"#0 .*fflush.*#1 +0x\w+ in main \(argc=1, argv=0x\w+\) at p.c:17",
        r"exited with code 03",
    )
    assert (*box.communicate(), box.returncode) == (b"9.25\n", b"", 3)


def test_an_interrupt_and_then_a_crash(debugged, build, tmp_path):
    commands = ["continue", "backtrace", "echo going on\\n", "continue", "continue"]
    box, gdb = debugged([build("-static"), "wait"], commands, f"unix:{tmp_path}/socket")
    assert box.stdout.readline() == b"3.5\n"
    gdb.send_signal(signal.SIGINT)
    assert_in_order("".join(iter(gdb.stdout.readline, "going on\n")), "signal SIGINT", "in main")
    box.communicate(b"x")
    crash = ("received signal SIGSEGV", r"at p.c:19", "terminated with signal SIGSEGV")
    assert_in_order(gdb.communicate()[0], *crash)
    assert box.returncode == 128 + signal.SIGSEGV
    assert not (tmp_path / "socket").exists()


@pytest.mark.parametrize(("last", "status"), [("detach", 3), ("kill", 128 + signal.SIGKILL)])
def test_gdb_leaves(debugged, build, last, status):
    box, _ = debugged([build("-static")], ["break main", "continue", last])
    assert box.wait() == status


def test_nonsense_is_refused_and_the_program_goes_on_without_gdb(started):
    box = started("--debug", "--gdb", "0", "/bin/busybox", "echo", "done")
    port = int(re.search(rb":(\d+)'", box.stderr.readline())[1])
    with socket.create_connection(("127.0.0.1", port)) as peer:
        for packet in (
            b"m",
            b"mzz,1",
            b"m0,8",
            b"M0,1:cc",
            b"Mffffffffffffffff,2:cccc",
            b"G00",
            b"T9",
        ):
            peer.sendall(b"$%s#00" % packet)
            assert peer.recv(8, socket.MSG_WAITALL) == b"+$E01#a6", packet
    assert (*box.communicate(), box.returncode) == (b"done\n", b"", 0)


def test_the_last_packet_can_be_acknowledged_late(started, tmp_path):
    box = started("--debug", "--gdb", f"unix:{tmp_path}/socket", "/bin/busybox", "false")
    box.stderr.readline()
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(f"{tmp_path}/socket")
        peer.sendall(b"$vCont;c#00")
        assert b"".join(iter(lambda: peer.recv(64), b"")) == b"+$W01#b8"
        peer.sendall(b"+")
    assert box.wait() == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gdb 0", "--gdb needs --debug"),
        ("--debug --gdb 0 --backend qemu", "--gdb needs model or kvm"),
        ("--debug --gdb 0.0.0.0:0", "the host must be a loopback one"),
        ("--debug --gdb 70000", "it must be PORT, 127.0.0.1:PORT or unix:PATH"),
        ("--debug --gdb unix:absent/socket", "No such file or directory"),
    ],
)
def test_misuse_is_named(command, flags, message):
    done = command("run", *flags.split(), "/bin/busybox", "true")
    assert done.returncode == 125
    assert message in done.stderr.decode()


@pytest.mark.parametrize("debug", [False, True])
def test_only_a_debug_image_offers_itself_to_a_debugger(debug):
    names = []
    minibox.run(["/bin/busybox", "true"], debug=debug, os=lambda reply: names.append(reply.name))
    assert ("debug" in names) == debug
