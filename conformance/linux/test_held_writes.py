"""Writes that are held back: when they are, and that nobody can tell."""

import errno
import resource
import signal
import struct
import time
from dataclasses import replace

import pytest

import minibox
from minibox._abi.osrecords import HELD_WRITES, Start, StatFs
from minibox._backends.base import Launch

RECORDS = 1000
EXPECTED = b"".join(struct.pack("<i", number) for number in range(RECORDS))
PROGRAM = """#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int fd = open(argv[1], O_WRONLY | O_CREAT | (strcmp(argv[2], "synced") ? 0 : O_DSYNC), 0600);
    for (int number = 0; number < 1000; number++)
        if (write(fd, &number, 4) != 4)
            return printf("%d: %d", number, errno), 1;
    if (!strcmp(argv[2], "far"))
        printf("%zd", pwrite(fd, "x", 1, 1L << 40));
    if (!strcmp(argv[2], "tell"))
        write(1, "written", 7);
    if (!strcmp(argv[2], "crash"))
        *(volatile int *)8 = 0;
    while (!strcmp(argv[2], "spin"))
        ;
    return 0;
}"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def run(compiled, file):
    def run(then, **options):
        command = [compiled(PROGRAM), file, then]
        return minibox.run(command, write=file, capture_output=True, **options)

    return run


class Disk:
    """Renews the offer that a lying OS starts without, and fails the writes that it is told to."""

    def __init__(self, free=1 << 40, fails=lambda reply: False):
        self.free, self.fails, self.handles = free, fails, []
        self.looks = 0

    def __call__(self, reply):
        if reply.name == "start":
            view = reply.view("start")
            view[:] = replace(Start.unpack(view), takes_held_writes=1).pack()
        elif reply.name == "statfs":
            self.looks += 1
            reply.view("statfs")[:] = StatFs(available_blocks=self.free, fragment_size=1).pack()
        elif reply.name == "write":
            self.handles.append(reply.number("handle"))
            if self.fails(reply):
                reply.result = -errno.ENOSPC


def test_a_burst_crosses_in_few_calls(run, file):
    assert run("exit", os=(disk := Disk())).status == 0
    assert HELD_WRITES in disk.handles
    assert len(disk.handles) < RECORDS / 10
    assert file.read_bytes() == EXPECTED


@pytest.mark.parametrize(("then", "status"), [("exit", 0), ("crash", 128 + signal.SIGSEGV)])
def test_nothing_is_lost_at_the_end(run, file, backend, then, status):
    assert run(then, backend=backend).status == status
    assert file.read_bytes() == EXPECTED


def test_the_writes_of_a_program_that_only_computes_arrive(started, compiled, file):
    file.touch()
    box = started("--write", file, compiled(PROGRAM), file, "spin")
    deadline = time.monotonic() + 60
    while file.read_bytes() != EXPECTED and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (file.read_bytes(), box.poll()) == (EXPECTED, None)


def test_a_failure_ends_the_box_before_it_does_anything_else(run):
    done = run("tell", os=Disk(fails=lambda reply: reply.number("handle") == HELD_WRITES))
    assert (done.status, done.stdout) == (125, b"")
    assert done.messages[0].endswith("had been held back failed: No space left on device")


@pytest.mark.parametrize(("then", "free"), [("exit", 255 << 20), ("synced", 1 << 40)])
def test_an_error_reaches_its_call_on_a_tight_disk_or_a_synced_file(run, then, free):
    disk = Disk(free, fails=lambda reply: reply.number("offset") == 2000)
    assert run(then, os=disk).stdout == b"500: %d" % errno.ENOSPC


def test_a_write_far_beyond_the_others_gets_its_error(run):
    disk = Disk(fails=lambda reply: reply.number("offset") == 1 << 40)
    assert run("far", os=disk).stdout == b"-1"


def test_writes_up_to_the_largest_size_get_their_error(compiled, file):
    source = PROGRAM.replace("for (int", "lseek(fd, (1L << 32) - 2000, SEEK_SET);\nfor (int")
    disk = Disk(fails=lambda reply: reply.number("offset") == 1 << 32)
    done = minibox.run([compiled(source), file, "exit"], write=file, os=disk, capture_output=True)
    assert done.stdout == b"500: %d" % errno.ENOSPC


def test_scattered_writes_count_for_their_blocks(compiled, file):
    source = PROGRAM.replace("< 1000", "< 8192").replace(
        "write(fd, &number, 4)", "pwrite(fd, &number, 4, number * 4096)"
    )
    assert (
        minibox.run([compiled(source), file, "exit"], write=file, os=(disk := Disk())).status == 0
    )
    # They take 32 MiB, and the room is looked at for each 16.
    assert disk.looks > 2


def test_a_guests_broker_is_told_of_a_transaction():
    launch = Launch(b"", 1 << 20, (None, None, None))
    assert b"--single-writes" not in launch.broker_flags()
    assert b"--single-writes" in replace(launch, staging=b"somewhere").broker_flags()


def test_a_limit_of_the_callers_reaches_its_call(command, compiled, backend):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))

    source = PROGRAM.replace("for (int", "lseek(fd, (1 << 30) - 2000, SEEK_SET);\nfor (int")
    words = ("run", "--backend", backend, "--write", ".", compiled(source), "records", "exit")
    assert command(*words, preexec_fn=limit).stdout == b"500: %d" % errno.EFBIG


def test_a_policy_a_trace_and_a_lying_os_see_each_write(run, backend, tmp_path):
    class Quota(minibox.Policy):
        left = 500

        def check(self, call):
            self.left -= call.name == "write" and call.path is not None
            is_over = self.left < 0 and call.name == "write" and call.path
            return minibox.Verdict.DENY if is_over else minibox.Verdict.ALLOW

    assert run("exit", backend=backend, policy=Quota()).stdout == b"500: %d" % errno.EACCES
    run("exit", backend=backend, trace=tmp_path / "trace")
    assert (tmp_path / "trace").read_text().count('"write"') == RECORDS
    names = []
    run("exit", os=lambda reply: names.append(reply.name))
    assert names.count("write") == RECORDS
