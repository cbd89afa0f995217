import os

import pytest

import minibox


@pytest.fixture(autouse=True)
def _two_cpus():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("with one CPU there is no ring")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, of which `rw` is to be granted."""
    monkeypatch.chdir(tmp_path)
    for name, text in (("rw", "x"), ("no", "not granted")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes").write_text(text)
    (tmp_path / "rw/link").symlink_to("notes")
    return tmp_path


@pytest.fixture
def box(backend, folder):
    def run(*command, **options):
        usual = {"write": "rw", "stdin": b"", "capture_output": True, "timeout": 300}
        options = {"backend": backend, "dedicated_core": True} | usual | options
        return minibox.run(list(map(str, command)), **options)

    return run
