"""The short way to `run` reads words as click does."""

import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from minibox._cli import commands
from minibox._cli.options import RUN_OPTIONS
from minibox._cli.running import plain_run

WORDS = st.sampled_from([*RUN_OPTIONS]) | st.sampled_from(
    ["--", "-", "", "a", "b", "--read=a", "-h"]
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(WORDS, max_size=7))
@example(["--read", "a", "--read", "--", "--memory", "1", "--memory", "2", "--", "--", "--debug"])
def test_what_it_takes_means_what_it_means_to_click(words):
    if plain := plain_run(["run", *words]):
        parsed = commands.run.make_context("run", [*words]).params
        assert parsed.pop("command") == plain[0]
        assert {name: value for name, value in parsed.items() if value not in (None, ())} == plain[
            1
        ]


@pytest.mark.parametrize("backend", ["kvm"], indirect=True)
def test_an_ordinary_run_imports_neither_click_nor_dataclasses(backend):
    blocked = "import sys; sys.modules.update(click=None, dataclasses=None)"
    script = f"{blocked}; from minibox._cli import main; main()"
    words = ["run", "--backend", backend, "--env", "A=1", "--debug", "/bin/busybox", "env"]
    # The first run makes the state folder, which takes more.
    subprocess.run([sys.executable, "-m", "minibox", *words], check=True)
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True)
    assert (done.stderr, done.stdout) == (b"", b"A=1\n")
