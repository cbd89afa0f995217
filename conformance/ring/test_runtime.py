"""`copied` and `replies`: the real runtime, with an OS that misuses the ring."""

import functools
import os
import struct

import pytest
import unicorn

from conformance.targets import built
from minibox._abi.monitor import PAGE_SIZE, CallRecord, Kind
from minibox._abi.osrecords import OS_BUFFER_PAGES
from minibox._abi.ring import RING_PAGES, RingHead
from minibox._backends import kvm
from minibox._broker.ring import Ring
from minibox._emulator._engine import Engine
from minibox._emulator._tables import MONITOR_FRAMES
from minibox._errors import BROKEN_CONTRACT, TIMED_OUT
from minibox.model._running import GOES_OUT

on_model = pytest.mark.parametrize("backend", ["model"], indirect=True)
on_kvm = pytest.mark.parametrize("backend", ["kvm"], indirect=True)

RUNS = int(os.environ.get("MINIBOX_SCRIBBLED_RUNS", "25"))
RING_FRAME = MONITOR_FRAMES + OS_BUFFER_PAGES + 1


def after_serving(monkeypatch, act):
    serve = Ring.serve

    def serve_and_act(ring, session):
        serve(ring, session)
        act(ring._head, ring._slot)

    monkeypatch.setattr(Ring, "serve", serve_and_act)


@on_model
@pytest.mark.parametrize("step", [-1, 1, 1 << 32])
def test_the_answer_to_another_call_ends_the_box(box, monkeypatch, step):
    def misnumber(head, _):
        struct.pack_into("<Q", head, 0, RingHead.unpack(head).answered + step)

    after_serving(monkeypatch, misnumber)
    result = box(built("ring-wary"), 1)
    assert result.status == BROKEN_CONTRACT
    assert result.messages[-1].endswith("it answered `open` with an impossible result")


@on_model
def test_a_count_past_the_request_ends_the_box_before_it_is_copied(box, monkeypatch):
    def inflate(head, slot):
        if CallRecord.unpack(slot).parameters[1].size > PAGE_SIZE // 2:
            struct.pack_into("<Q", head, RingHead.OFFSETS["result"], 1 << 40)

    after_serving(monkeypatch, inflate)
    result = box("/bin/busybox", "dd", "if=rw/notes", "bs=4096")
    assert result.status == BROKEN_CONTRACT
    assert result.messages[-1].endswith("it answered `read` with an impossible result")


@on_model
def test_the_record_is_never_read_back_and_a_false_listener_only_delays(box, monkeypatch):
    def spoil(head, slot):
        slot[: CallRecord.SIZE] = b"\xff" * CallRecord.SIZE
        head[RingHead.OFFSETS["listening"]] = 1

    after_serving(monkeypatch, spoil)
    result = box("/bin/busybox", "ls", "rw")
    assert (result.status, result.stdout) == (0, b"link\nnotes\n")


@on_model
def test_only_the_record_and_what_goes_out_reach_the_ring(box, monkeypatch):
    serve, left = Ring.serve, bytearray((RING_PAGES - 1) * PAGE_SIZE)

    def serve_if_clean(ring, session):
        """A failure here is the broker's, and so the run's."""
        parameters = CallRecord.unpack(ring._slot).parameters
        spans = [(each.value, each.size) for each in parameters if each.kind in GOES_OUT]
        for start, size in ((0, CallRecord.SIZE), *spans):
            left[start : start + size] = ring._slot[start : start + size]
        assert left == ring._slot
        assert all(each.value < len(left) for each in parameters if each.kind > Kind.INTEGER)
        serve(ring, session)
        left[:] = ring._slot

    monkeypatch.setattr(Ring, "serve", serve_if_clean)
    assert box(built("ring-wary"), 2).status == 0


@on_model
def test_each_byte_of_a_reply_is_read_once(box, monkeypatch):
    """So no thread of the OS, however it is timed, can get a byte past the checks."""
    first = RING_FRAME * PAGE_SIZE
    polled = {RingHead.OFFSETS["answered"], RingHead.OFFSETS["listening"]}
    seen, add_hooks = set(), Engine._add_hooks

    def on_read(_engine, _access, address, size, _value, _data):
        offsets = set(range(address - first, address - first + size))
        if min(offsets) not in polled:
            os.write(1, b"twice " if offsets & seen else b"once ")
            seen.update(offsets)

    def with_watch(engine):
        add_hooks(engine)
        last = first + RING_PAGES * PAGE_SIZE - 1
        engine._uc.hook_add(unicorn.UC_HOOK_MEM_READ, on_read, None, first, last)

    monkeypatch.setattr(Engine, "_add_hooks", with_watch)
    after_serving(monkeypatch, lambda *_: seen.clear())
    result = box(built("ring-wary"), 2)
    assert (result.status, set(result.stdout.split())) == (0, {b"once"})
    assert result.stdout.count(b"once") > 50


@on_kvm
@pytest.mark.slow
def test_a_thread_that_rewrites_the_ring_at_random_breaks_nothing(box, monkeypatch, folder):
    """The program runs until a reply breaks its contract. The thread may also make it wait."""
    start = functools.partial(kvm.start, broker=bytes(built("ring-scribbled-kvm")))
    monkeypatch.setattr(kvm, "start", start)
    statuses = [box(built("ring-wary"), 1 << 60, timeout=10).status for _ in range(RUNS)]
    assert set(statuses) - {TIMED_OUT} == {BROKEN_CONTRACT}
    assert [path.read_text() for path in (folder / "no").iterdir()] == ["not granted"]
