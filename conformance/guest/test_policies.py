"""The example policies: the same files do the same on the host's backends and in a guest."""

import socket
from pathlib import Path

import pytest

import minibox
from conformance.guest.shell import BUSYBOX

EXAMPLES = Path(__file__).parent.parent.parent / "runtime/examples"

# It sends a line, opens a file, and tries to send again, on the old connection and on a new one.
SENDER = """
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sockaddr_in to = { AF_INET, htons(atoi(argv[1])), { htonl(INADDR_LOOPBACK) } };
    int old = socket(AF_INET, SOCK_STREAM, 0), new = socket(AF_INET, SOCK_STREAM, 0);
    char text[6];
    if (connect(old, (void *)&to, sizeof to) || write(old, "hello ", 6) != 6)
        return 1;
    if (read(open(argv[2], O_RDONLY), text, 6) != 6)
        return 2;
    printf("%d ", write(old, text, 6) < 0 ? errno : 0);
    printf("%d", connect(new, (void *)&to, sizeof to) ? errno : 0);
}"""


def no_network_after_a_secret(backend, compiled, folder):
    for file, errors, sent in (
        ("a.txt", b"0 0", b"hello a text"),
        ("a.secret", b"13 13", b"hello "),
    ):
        (folder / file).write_text("a text")
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = str(server.getsockname()[1])
            result = minibox.run(
                [compiled(SENDER), port, folder / file],
                backend=backend,
                read=folder,
                connect=f"127.0.0.1:{port}",
                policy=EXAMPLES / "no_network_after_secret.py",
                capture_output=True,
            )
            assert (result.status, result.stdout) == (0, errors)
            with server.accept()[0] as connection:
                assert connection.recv(99, socket.MSG_WAITALL) == sent


def a_write_quota(backend, compiled, folder):
    result = minibox.run(
        [BUSYBOX, "dd", "if=/dev/zero", f"of={folder}/zeros", "bs=400", "count=3"],
        backend=backend,
        write=folder,
        policy=EXAMPLES / "write_quota.py",
        capture_output=True,
    )
    assert (result.status, (folder / "zeros").stat().st_size) == (123, 800)
    assert result.messages == (f"the policy stopped the program at write {folder}/zeros",)


each_example = pytest.mark.parametrize("example", [no_network_after_a_secret, a_write_quota])


@each_example
def test_on_the_host(example, backend, compiled, tmp_path):
    example(backend, compiled, tmp_path)


@each_example
def test_in_a_guest(example, guest, name, compiled, tmp_path):
    example(name, compiled, tmp_path)
