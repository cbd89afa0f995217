"""The flags that a failed run suggests are few, narrow, and accepted."""

import pytest

from minibox import Call
from minibox._abi.channel import Refusal
from minibox._launch import denials


@pytest.fixture
def explain(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").touch()
    (tmp_path / "mounts").symlink_to("/proc/self/mounts")
    monkeypatch.chdir(tmp_path)

    def lines(read=(), write=()):
        seen = denials.Denials()
        for names, refusal in ((read, Refusal.READ), (write, Refusal.WRITE)):
            for name in names:
                seen.add(Call("open", path=str(tmp_path / name)), refusal)
        return seen.explain()

    return lines


@pytest.mark.parametrize(
    ("read", "write", "flags"),
    [
        (["absent", "folder/file"], [], "--read folder/file"),
        (["absent"], ["new"], "--write new"),
        (["folder/file", "folder"], [], "--read folder"),
        (["folder/file"], ["folder", "folder/new"], "--write folder"),
        (["folder"], ["folder/file"], "--read folder --write folder/file"),
        (["mounts", "/proc/mounts", "/proc/1/status", "folder"], [], "--read folder"),
    ],
)
def test_no_flag_is_wider_than_it_need_be(explain, read, write, flags):
    assert explain(read, write)[1:] == [f"to allow that, add: {flags}"]


def test_a_folder_is_suggested_for_a_missing_file_as_the_last_resort(explain):
    _, reason, flags = explain(["folder/absent"])
    assert reason.startswith("no such file exists")
    assert flags == "to allow that, add: --read folder"


def test_what_programs_look_for_by_the_way_counts_only_if_it_is_there(explain, monkeypatch):
    monkeypatch.setattr(denials, "_SELDOM_THERE", {"/etc/no such file", "/etc/passwd"})
    assert explain(["/etc/no such file"]) == []
    assert explain(["/etc/passwd"])[-1] == "to allow that, add: --read /etc/passwd"
