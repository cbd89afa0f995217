"""The library."""

import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import minibox
import minibox.model
from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import GATE_ADDRESS

BUSYBOX = "/bin/busybox"

# Seals its standard input, or with an argument opens it, by jumping to the gate itself.
SEALER = f"""
#include <unistd.h>
static char in[5000], out[5000], sealer[32];
int main(void)
{{
    long size = read(0, in, sizeof in), opening = in[0] == 'M', rdi = (long)in;
    long rax = opening ? {BY_NAME["unseal"].number} : {BY_NAME["seal"].number};
    register long r10 asm("r10") = (long)(opening ? sealer : out);
    *(volatile char *)out = *(volatile char *)(out + 4096) = *(volatile char *)sealer = 0;
    asm volatile("lea 1f(%%rip), %%rcx; jmp *%5; 1:" : "+a"(rax), "+D"(rdi)
        : "S"(size), "d"(opening ? out : 0), "r"(r10), "r"({GATE_ADDRESS}L) : "rcx", "memory");
    return rax ? rax : write(1, out, rdi) != rdi;
}}
"""


def test_an_error_can_cross_to_another_process():
    for error in (minibox.ModuleError("ended", 124), minibox.VerificationError("nonce", "other")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_streams_can_be_bytes_or_files(tmp_path, backend):
    with (tmp_path / "out").open("w") as out:
        out.write("first\n")
        result = minibox.run([BUSYBOX, "rev"], stdin=b"abc\n", stdout=out, backend=backend)
    assert (result.status, result.stdout, result.messages) == (0, None, ())
    assert (tmp_path / "out").read_text() == "first\ncba\n"


def test_concurrent_runs_leave_no_descriptor(backend):
    def echo(number):
        return minibox.run([BUSYBOX, "echo", str(number)], capture_output=True, backend=backend)

    echo(0)
    before = sorted(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(3) as pool:
        assert [int(result.stdout) for result in pool.map(echo, range(6))] == list(range(6))
    assert sorted(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize("stream", [{"stdin": "text"}, {"stdout": subprocess.PIPE}])
def test_what_is_no_stream_is_named(stream):
    with pytest.raises(TypeError, match=f"{next(iter(stream))} must be an open file"):
        minibox.run([BUSYBOX, "true"], **stream)


def test_a_lone_string_is_one_variable():
    assert minibox.measure([BUSYBOX], env="A=b") == minibox.measure([BUSYBOX], env={"A": "b"})


def test_a_lone_string_is_one_grant_and_never_a_command(tmp_path):
    result = minibox.run([BUSYBOX, "cat", "/etc/passwd"], read=str(tmp_path), capture_output=True)
    assert (result.status, result.stdout) == (1, b"")
    with pytest.raises(TypeError, match="must be a list"):
        minibox.run("/bin/busybox true")
    with pytest.raises(TypeError, match="unexpected keyword argument 'reads'"):
        minibox.run([BUSYBOX], reads=[])


def test_what_one_backend_seals_the_other_opens_under_the_same_state(compiled, tmp_path, backend):
    def run(data, backend, state):
        options = {"backend": backend, "state": tmp_path / state, "capture_output": True}
        return minibox.run([compiled(SEALER)], stdin=data, **options)

    for sealing, opening in (("model", backend), (backend, "model")):
        blob = run(b"secret", sealing, "state").stdout
        assert blob.startswith(b"MBSL")
        assert run(blob, opening, "state").stdout == b"secret"
        assert run(blob, opening, "elsewhere").status == minibox.model.Status.TAMPERED
