"""The benchmarks still build and run. No time is judged here."""

import pytest

from conformance.bench import workloads
from conformance.bench.timing import compare


@pytest.mark.slow
def test_every_workload_gives_in_the_box_what_it_gives_on_linux(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    titles = [figure.what for figure in workloads.on_kvm(divisor=150, backend="auto")]
    assert {"getpid / Linux's", "SQLite, protected / Linux's", "TLS handshake / Linux's"} < {
        *titles
    }


def test_outputs_that_differ_are_refused():
    with pytest.raises(SystemExit, match="the outputs of a, b differ"):
        compare({"a": ["echo", "1"], "b": ["echo", "2"]}, 1)
