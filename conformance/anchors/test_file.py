"""The table that `model`, `kvm` and `qemu` share, through its C and its Python code."""

import contextlib
import hashlib
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from conformance.anchors.driver import OWN, Result, identity
from conformance.scenarios.anchoring import FIRST, KEY, ZEROS, digest
from minibox import MiniBoxError
from minibox._abi.anchors import ANCHORS, Anchor, AnchorBlock, AnchorEntry, AnchorName
from minibox._abi.hypercalls import Status
from minibox._anchors import EMPTY_TABLE, Lease, _block
from minibox._launch.root import root_secret
from minibox.model._keys import public_seal_key, seal_from_outside

pytestmark = pytest.mark.slow

SAMPLE = Path(__file__).with_name("version-1.anchors")


def leased(state, name):
    return contextlib.closing(Lease(state, name))


def test_a_lease_holds_against_other_runs_and_the_host(backend, drive, state):
    first, second, name = drive(backend), drive("model"), AnchorName(identity())
    assert first.lease() == Anchor()
    assert first.swap(ZEROS, FIRST) is Result.OK
    assert second.lease() is Result.LEASED
    assert second.swap(FIRST.current, Anchor()) is Result.NOT_ALLOWED
    assert second.lease(AnchorName(folder=digest(1))) == Anchor()
    with pytest.raises(MiniBoxError, match="in use by another run"):
        Lease(state, name)
    first.finish()
    with leased(state, name) as lease:
        assert second.lease() is Result.LEASED
        assert lease.read() == FIRST
        lease.replace(Anchor(digest(2)))
    assert second.lease() == Anchor(digest(2))
    assert second.swap(FIRST.current, Anchor()) is Result.CONFLICT


def test_a_lease_holds_between_two_monitors_of_one_kind(backend, drive):
    first, second = drive(backend), drive(backend)
    assert first.lease() == Anchor()
    assert second.lease() is Result.LEASED


def test_another_identity_needs_the_secret_and_a_refusal_keeps_no_lock(backend, drive, state):
    driver, name = drive(backend), AnchorName(digest(7))
    assert driver.lease(name, KEY) is Result.ABSENT
    with leased(state, name) as lease:
        lease.replace(FIRST)
    assert driver.lease(name) is Result.NOT_ALLOWED
    Lease(state, name).close()
    assert driver.lease(name, KEY) == FIRST
    assert driver.swap(FIRST.current, Anchor(), name) is Result.OK
    assert FIRST.guard not in (state / "anchors").read_bytes()


def _lease_when_free(state, name):
    """The killed broker is not this process's child, so it cannot be waited for."""
    for _ in range(600):
        with contextlib.suppress(MiniBoxError):
            return Lease(state, name)
        time.sleep(0.05)
    return Lease(state, name)


def _killed_amid_swaps(driver, state, acknowledged):
    start = int.from_bytes(driver.lease().current)
    for number in range(start, start + 100):
        driver.send("swap", AnchorName().pack(), digest(number), Anchor(digest(number + 1)).pack())
    assert [driver.swapped() for _ in range(acknowledged)] == [Result.OK] * acknowledged
    driver.kill()
    with contextlib.closing(_lease_when_free(state, AnchorName(identity()))) as lease:
        assert acknowledged <= int.from_bytes(lease.read().current) - start <= 100


def test_a_kill_loses_no_swap_and_leaves_no_lease(backend, drive, state):
    for acknowledged in (0, 7):
        _killed_amid_swaps(drive(backend), state, acknowledged)


def test_a_new_place_that_was_never_counted_is_not_there(backend, drive, state):
    driver, table = drive(backend), state / "anchors"
    assert driver.lease(AnchorName(folder=digest(1))) == Anchor()
    with table.open("ab") as file:
        file.write(_block(1, entry=AnchorEntry(AnchorName(identity()), FIRST))[:-9])
    assert driver.lease() == Anchor()
    assert driver.swap(ZEROS, Anchor(digest(2))) is Result.OK
    assert driver.lease() == Anchor(digest(2))


def test_every_damage_is_noticed(backend, drive, state):
    driver, table, size = drive(backend), state / "anchors", AnchorBlock.SIZE
    for name in (AnchorName(folder=digest(1)), AnchorName()):
        driver.lease(name)
        assert driver.swap(ZEROS, FIRST, name) is Result.OK
    sound = table.read_bytes()
    header, other, own = sound[:size], sound[size : 2 * size], sound[2 * size :]
    places = [*range(size), *range(2 * size, 3 * size)]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in places]
    cut = [sound[:end] for end in (0, size - 1, size, 2 * size, 3 * size - 1)]
    for damaged in (*flipped, *cut, header + own + other, header + other + bytes(size)):
        table.write_bytes(damaged)
        assert driver.lease() is Result.TAMPERED
    assert driver.swap(FIRST.current, Anchor()) is Result.TAMPERED
    assert table.read_bytes() == damaged
    with leased(state, AnchorName()) as lease, pytest.raises(MiniBoxError, match="is damaged"):
        lease.read()
    table.write_bytes(header + bytes(size) + own)
    assert driver.lease() == FIRST


def test_a_full_table_takes_a_new_anchor_only_after_a_removal(backend, drive, state):
    entries = (AnchorEntry(AnchorName(digest(7), digest(n)), FIRST) for n in range(1, ANCHORS))
    blocks = [_block(number, entry=entry) for number, entry in enumerate(entries, 1)]
    state.mkdir()
    (state / "anchors").write_bytes(b"".join([_block(0, len(blocks)), *blocks]))
    driver, extra = drive(backend), AnchorName(folder=digest(1))
    assert driver.lease() == driver.lease(extra) == Anchor()
    assert driver.swap(ZEROS, FIRST) is Result.OK
    assert driver.swap(ZEROS, FIRST, extra) is Result.FULL
    assert driver.swap(FIRST.current, Anchor()) is Result.OK
    assert driver.swap(ZEROS, FIRST, extra) is Result.OK


def test_a_table_that_cannot_be_opened_fails_only_its_use(backend, drive, state):
    (state / "anchors").mkdir(parents=True)
    assert drive(backend).lease() is Result.STORAGE_FAILED
    with pytest.raises(MiniBoxError, match="anchors: Is a directory"):
        Lease(state, AnchorName())


def test_a_table_of_version_1_opens(backend, drive, state):
    state.mkdir()
    shutil.copy(SAMPLE, state / "anchors")
    assert drive(backend).lease(AnchorName(digest(7), digest(8)), KEY) == FIRST


def test_a_table_of_a_later_version_is_refused_and_left_alone(backend, drive, state):
    head = replace(AnchorBlock.unpack(EMPTY_TABLE), version=2).pack()
    head = head[: AnchorBlock.OFFSETS["checksum"]]
    later = head + hashlib.sha256(head).digest()
    state.mkdir()
    (state / "anchors").write_bytes(later)
    assert drive(backend).lease() is Result.TAMPERED
    with pytest.raises(MiniBoxError, match="from a newer MiniBox"), leased(state, OWN) as lease:
        lease.read()
    assert (state / "anchors").read_bytes() == later


def test_a_blob_from_outside_opens_in_the_box(backend, drive, state):
    blob = seal_from_outside(public_seal_key(root_secret(state)), identity(), b"key", os.urandom)
    assert drive(backend).unseal(blob) == (Status.OK, ZEROS, b"key")


def test_the_qemu_device_shares_the_table(drive, state):
    device, model = drive("qemu"), drive("model")
    assert model.lease() == Anchor()
    assert model.swap(ZEROS, FIRST) is Result.OK
    assert device.lease() is Result.LEASED
    model.finish()
    assert device.lease() == FIRST
    with pytest.raises(MiniBoxError, match="in use by another run"):
        Lease(state, AnchorName(identity()))
    _killed_amid_swaps(device, state, 7)
