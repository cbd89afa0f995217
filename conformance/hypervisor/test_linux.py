"""Debian's Linux under the hypervisor, by each boot path."""

import contextlib
import dataclasses
import subprocess
from pathlib import Path

import pytest

import minibox
from minibox._backends import svm
from minibox._guest import backend
from minibox._guest.guest import Guest
from minibox._launch.planning import plan
from minibox._launch.settings import Settings

from ..guest import shell

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("svm-linux")]

CPUS = "/sys/devices/system/cpu"
LOOP = b"echo running; while :; do :; done"
MACHINES = {
    "multiboot": (dataclasses.replace(svm.MACHINE, cpu="max,la57=off,x2apic=off"), 512 << 20),
    "uefi": (dataclasses.replace(svm.MACHINE, uefi=True, iommu=svm.VT_D), 6 << 30),
}


@pytest.fixture(scope="module", params=MACHINES)
def path(request):
    return request.param


@pytest.fixture(scope="module")
def guest(path):
    loop = plan(Settings(program=shell.BUSYBOX.encode(), arguments=(b"sh", b"-c", LOOP))).image()
    files = {shell.BUSYBOX: Path(shell.BUSYBOX).read_bytes(), "/loop.image": loop.pack()}
    with Guest(*MACHINES[path], None, files) as booted, backend.sharing("svm", booted):
        yield booted


def test_a_program_runs(guest):
    command = [shell.BUSYBOX, "sha256sum", shell.BUSYBOX]
    result = minibox.run(
        command, backend="svm", read=[shell.BUSYBOX], memory="64M", capture_output=True
    )
    assert (result.status, result.stdout) == (0, subprocess.check_output(command))


def test_linux_has_its_cpus_and_its_ram_and_sees_no_virtualization(guest, path):
    flags = shell.run(guest, "grep ^flags /proc/cpuinfo").splitlines()
    assert ["svm" in line.split() for line in flags] == [False, False]
    assert ("x2apic enabled" in shell.run(guest, "dmesg")) == (path == "uefi")
    total = int(shell.run(guest, "grep MemTotal /proc/meminfo").split()[1]) << 10
    assert 0.8 < total / MACHINES[path][1] < 0.98
    tables = shell.run(guest, "ls /sys/firmware/acpi/tables").split()
    assert "FACP" in tables
    assert not {"IVRS", "DMAR"} & set(tables)
    assert shell.run(guest, "cat /sys/power/mem_sleep") == "[s2idle]\n"


@contextlib.contextmanager
def looping(guest, count):
    shell.run(guest, "pidof minibox-keeper || minibox-keeper")
    command = "minibox-broker --memory 16777216 --image /loop.image"
    with contextlib.ExitStack() as stack:
        scripts = [shell.Script(guest, f"exec {command}") for _ in range(count)]
        for script in scripts:
            stack.callback(script.kill)
        assert [script.line() for script in scripts] == ["running"] * count
        yield
        assert [script.job.status for script in scripts] == [None] * count


def nmi_count(guest):
    return sum(map(int, shell.run(guest, "grep NMI: /proc/interrupts").split()[1:3]))


def test_four_endless_loops_leave_linux_responsive(guest):
    """Linux runs commands, takes NMIs, and stops and starts a CPU, with every CPU in an MIEE."""
    with looping(guest, 4):
        before = nmi_count(guest)
        shell.run(guest, "for round in 1 2 3; do echo l >/proc/sysrq-trigger; sleep 0.1; done")
        assert nmi_count(guest) == before + 3
        cycle = f"for on in 0 1; do echo $on >{CPUS}/cpu1/online; cat {CPUS}/online; done"
        assert shell.run(guest, cycle) == "0\n0-1\n"
        assert shell.run(guest, "taskset 2 grep -c ' svm ' /proc/cpuinfo || :") == "0\n"


def test_linux_s_own_way_down_wipes_first(guest, path):
    """This ends the guest, so it comes last."""
    command, outcome = ("reboot", "restarting") if path == "uefi" else ("poweroff", "switching off")
    shell.Script(guest, f"{command} -f").finish()
    assert guest.failure()
    assert f"minibox: secrets wiped; {outcome}" in guest.emulator.console
