"""Where socket addresses and the standard streams go."""

import json
import socket
from pathlib import Path

import pytest

import minibox
from minibox._abi.attest import Outcome

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening.getsockname()[1]


def test_the_os_hears_of_no_address_that_is_not_routed_to_it(server, manifest, errands, spy):
    wanted = {
        f"connect=127.0.0.1 {server}": "EACCES",
        f"send=127.0.0.1 {server}": "EACCES",
        f"connect=::ffff:127.0.0.1 {server}": "EACCES",
        f"connect=0.0.0.0 {server}": "EACCES",
        f"send-unspecified=127.0.0.1 {server}": "EACCES",
        "send-unspecified=127.0.0.2 53": "ok",
        "send-unspecified=::1 53": "EDESTADDRREQ",
        "send-unspecified=sockets/none": "EINVAL",
        "listen=127.0.0.1 0": "EACCES",
        "connect=127.0.0.2 80": "ECONNREFUSED",
        "listen=127.0.0.2 80": "ok",
        "connect=::ffff:127.0.0.2 80": "ok",
        "send=127.0.0.2 53": "ok",
        f"again=127.0.0.1 {server}": "EACCES",
        "again=127.0.0.3 53": "ENETUNREACH",
        "listen=@name": "EACCES",
        "listen=sockets/one": "ok",
        "connect=sockets/one": "ok",
    }
    addresses = {"*": "refuse", "127.0.0.2:*": "memory", "127.0.0.3:*": "os"}
    rules = manifest(addresses=addresses, paths={"sockets": "memory"})
    errands(wanted, rules, connect="127.0.0.1:*", listen="127.0.0.1:*", os=spy)
    assert spy.business == []


def test_the_host_decides_before_the_port(server, manifest, errands, backend):
    addresses = {
        "*": "memory",
        "*:81": "refuse",
        "127.0.0.1:*": "refuse",
        f"127.0.0.1:{server}": "os",
        "127.0.0.2:*": "memory",
        "[::1]:82": "refuse",
        "unix:@*": "refuse",
    }
    wanted = {
        f"connect=127.0.0.1 {server}": "ok",
        "connect=127.0.0.1 80": "EACCES",
        "connect=0.0.0.0 80": "EACCES",
        "connect=127.0.0.2 81": "ECONNREFUSED",
        "connect=127.0.0.3 81": "EACCES",
        "connect=127.0.0.3 80": "ECONNREFUSED",
        "connect=:: 82": "EACCES",
        "listen=:: 83": "ok",
        "listen=0.0.0.0 83": "EADDRINUSE",
        "connect=127.0.0.3 83": "ok",
        "listen=@name": "EACCES",
    }
    errands(wanted, manifest(addresses=addresses), connect=f"127.0.0.1:{server}", backend=backend)


def test_a_socket_of_the_os_sends_nothing_to_a_private_address(manifest, errands, spy):
    with socket.socket(type=socket.SOCK_DGRAM) as taker:
        taker.bind(("127.0.0.1", 0))
        public = f"127.0.0.1 {taker.getsockname()[1]}"
        wanted = {
            f"send={public}": "ok",
            "again=127.0.0.1 53": "ENETUNREACH",
            "again=127.0.0.1 54": "EACCES",
        }
        rules = manifest(addresses={"127.0.0.1:53": "memory", "127.0.0.1:54": "refuse"})
        errands(wanted, rules, connect=public.replace(" ", ":"), os=spy)
    assert spy.business == ["socket", "send"]


def test_a_refused_stream_is_the_null_device(manifest, spy):
    script = "read -r line; echo read:$line >&2; echo hush"
    rules = manifest(streams={"*": "refuse", "stderr": "os"})
    done = minibox.run(
        ["/bin/busybox", "sh", "-c", script],
        manifest=rules,
        stdin=b"orders\n",
        capture_output=True,
        os=spy,
    )
    assert (done.status, done.stdout, done.stderr) == (0, b"", b"read:\n")
    assert b"hush" not in spy.seen


@pytest.mark.parametrize(("handler", "is_refused"), [("os", 0), ("refuse", 1)])
def test_the_evidence_vouches_for_no_output_that_went_elsewhere(handler, is_refused, manifest):
    options = {"attest": "evidence", "nonce": "00", "state": "state", "capture_output": True}
    rules = manifest(streams={"stdout": handler})
    assert minibox.run(["/bin/busybox", "echo"], manifest=rules, **options).status == 0
    outcome = bytes.fromhex(json.loads(Path("evidence").read_text())["outcome"])
    assert Outcome.unpack(outcome).output_refused == is_refused
