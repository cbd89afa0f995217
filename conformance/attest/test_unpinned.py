"""`--unpinned-args`: the arguments reach the program, and stay out of the identity."""

import pytest

import minibox
from conformance.linux.test_lying_os import BUSYBOX, answer, liar
from minibox._abi.attest import ARGUMENTS_SIZE, Unpinned


def test_one_identity_serves_any_arguments_and_environment(backend):
    options = {"backend": backend, "unpinned_args": True, "capture_output": True}
    first = minibox.run([BUSYBOX, "echo", "", "a b"], **options)
    second = minibox.run([BUSYBOX, "env"], env={"A": "1", "B": ""}, **options)
    assert (first.stdout, second.stdout) == (b" a b\n", b"A=1\nB=\n")
    assert first.identity == second.identity == minibox.measure([BUSYBOX], unpinned_args=True)
    assert first.identity != minibox.measure([BUSYBOX])


def test_arguments_longer_than_one_call_arrive_whole(backend):
    words = [f"{n:0100000}" for n in range(20)]
    result = minibox.run(
        [BUSYBOX, "echo", *words], backend=backend, unpinned_args=True, capture_output=True
    )
    assert result.stdout.decode().split() == words


def test_the_flag_and_the_manifest_agree(command, tmp_path):
    (tmp_path / "box.toml").write_text(f'program = "{BUSYBOX}"\nunpinned-args = true\n')
    by_flag = command("measure", "--unpinned-args", BUSYBOX, "true")
    assert by_flag.returncode == 0
    assert command("measure", "--manifest", "box.toml").stdout == by_flag.stdout


@pytest.mark.parametrize(
    "data",
    [
        b"",
        Unpinned(0, 0, 0).pack(),
        Unpinned(0, 1, 2).pack() + b"a\0",
        Unpinned(2, 0, 2).pack() + b"a\0",
        Unpinned(1, 0, 4).pack() + b"a\0b\0",
        Unpinned(1, 0, 3).pack() + b"a\0b",
        Unpinned(1, 0, 9).pack() + b"a\0",
        Unpinned(1, 0xFFFFFFFF, 1).pack() + b"a",
        Unpinned(1, 0, ARGUMENTS_SIZE).pack() + b"a" * (ARGUMENTS_SIZE - 1) + b"\0",
    ],
    ids=range(9),
)
def test_malformed_arguments_from_the_os_end_the_run(data):
    rest = bytearray(data)

    def lie(reply):
        size = len(reply.view("data"))
        answer("data", rest[:size])(reply)
        del rest[:size]

    result = minibox.run([BUSYBOX, "true"], unpinned_args=True, os=liar(unpinned=lie))
    assert result.status == 122
    assert "answered `unpinned` with contents" in result.messages[0]
