"""What the launcher is asked and told, and what its answers do."""

import errno
import os
import signal

import pytest

from conformance.brokers import wire
from conformance.brokers.rig import Ended
from conformance.brokers.twins import HERE
from conformance.brokers.wire import Event
from minibox._abi.channel import SIGNAL_HINT, Answer, MessageKind, Refusal
from minibox._abi.monitor import Kind, Stop
from minibox._abi.oscalls import OS_CALLS, Audience
from minibox._abi.osrecords import NO_TIMEOUT

QUESTION, CALL = MessageKind.QUESTION, MessageKind.CALL
LAYOUT = {"home/rw/file": "file", "home/rw/link": "->file", "home/secret": "secret"}


def answer_with(box, answer):
    for rig in box.rigs:
        rig.policy = lambda _: answer


def assert_dismissed(box):
    ending = box.finish()
    assert [kind for kind, _ in ending.messages] == [MessageKind.IDENTITY]
    assert ending.hypercalls[-1] == ("destroy",)


def test_the_policy_is_asked_about_every_call_that_is_the_programs(twins):
    box = twins(LAYOUT, write=["rw"], ask=True)
    answer_with(box, Answer.DENY)
    for call in OS_CALLS:
        values = [
            99 if each.kind is Kind.INTEGER else bytes(each.sizes[0])
            for each in call.arguments
            if not (each.kind is Kind.IN and each.limit is None)
        ]
        reply = box.call(call.name, *values)
        if call.audience is Audience.POLICY:
            assert [event.kind for event in reply.events] == [QUESTION, CALL]
            assert reply.outcome == "POLICY"
        else:
            assert reply.events == []
            assert reply.result != -errno.EACCES


def test_it_is_not_asked_about_calls_that_it_does_not_want(twins):
    unasked = sum(1 << call.number for call in OS_CALLS if call.name != "mkdir")
    box = twins(LAYOUT, write=["rw"], ask=True, unasked=unasked)
    answer_with(box, Answer.DENY)
    assert box.call("mkdir", HERE, "rw/new", 0o777).outcome == "POLICY"
    reply = box.call("unlink", HERE, "rw/file")
    assert (reply.result, reply.events) == (0, [])


def test_a_question_has_resolved_paths_and_the_fields_that_apply(twins):
    box = twins(LAYOUT, write=["rw"], ask=True)
    file, path = box.open("rw/file", os.O_RDWR), "@/home/rw/file"
    for call, fields in [
        (("open", HERE, "rw/../rw/link", 0, 0o777), {"path": path, "flags": 0}),
        (("open", HERE, "rw/link", os.O_CREAT, 7), {"path": path, "flags": os.O_CREAT, "mode": 7}),
        (("write", file, b"abc", 0), {"path": path, "size": 3}),
        (("read", file, 0, 0), {"path": path, "size": 0}),
        (("truncate", file, "", 9), {"path": path, "size": 9}),
        (("allocate", file, 1, 0, 8), {"path": path, "size": 8, "flags": 1}),
        (("chmod", file, "", 0o600, 0), {"path": path, "mode": 0o600, "flags": 0}),
        (("unlink", HERE, "rw/link"), {"path": "@/home/rw/link"}),
        (
            ("rename", HERE, "rw/file", HERE, "x", 0),
            {"path": path, "new_path": "@/home/x", "flags": 0},
        ),
        (("statfs", HERE, "unseen/./a/../b//"), {"path": "@/home/unseen/b"}),
        (("write", 2, b"", 0), {"size": 0}),
        (("close", file), {"path": path}),
        (("clock",), {}),
    ]:
        assert box.call(*call).events[0] == Event(QUESTION, call[0], **fields)


def test_a_policy_only_narrows_the_grants(twins):
    box = twins(LAYOUT, write=["rw"], ask=True)
    assert box.call("stat", HERE, "secret", 0).outcome == "READ"
    answer_with(box, Answer.DENY)
    assert box.call("unlink", HERE, "rw/file").outcome == "POLICY"
    assert "home/rw/file" in box.files()


def test_a_call_acts_on_the_path_that_the_policy_saw(twins):
    box = twins({"home/a/file": "seen", "home/b/file": "unseen"}, write=["."], ask=True)

    def swap(top):
        (top / "home/a").rename(top / "home/moved")
        (top / "home/a").symlink_to("b")
        return Answer.ALLOW

    for rig in box.rigs:
        rig.policy = lambda _, top=rig.top: swap(top)
    assert box.call("truncate", HERE, "a/file", 0).outcome == "ELOOP"
    assert box.files()["home/b/file"][-1] == b"unseen"


@pytest.mark.parametrize("answer", [Answer.KILL, 77])
def test_any_other_answer_ends_the_run_without_the_call(twins, answer):
    box = twins(LAYOUT, write=["rw"], ask=True)
    answer_with(box, answer)
    box.each(lambda rig: rig.post(wire.request("unlink", HERE, "rw/file").pack()))
    assert_dismissed(box)
    assert "home/rw/file" in box.files()


def test_refusals_are_always_told_and_other_calls_only_to_a_trace(twins):
    refusal = Event(CALL, "statfs", "@/home/secret", result=-errno.EACCES, refusal=Refusal.READ)
    missing = Event(CALL, "statfs", "@/home/rw/no", result=-errno.ENOENT)
    for trace in (False, True):
        box = twins(LAYOUT, write=["rw"], trace=trace)
        assert box.call("statfs", HERE, "secret").events == [refusal]
        assert box.call("statfs", HERE, "rw/no").events == [missing] * trace
        assert box.call("start").events == []


def pass_on(box, *numbers):
    for rig in box.rigs:
        for number in numbers:
            rig.hint(SIGNAL_HINT + number)


def test_a_wait_takes_each_signal_once_and_never_a_fault(twins):
    box, mask = twins(), 1 << signal.SIGINT - 1 | 1 << signal.SIGWINCH - 1
    pass_on(box, signal.SIGINT, signal.SIGSEGV, signal.SIGINT, 127, signal.SIGWINCH)
    assert box.call("wait", b"", NO_TIMEOUT).result == mask
    assert box.call("wait", b"", 0).result == 0
    assert box.exit().messages[1] == (MessageKind.SIGNALS_TAKEN, mask.to_bytes(8, "little"))


def test_a_signal_is_kept_across_a_question_and_a_preemption(twins):
    box = twins(ask=True, trace=True)
    pass_on(box, signal.SIGTERM)
    assert box.call("clock").outcome == "ok"
    pass_on(box, signal.SIGHUP)
    box.each(lambda rig: (rig.leave(Stop.PREEMPTED), rig.settle()))
    reply = box.call("wait", b"", 0)
    assert (reply.result, reply.events) == (1 << signal.SIGTERM - 1 | 1 << signal.SIGHUP - 1, [])


def test_the_terminals_signals_leave_the_broker_alive(twins):
    box = twins()
    box.each(lambda rig: [os.kill(rig.pid, n) for n in (signal.SIGINT, signal.SIGQUIT)])
    assert box.call("wait", b"", 0).result == 0


def test_a_closed_channel_ends_a_wait(twins):
    box = twins()
    box.each(lambda rig: rig.post(wire.request("wait", b"", NO_TIMEOUT).pack()))
    box.each(lambda rig: rig.hang_up())
    assert_dismissed(box)


def test_a_closed_channel_is_noticed_at_a_preemption(twins):
    box = twins()
    box.each(lambda rig: (rig.leave(Stop.PREEMPTED), rig.settle()))
    assert box.each(lambda rig: rig.hypercalls[-1][0]) == "resume"
    box.each(lambda rig: (rig.hang_up(), rig.leave(Stop.PREEMPTED)))
    assert_dismissed(box)


def test_a_closed_channel_ends_a_program_that_only_ever_calls(twins):
    def keep_calling(rig):
        for _ in range(1000):
            rig.post(wire.request("clock").pack())
            rig.settle()

    for rig in twins().rigs:
        rig.hang_up()
        with pytest.raises(Ended):
            keep_calling(rig)
        assert (rig.status, rig.hypercalls[-1]) == (0, ("destroy",))
