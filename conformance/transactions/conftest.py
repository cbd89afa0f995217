import os
import subprocess

import pytest

from conformance.linux.case import compile_program
from conformance.transactions.rig import Plot

collect_ignore = [] if os.environ.get("MINIBOX_THOROUGH") else ["test_long.py"]
pytest.register_assert_rewrite(
    *(f"conformance.transactions.{name}" for name in ("installer", "vault", "roam"))
)


@pytest.fixture
def plot_on(tmp_path, monkeypatch, programs):
    (tmp_path / "tree").mkdir()
    monkeypatch.chdir(tmp_path / "tree")
    return lambda backend: Plot(tmp_path, compile_program("errands", programs), backend)


@pytest.fixture
def plot(plot_on):
    """On the fastest backend. The overlay and the commit are the same code on all."""
    return plot_on("auto")


@pytest.fixture(scope="session")
def unprivileged():
    """What to put before a command so that it owns what this process does, and has no privilege."""
    if os.geteuid() != 0:
        return []
    wrapper = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows root no namespace in which to be an ordinary user")
    return wrapper
