"""Random file calls give what Linux gives, and a commit leaves the tree that Linux leaves."""

from conformance.transactions.roam import roam


def test_a_transaction_does_as_linux(programs, tmp_path, backend):
    roam(programs, tmp_path, backend, seed=1, worlds=6 if backend == "model" else 20)


def test_so_it_does_without_privileges(programs, tmp_path, unprivileged):
    roam(programs, tmp_path, "auto", seed=2, worlds=20, wrapper=unprivileged)
