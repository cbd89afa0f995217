"""The interface of a lying OS. docs/lying-os.md has its examples."""

import os
import threading

import pytest

import minibox

ECHO = ["/bin/busybox", "echo", "hello"]


def run(lie, command=ECHO, **options):
    return minibox.run(command, os=lie, capture_output=True, **options)


def test_it_sees_each_call_with_its_parameters_and_leaves_no_descriptor():
    seen = []

    def note(reply):
        if reply.name == "write":
            seen.append((repr(reply), reply.number("handle"), bytes(reply.view("data"))))

    run(lambda reply: None)
    before = os.listdir("/proc/self/fd")
    assert run(note).stdout == b"hello\n"
    assert seen == [("<Reply to write: 6>", 1, b"hello\n")]
    for thread in threading.enumerate():
        if thread.name == "minibox-os":
            thread.join()
    assert len(os.listdir("/proc/self/fd")) <= len(before)


def test_the_largest_reply_crosses_whole():
    def fill(reply):
        if reply.name == "read":
            reply.result = len(reply.view("data"))
            reply.view("data")[:] = b"x" * reply.result

    done = run(fill, ["/bin/busybox", "dd", "bs=128k", "count=1"], stdin=b"")
    assert done.stdout == b"x" * (128 << 10)


def test_a_deed_that_a_policy_denies_can_be_passed_off_as_done(tmp_path):
    class Idle(minibox.Policy):
        def check(self, call):
            return minibox.Verdict.DENY if call.name == "mkdir" else minibox.Verdict.ALLOW

    def pretend(reply):
        if reply.name == "mkdir":
            reply.result = 0

    command = ["/bin/busybox", "mkdir", tmp_path / "new"]
    assert run(pretend, command, write=tmp_path, policy=Idle()).status == 0
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("lie", "error", "message"),
    [
        (lambda reply: reply.view("data"), KeyError, "`start` has no view 'data'; it has start"),
        (lambda reply: reply.number("start"), KeyError, "no number 'start'; it has none"),
        (lambda reply: setattr(reply, "result", 1 << 64), ValueError, "does not fit in 64 bits"),
        (lambda reply: os.read(-1, 1), OSError, "Bad file descriptor"),
        ("linux", TypeError, "os must be a function"),
    ],
)
def test_a_mistake_in_the_function_is_raised_by_run(lie, error, message):
    with pytest.raises(error, match=message):
        run(lie)


def test_a_function_that_hangs_does_not_outlast_the_timeout():
    released = threading.Event()
    try:
        assert run(lambda reply: released.wait(), timeout=0.2).status == 124
    finally:
        released.set()


def test_other_backends_are_refused():
    with pytest.raises(minibox.MiniBoxError, match="only the model backend"):
        run(lambda reply: None, backend="kvm")
