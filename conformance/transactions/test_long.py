"""What only `make transactions` runs."""

import pytest

from conformance.transactions.roam import roam
from conformance.transactions.vault import try_aborts


@pytest.mark.parametrize("name", ["qemu", "svm"])
def test_a_protected_folder_reopens_after_an_abort(plot_on, name):
    try_aborts(plot_on(name))


@pytest.mark.parametrize("seed", range(10, 30))
def test_a_transaction_does_as_linux(programs, tmp_path, unprivileged, seed):
    roam(programs, tmp_path, "auto", seed, 50, unprivileged if seed % 2 else ())
