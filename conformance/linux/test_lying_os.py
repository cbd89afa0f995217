"""`replies`: the real runtime against an OS that lies, by rewriting the raw parameter buffer."""

import errno
import itertools
import signal
import struct
from dataclasses import replace

import pytest

import minibox
from minibox._abi.oscalls import OS_CALLS
from minibox._abi.osrecords import HANDLES, Opened, Report, Start, Stat, Time
from minibox._broker import Linux

BUSYBOX = "/bin/busybox"
PRELUDE = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
"""


def liar(**lies):
    """An OS with a function for each call that it lies about."""
    return lambda reply: reply.name in lies and lies[reply.name](reply)


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("some notes\n")
    (tmp_path / "link").symlink_to("notes")

    def run(command, **lies):
        options = {"write": ".", "capture_output": True, "timeout": 120}
        return minibox.run(command, stdin=b"", os=liar(**lies), **options)

    return run


def result(value):
    def lie(reply):
        reply.result = value

    return lie


def contents(name, data):
    def lie(reply):
        reply.view(name)[: len(data)] = data

    return lie


def answer(name, data):
    return lambda reply: (contents(name, data)(reply), result(len(data))(reply))


def entry(name, length=24, room=5):
    """The end of the listing is left true, so that a runtime which believes this one ends too."""
    lie = answer("entries", struct.pack(f"<QQHB{room}s", 1, 1, length, 8, name))
    return lambda reply: reply.result and lie(reply)


ERRNO, RESULT, CONTENTS = "an errno that", "an impossible result", "contents that"
LIES = {
    "more read than asked": ("cat notes", "read", result(1 << 20), RESULT),
    "more written than given": ("echo hi", "write", result(4), RESULT),
    "a negative number that is no errno": ("echo hi", "write", result(-5000), RESULT),
    "a result where there is none": ("mkdir new", "mkdir", result(1), RESULT),
    "an errno of another call": ("cat notes", "read", result(-errno.ECHILD), ERRNO),
    "the errno that restarts a call": ("cat notes", "read", result(-512), ERRNO),
    "an interruption": ("cat notes", "open", result(-errno.EINTR), ERRNO),
    "a handle that is in use": ("cat notes", "open", result(1), RESULT),
    "a handle past the last": ("cat notes", "open", result(HANDLES), RESULT),
    "a handle of no class": ("cat notes", "open", contents("opened", Opened().pack()), CONTENTS),
    "a negative size": (
        "stat notes",
        "stat",
        contents("stat", Stat(size=1 << 63).pack()),
        CONTENTS,
    ),
    "a long second": ("date", "clock", contents("time", Time(0, 10**9).pack()), CONTENTS),
    "a NUL in a target": ("readlink link", "readlink", answer("target", b"a\0b"), CONTENTS),
    "a long target": ("readlink link", "readlink", result(5000), RESULT),
    "a relative directory": ("pwd", "locate", answer("path", b"here"), CONTENTS),
    "a slash in a name": ("ls", "readdir", entry(b"a/b"), CONTENTS),
    "a name with no end": ("ls", "readdir", entry(b"abcde"), CONTENTS),
    "a name of 256 bytes": ("ls", "readdir", entry(b"n" * 256, 280, room=261), CONTENTS),
    "an empty name": ("ls", "readdir", entry(b""), CONTENTS),
    "a record past the end": ("ls", "readdir", entry(b"a", 32), CONTENTS),
    "a record of no length": ("ls", "readdir", entry(b"a", 0), CONTENTS),
    "an error where there can be none": ("true", "start", result(-errno.EIO), ERRNO),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_reply_outside_its_contract_stops_the_box_and_names_the_call(box, lie):
    command, call, rewrite, breach = LIES[lie]
    done = box([BUSYBOX, *command.split()], **{call: rewrite})
    assert done.status == 122
    assert done.messages[0].startswith(
        f"the OS broke a contract: it answered `{call}` with {breach}"
    )


def test_bytes_past_the_count_or_with_an_error_never_arrive(box, compiled):
    source = """int main(void) {
        char text[9] = "--------";
        struct stat status = { .st_size = 7 };
        long count = read(0, text, 8);
        stat("notes", &status);
        printf("%ld %s %ld", count, text, status.st_size);
    }"""

    def read(reply):
        reply.view("data")[:] = b"abcdefgh"
        reply.result = 2

    done = box([compiled(PRELUDE + source)], read=read, stat=result(-errno.EIO))
    assert (done.status, done.stdout) == (0, b"2 ab------ 7")


def test_a_position_at_its_limit_does_not_become_an_errno(box, compiled):
    source = """int main(void) {
        int file = open("notes", O_RDWR);
        char text[8] = "";
        lseek(file, 0, SEEK_END);
        printf("%d ", read(file, text, 8) == -1 && errno == EINVAL);
        printf("%d ", write(file, text, 8) == -1 && errno == EINVAL);
        printf("%lx", lseek(file, 0, SEEK_CUR));
    }"""
    lies = {"seek": result((1 << 63) - 2), "read": result(8)}

    def write(reply):
        reply.result = len(reply.view("data"))

    done = box([compiled(PRELUDE + source)], write=write, **lies)
    assert done.stdout == b"1 1 7ffffffffffffffe"


def test_memory_that_the_os_only_claims_to_give_is_noticed(compiled):
    source = "char big[1 << 26]; int main(void) { memset(big, 1, sizeof(big)); return big[9]; }"
    done = minibox.run(
        [compiled(PRELUDE + source)], os=liar(memory=result(0)), memory="8M", timeout=120
    )
    assert done.messages == (
        "the OS broke a contract: it answered `memory` with an impossible result",
    )


def test_time_ids_and_randomness_are_not_the_oss(box, compiled):
    source = """int main(void) {
        struct timespec before, after, date;
        long one, two;
        clock_gettime(CLOCK_MONOTONIC, &before);
        clock_gettime(CLOCK_REALTIME, &date);
        if (before.tv_sec >= 1L << 31)
            return 1;
        usleep(100000);
        clock_gettime(CLOCK_MONOTONIC, &after);
        getrandom(&one, sizeof(one), 0);
        read(open("/dev/urandom", O_RDONLY), &two, sizeof(two));
        long slept = (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec;
        printf("%d %d ", date.tv_sec >= 1L << 32, after.tv_sec < 1L << 31);
        printf("%d %d %d", slept >= 100000000, one != two, getpid());
    }"""

    allowed = {"start", "memory", "clock", "wait", "stat", "control", "write", "locate"}
    lies = {call.name: result(-4095) for call in OS_CALLS if call.name not in allowed}
    lie = liar(clock=contents("time", Time(1 << 32, 0).pack()), **lies)

    class Hasty(Linux):
        def poll(self, watched, nanoseconds):
            return super().poll(watched, 0)

        def replied(self, call, buffer):
            lie(minibox.Reply(buffer))

    done = minibox.run([compiled(PRELUDE + source)], os=Hasty(), capture_output=True)
    assert (done.status, done.stdout) == (0, b"1 1 1 1 1000")


def test_what_the_program_inherits_changes_nothing_else_that_it_starts_with(box, compiled):
    """`start` is the only call before `main`, so the only way in for a false CPU or process."""
    source = """#include <cpuid.h>
    #include <signal.h>
    #include <sys/auxv.h>
    static void show_frame(int number, siginfo_t *info, void *context) {
        printf("%ld ", (char *)info - (char *)((ucontext_t *)context)->uc_mcontext.fpregs);
    }
    int main(void) {
        unsigned eax, ebx, ecx, edx;
        __cpuid_count(7, 0, eax, ebx, ecx, edx);
        sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = show_frame }, NULL);
        raise(SIGUSR1);
        printf("%x %x %lx %d %d, %d", ebx, ecx, getauxval(AT_HWCAP), getpid(), gettid(), getuid());
    }"""

    def stranger(reply):
        start = Start.unpack(reply.view("start"))
        ids = dict.fromkeys(["uid", "euid", "gid", "egid"], 77)
        limits = dict.fromkeys(["memory_limit", "reserve_limit"], 1 << 50)
        reply.view("start")[:] = replace(start, **ids, **limits, nonce=b"\xff" * 32).pack()

    program = compiled(PRELUDE + source)
    facts, _ = box([program]).stdout.split(b", ")
    assert box([program], start=stranger).stdout == facts + b", 77"


@pytest.mark.parametrize("debug", [False, True])
def test_the_os_gets_registers_in_a_fault_report_only_in_debug_mode(compiled, debug):
    source = 'int main(void) { __asm__("mov $0x5ec2e7, %r12; ud2"); }'
    reports = []
    os = liar(report=lambda reply: reports.append(Report.unpack(reply.view("report"))))
    assert minibox.run([compiled(source)], os=os, debug=debug).status == 128 + signal.SIGILL
    (report,) = reports
    assert ((0x5EC2E7).to_bytes(8, "little") in report.pack()) == debug


def test_an_early_return_ends_no_timed_wait(compiled):
    """The OS returns at once from the first waits, and only later tells of the input's end."""
    source = "int main(void) { return poll(&(struct pollfd){ 0, POLLIN }, 1, 1000000); }"
    waits = itertools.count()

    class Hasty(Linux):
        def poll(self, watched, nanoseconds):
            return super().poll(watched, 0) if next(waits) > 20 else [0] * len(watched)

    assert minibox.run([compiled(PRELUDE + source)], stdin=b"", os=Hasty()).status == 1


def test_false_readiness_takes_no_lock(compiled):
    source = """static sem_t never;
    static void *take(void *unused) { sem_wait(&never); _exit(9); }
    int main(void) {
        pthread_t thread;
        sem_init(&never, 0, 0);
        pthread_create(&thread, NULL, take, NULL);
        for (int i = 0; i < 20; i++)
            if (poll(&(struct pollfd){ 0, POLLPRI }, 1, -1) != 1 || usleep(1000))
                return 1;
    }"""

    class Eager(Linux):
        def poll(self, watched, nanoseconds):
            return [events & 2 for _, events in watched]

    assert minibox.run([compiled(PRELUDE + source)], stdin=b"", os=Eager()).status == 0


@pytest.mark.parametrize("flags", ["-static", ""], ids=["static", "dynamic"])
def test_a_file_that_claims_to_be_another_cannot_reset_the_programs_data(box, compiled, flags):
    """Truncating a file drops the private pages of its mappings, so identities must not mix."""
    source = """long counter = 1;
    int main(void) {
        counter = 2;
        for (int i = 0; i < 300; i++)
            close(open("notes", O_WRONLY | O_TRUNC));
        printf("%ld", counter);
    }"""
    numbers = iter(range(1000))

    def impostor(reply):
        opened = Opened.unpack(reply.view("opened"))
        reply.view("opened")[:] = replace(opened, device=0, inode=next(numbers) % 100).pack()

    done = box([compiled(PRELUDE + source, flags)], open=impostor)
    assert (done.status, done.stdout) == (0, b"2")


def all_the_same_file(reply):
    if reply.name == "open" and reply.result >= 0:
        opened = Opened.unpack(reply.view("opened"))
        reply.view("opened")[:] = replace(opened, device=0, inode=0).pack()
    elif reply.name == "start":
        start = Start.unpack(reply.view("start"))
        streams = tuple(replace(each, device=0, inode=0) for each in start.streams)
        reply.view("start")[:] = replace(start, streams=streams).pack()


def test_output_that_claims_to_be_a_mapped_file_is_attested_as_it_was_written(box, compiled):
    """A write drops the pages that show its file, and these are the very bytes to hash."""
    source = """int main(void) {
        return write(1, mmap(NULL, 4096, PROT_READ, MAP_SHARED, open("notes", 0), 0), 11) != 11;
    }"""
    options = {"read": ".", "attest": "evidence", "nonce": "01", "capture_output": True}
    done = minibox.run([compiled(PRELUDE + source)], os=all_the_same_file, **options)
    assert done.status == 0
    known = {"nonce": "01", "identity": done.identity, "root": minibox.root(backend="model")}
    assert minibox.verify("evidence", stdout=b"some notes\n", **known).status == 0


def test_storage_that_claims_to_be_a_mapped_file_drops_no_page(box, compiled):
    source = """int main(void) {
        char *own = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("notes", 0), 0);
        int secret = creat("vault/secret", 0600);
        *own = '!';
        for (int i = 0; i < 2; i++)
            write(secret, own, 11), fsync(secret);
        return *own;
    }"""
    options = {"read": "notes", "protect": "vault", "state": "state"}
    done = minibox.run([compiled(PRELUDE + source)], os=all_the_same_file, **options)
    assert done.status == ord("!")
