"""Runs the checks of probe_host.c."""

import subprocess

import pytest

from conformance.guest import shell
from minibox._module import files

# Each load on the model starts Python.
TESTS = {
    "model": ["calls", "forgeries", "processes", "refusals"],
    "kvm": ["calls", "endings", "forgeries", "processes", "refusals"],
}


def identity(made):
    return files.read(bytes(made / "probe.module")).identity().hex()


@pytest.mark.on(*TESTS)
def test_the_library(where, made):
    command = [made / "probe-host", made / "probe.module", made / "checker.module", where]
    done = subprocess.run([*command, *TESTS[where]], capture_output=True, text=True)
    assert (done.stdout + done.stderr).splitlines() == [identity(made), *TESTS[where]]


@pytest.mark.on("qemu", "svm")
def test_the_library_as_the_re_in_a_guest(guest, made):
    command = "probe-host /bin/probe.module /bin/checker.module native calls processes"
    assert shell.run(guest, command).split() == [identity(made), "calls", "processes"]
