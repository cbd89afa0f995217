"""`copied` and `confined`: both brokers, with the test as an MIEE that misuses the ring."""

import contextlib
import errno
import os
import random
import struct
import subprocess
import time
from pathlib import Path

import pytest

from conformance.brokers import wire
from conformance.brokers.rig import PATIENCE_SECONDS, Rig
from conformance.brokers.twins import HERE, Twins
from conformance.targets import built
from minibox._abi.channel import Answer, MessageKind
from minibox._abi.monitor import PAGE_SIZE, CallRecord, Kind, Parameter, Stop
from minibox._abi.oscalls import OS_CALLS, Audience
from minibox._abi.osrecords import NO_OFFSET, OS_BUFFER_PAGES, Opened
from minibox._abi.ring import RING_BELL, RING_PAGES, RingHead

HEAD = (OS_BUFFER_PAGES + 1) * PAGE_SIZE
SLOT, END = HEAD + PAGE_SIZE, HEAD + RING_PAGES * PAGE_SIZE
LAYOUT = {"home/rw/notes": "some notes", "home/no/notes": "not granted"}


def head(rig):
    return RingHead.unpack(rig.arena, HEAD)


def post(rig, request):
    sequence = head(rig).answered + 1
    packed = request.pack()
    rig.arena[SLOT + 8 : SLOT + len(packed)] = packed[8:]
    rig.arena[SLOT : SLOT + 8] = sequence.to_bytes(8, "little")
    return sequence


def ring_bell(rig):
    rig.post(CallRecord(1, RING_BELL).pack())
    rig.settle()


def result(rig):
    return struct.unpack("<q", struct.pack("<Q", head(rig).result))[0]


def served(rig, request):
    sequence = post(rig, request)
    ring_bell(rig)
    assert head(rig).answered == sequence
    return result(rig)


def call(rig, name, *arguments):
    return served(rig, wire.request(name, *arguments))


def body(rig, size):
    return rig.arena[SLOT + CallRecord.SIZE :][:size]


@pytest.fixture
def pair(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(**options):
            options |= {"write": ["@/home/rw"], "dedicated_core": True}
            return stack.enter_context(Twins(tmp_path, LAYOUT, **options)).started()

        yield start


def test_the_ring_is_shared_before_the_miee_starts_and_is_no_part_of_it(pair):
    calls = pair().each(lambda rig: rig.hypercalls)
    first = HEAD // PAGE_SIZE
    assert calls.index(("share", first, RING_PAGES)) < len(calls) - 1
    assert min(each[1] for each in calls if each[0] in ("add", "donate")) == first + RING_PAGES


def test_a_reply_brings_its_count_of_bytes_and_no_more(pair):
    def steps(rig):
        handle = call(rig, "open", HERE, "rw/notes", os.O_RDONLY, 0)
        assert call(rig, "read", handle, 10, 0) == 10
        assert call(rig, "read", handle, b"untouched!", 6) == 4
        assert body(rig, 10) == b"otesuched!"
        assert call(rig, "read", handle + 1, b"untouched!", 0) == -errno.EBADF
        assert body(rig, 10) == b"untouched!"

    pair().each(steps)


def test_a_call_is_served_once_however_often_the_bell_rings(pair):
    def steps(rig):
        handle = call(rig, "open", HERE, "rw/notes", os.O_WRONLY | os.O_APPEND, 0)
        assert call(rig, "write", handle, "!", NO_OFFSET) == 1
        rig.arena[HEAD : HEAD + RingHead.SIZE] = bytes(RingHead.SIZE)
        ring_bell(rig)
        assert (rig.top / "home/rw/notes").read_text() == "some notes!"

    pair().each(steps)


def test_only_what_a_policy_can_see_is_served_from_the_ring(pair):
    twins = pair()
    numbers = [each.number for each in OS_CALLS if each.audience is not Audience.POLICY]
    grow = wire.request("memory", 1)
    for number in (*numbers, len(OS_CALLS), RING_BELL, (1 << 64) - 1):
        request = grow._replace(number=number)
        assert twins.each(lambda rig, request=request: served(rig, request)) == -errno.ENOSYS
    assert twins.call("memory", 1).outcome == "ok"


@pytest.mark.parametrize(
    ("size", "offset"),
    [(8, 0), (8, END - SLOT - 4), (8, END - SLOT), (16, (1 << 64) - 8), ((1 << 32) - 1, 152)],
)
@pytest.mark.parametrize(("name", "kind"), [("write", Kind.OUT), ("read", Kind.IN)])
def test_bytes_outside_the_slot_are_refused(pair, name, kind, size, offset):
    request = wire.request(name, 2, b"", 0)
    parameters = request.parameters[0], Parameter(kind, size, offset), request.parameters[2]
    request = request._replace(parameters=parameters)
    assert pair().each(lambda rig: served(rig, request)) == -errno.EINVAL


def test_a_call_that_changes_after_the_policy_has_seen_it_is_served_as_it_was(pair):
    def steps(rig):
        def rewrite(_):
            rig.arena[SLOT + 8 : END] = b"!" * (END - SLOT - 8)
            return Answer.ALLOW

        rig.policy = rewrite
        handle = call(rig, "open", HERE, "rw/notes", os.O_WRONLY, 0)
        assert Opened.unpack(body(rig, PAGE_SIZE), 8).inode
        assert call(rig, "write", handle, "SOME", 0) == 4
        assert (rig.top / "home/rw/notes").read_text() == "SOME notes"

    pair(ask=True).each(steps)


def test_without_a_ring_the_bell_is_an_unknown_call(tmp_path):
    with Twins(tmp_path, {}) as twins:
        reply = twins.started().send(lambda _: wire.Request(RING_BELL, (), b""))
    assert reply.result == -errno.ENOSYS


def test_a_c_broker_with_one_cpu_offers_no_ring_and_says_so(tmp_path):
    def one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    with Twins(tmp_path, {}, prepare=one_cpu, dedicated_core=True) as twins:
        rig = twins.rigs[1]
        rig.settle()
        assert rig.messages[0] == (MessageKind.ONE_CPU, b"")
        assert "share" not in [each[0] for each in rig.hypercalls]


def test_a_policy_that_kills_ends_the_run_with_the_call_unmade(pair):
    def steps(rig):
        rig.policy = lambda _: Answer.KILL
        post(rig, wire.request("unlink", HERE, "rw/notes"))
        rig.post(CallRecord(1, RING_BELL).pack())
        assert MessageKind.STOPPED not in dict(rig.finish().messages)
        assert (rig.top / "home/rw/notes").exists()

    pair(ask=True).each(steps)


def test_the_listener_is_confined(pair):
    threads = Path(f"/proc/{pair().rigs[1].pid}/task").glob("*/status")
    kinds = ("NoNewPrivs", "Seccomp")
    main, listener = (
        [line for line in path.read_text().splitlines() if line.startswith(kinds)]
        for path in threads
    )
    assert "NoNewPrivs:\t1" in listener
    assert listener == main


def heard(rig, request, meanwhile):
    """Make a call, and ring only if the listener does not answer. Return whether it did."""
    sequence, looks = post(rig, request), 50
    while (looks := looks - 1) and head(rig).answered != sequence:
        meanwhile()
    if head(rig).answered == sequence:
        return True
    ring_bell(rig)
    return False


@pytest.mark.slow
def test_a_ring_that_is_rewritten_at_random_while_it_is_served_breaks_nothing(pair):
    """The C broker runs under its sanitizers."""
    twins, dice = pair(), random.Random(1)
    rig: Rig = twins.rigs[1]
    handle = call(rig, "open", HERE, "rw/notes", os.O_RDWR, 0)
    requests = [
        wire.request("read", handle, 64, 0),
        wire.request("write", handle, "some notes", 0),
        wire.request("stat", HERE, "rw/notes", 0),
        wire.request("rename", HERE, "rw/absent", HERE, "rw/other", 0),
        wire.request("truncate", HERE, "rw/notes", 10),
        wire.request("access", HERE, "rw/notes", os.R_OK, 0),
    ]

    def meddle():
        """The call's number stays, so that none becomes a wait without end."""
        at = dice.randrange(SLOT + CallRecord.OFFSETS["result"], SLOT + CallRecord.SIZE + 32)
        rig.arena[at] = dice.choice((0, 1, 255, dice.randrange(256)))
        rig.arena[SLOT + CallRecord.SIZE : SLOT + CallRecord.SIZE + 2] = dice.choice((b"no", b"rw"))

    calls = by_listener = 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    while calls < 2000 or (by_listener < 5 and time.monotonic() < deadline):
        by_listener += heard(rig, dice.choice(requests), meddle)
        calls += 1
    assert by_listener
    rig.leave(Stop.EXITED)
    rig.finish()
    assert (rig.status, (rig.top.parent / "cc.log").read_text()) == (0, "")
    assert [path.read_text() for path in (rig.top / "home/no").iterdir()] == ["not granted"]


def test_the_listener_has_left_the_ring_before_that_is_unmapped():
    assert subprocess.run([built("ring-closing")], timeout=PATIENCE_SECONDS).returncode == 0
