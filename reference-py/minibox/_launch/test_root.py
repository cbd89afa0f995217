"""The root secret's file."""

import pytest

import minibox
from minibox._launch.root import root_secret

SAMPLE_1 = bytes.fromhex(
    "4d696e69426f7820726f6f7420310a000102030405060708090a0b0c0d0e0f101112131415161718"
    "191a1b1c1d1e1fda1ed3cd5241717e23bb91952703549b85eb4370a6f12b8585b8e7f4178267e0"
)


def test_it_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    first = root_secret(tmp_path / "state")
    assert root_secret(tmp_path / "state") == first != root_secret(tmp_path / "other")
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["root"]
    assert (tmp_path / "state/root").stat().st_mode & 0o077 == 0


def test_format_1_opens(tmp_path):
    (tmp_path / "root").write_bytes(SAMPLE_1)
    assert root_secret(tmp_path) == bytes(range(32))


@pytest.mark.parametrize("stored", [b"", SAMPLE_1[:-1], SAMPLE_1.replace(b"\x05", b"\x06")])
def test_damage_is_reported_and_the_file_is_left_alone(tmp_path, stored):
    (tmp_path / "root").write_bytes(stored)
    with pytest.raises(minibox.MiniBoxError, match="root is damaged") as caught:
        root_secret(tmp_path)
    assert (caught.value.status, (tmp_path / "root").read_bytes()) == (122, stored)


def test_a_later_version_is_not_called_damage(tmp_path):
    (tmp_path / "root").write_bytes(SAMPLE_1.replace(b"root 1", b"root 2"))
    with pytest.raises(minibox.MiniBoxError, match="has version 2, and this MiniBox reads 1"):
        root_secret(tmp_path)


def test_no_grant_reaches_it(tmp_path, backend):
    command = ["/bin/busybox", "cat", tmp_path / "state/root"]
    options = {"state": tmp_path / "state", "write": tmp_path, "backend": backend}
    result = minibox.run(command, capture_output=True, **options)
    assert (result.status, result.stdout) == (1, b"")
    assert result.messages[0].startswith("no grant allows: open ")
