"""`--dedicated-core` under a monitor that hides the program from the thread that serves it."""

import os

import pytest

import minibox
from conformance.targets import built


def test_a_guest_s_other_cpu_serves_the_ring(guest, name, tmp_path, monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("with one CPU there is no ring")
    monkeypatch.chdir(tmp_path)
    for folder, text in (("rw", "x"), ("no", "not granted")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "notes").write_text(text)
    options = {"backend": name, "dedicated_core": True, "write": "rw", "memory": "64M"}
    options |= {"stdin": b"", "capture_output": True, "timeout": 300}
    result = minibox.run([built("ring-wary"), "3"], **options)
    assert (result.status, result.messages) == (0, ())
    assert (tmp_path / "rw/notes").read_text() == "seen"
