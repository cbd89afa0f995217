"""In a guest the overlay lies under the file server, on the host."""

import pytest

from conformance.guest.benches import every_bench
from conformance.transactions.installer import try_installer
from conformance.transactions.roam import roam
from minibox._guest import backend
from minibox._guest.guest import Guest, memory_for


@pytest.mark.slow
def test_the_installer_and_random_calls_on_qemu(programs, tmp_path):
    machine = every_bench()["qemu"].machine
    with Guest(machine, memory_for(256 << 20)) as guest, backend.sharing("qemu", guest):
        try_installer(tmp_path, "qemu")
        roam(programs, tmp_path, "qemu", seed=1, worlds=1)
