"""A link to a guest, with the test as that guest."""

import contextlib
import socket

import pytest

from minibox import MiniBoxError
from minibox._abi.module import LinkAnswer
from minibox._module import builder, files
from minibox._module.link import Loading, StreamLink


def test_a_guest_that_loads_another_module_is_refused(tmp_path):
    (tmp_path / "idle.gates").write_text("entry wait()")
    (tmp_path / "idle.c").write_text("void idle_wait(void) {}")
    identity = builder.build(tmp_path / "idle.gates", [f"{tmp_path}/idle.c"], tmp_path)
    loading = Loading(files.read(bytes(tmp_path / "idle.module")), 1 << 20, tmp_path)

    def load(claimed):
        ours, guest = socket.socketpair()
        with ours, guest:
            guest.sendall(LinkAnswer(size=len(claimed)).pack() + claimed)
            guest.shutdown(socket.SHUT_RD)
            return StreamLink(ours, loading, str, contextlib.ExitStack()).identity

    assert load(identity) == identity
    for other in (identity[:-1] + bytes([identity[-1] ^ 1]), identity[:-1], b""):
        with pytest.raises(MiniBoxError, match="is not that of its file"):
            load(other)
