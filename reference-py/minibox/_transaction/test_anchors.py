"""The software TPM's files in a transaction, without the boots that would change them."""

import contextlib

import pytest

from minibox._errors import MiniBoxError
from minibox._guest import software_tpm
from minibox._transaction.anchors import Anchors
from minibox._transaction.journal import Journal
from minibox._transaction.site import Conflict

BEFORE = {"memory": "old", "same": "same"}
AFTER = {"memory": "new", "same": "same", "table": "made"}


def files(state):
    return {path.name: path.read_text() for path in (state / "tpm").iterdir()}


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """The journal of a run that was killed just as its commit stood."""
    monkeypatch.setattr(software_tpm, "_LOCK_TRIES", 1)
    for name in ("tpm", "staging"):
        (tmp_path / name).mkdir()
    for name, text in BEFORE.items():
        (tmp_path / "tpm" / name).write_text(text)
    journal = Journal()
    with contextlib.closing(Anchors(tmp_path, tmp_path / "staging")) as anchors:
        anchors.begin(b"", (), with_tpm=True)
        assert files(anchors.copy) == BEFORE
        with pytest.raises(MiniBoxError, match="in use"), software_tpm.locked(tmp_path):
            pass
        for name, text in AFTER.items():
            (anchors.copy / "tpm" / name).write_text(text)
        anchors.plan(journal)
    return journal


def finish(state, journal):
    with contextlib.closing(Anchors(state, state / "staging")) as anchors:
        anchors.finish(journal)


def test_they_move_only_when_the_commit_is_finished_and_only_once(tmp_path, planned):
    assert files(tmp_path) == BEFORE
    for _ in range(2):
        finish(tmp_path, planned)
        assert files(tmp_path) == AFTER


def test_a_tpm_that_has_been_used_since_is_not_set_back(tmp_path, planned):
    (tmp_path / "tpm/memory").write_text("newer")
    with pytest.raises(Conflict):
        finish(tmp_path, planned)
    assert files(tmp_path) == BEFORE | {"memory": "newer"}
