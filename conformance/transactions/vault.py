"""A protected folder through commits and aborts, on any backend."""

from .rig import Plot, snapshot


def in_vault(plot: Plot) -> Plot:
    plot.options |= {"protect": "vault", "unpinned_args": True, "write": None}
    return plot


def try_aborts(plot: Plot) -> None:
    done = in_vault(plot).run("write vault/a one")
    assert (done.status, done.messages) == (0, ())
    before = snapshot(plot.tree, exact=True)
    done = plot.run("read vault/a; write vault/a two; sync; read vault/a; exit 1")
    assert (done.status, done.stdout) == (1, b"one\ntwo\n"), done.messages
    assert snapshot(plot.tree, exact=True) == before
    done = plot.run("read vault/a", transaction=False)
    assert (done.status, done.stdout, done.messages) == (0, b"one\n", ())
