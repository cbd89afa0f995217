"""A TLS server outside the box has its handshakes signed by a key that exists only inside."""

import contextlib
import datetime
import errno
import http.client
import ipaddress
import queue
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import minibox
from minibox._abi.oscalls import BY_NAME

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).with_name("certificate")


@pytest.fixture(autouse=True)
def example(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    shutil.copy(EXAMPLE / "signer.toml", ".")
    for name in ("signer", "server"):
        source = f'#include "{EXAMPLE / name}.c"'
        shutil.copy(compiled(source, "-Wl,--no-as-needed -lbearssl"), name)


@contextlib.contextmanager
def started(*argv):
    """Yield the first line that a process prints, and end it afterwards."""
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def signer(backend):
    options = ["--backend", backend, "--manifest", "signer.toml", "--state", "state"]
    return started(sys.executable, "-m", "minibox", "run", *options)


def certify(point):
    """Have a new authority vouch for a public key. Return a client that trusts only that."""
    authority, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    issuer, day = x509.Name.from_rfc4514_string("CN=authority"), datetime.timedelta(1)

    def issue(name, key, extension):
        builder = x509.CertificateBuilder(issuer, name, key, 1, now - day, now + day)
        signed = builder.add_extension(extension, critical=False).sign(authority, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.DER)

    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), bytes.fromhex(point))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    Path("server.der").write_bytes(issue(x509.Name.from_rfc4514_string("CN=server"), key, names))
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    root = issue(issuer, authority.public_key(), x509.BasicConstraints(True, None))
    client.load_verify_locations(cadata=root)
    return client


def fetch(port, client):
    with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=client)) as link:
        link.request("GET", "/")
        return link.getresponse().read()


def test_handshakes_succeed_while_the_signer_runs_and_only_then(backend):
    with contextlib.ExitStack() as stack:
        with signer(backend) as point:
            client = certify(point)
            port = int(stack.enter_context(started("./server", "server.der")))
            assert [fetch(port, client) for _ in range(3)] == [b"signed in the box\n"] * 3
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(port, client)
        with signer(backend) as again:
            assert (again, fetch(port, client)) == (point, b"signed in the box\n")


def test_the_os_never_sees_the_key(command):
    seen, printed, stop = bytearray(), queue.SimpleQueue(), threading.Event()

    def spy(reply):
        for argument in BY_NAME[reply.name].arguments:
            seen.extend(reply.view(argument.name) if max(argument.sizes) else b"")
        if reply.name == "write" and reply.number("handle") == 1:
            printed.put(bytes(reply.view("data")).decode())
        if reply.name == "accept" and stop.is_set():
            reply.result = -errno.EMFILE

    with ThreadPoolExecutor() as pool:
        options = {"manifest": "signer.toml", "state": "state", "capture_output": True}
        running = pool.submit(minibox.run, os=spy, timeout=500, **options)
        running.add_done_callback(lambda _: printed.put(""))
        point = printed.get().strip()
        client = certify(point)
        with started("./server", "server.der") as port:
            assert fetch(int(port), client) == b"signed in the box\n"
            stop.set()
            with contextlib.suppress(OSError):
                fetch(int(port), client)
        assert running.result().status == 1

    # Only the platform's root secret gets the key out, to search for.
    assert command("vault", "export", "--state", "state", "keys", "plain").returncode == 0
    key = Path("plain/p256").read_bytes()
    public = ec.derive_private_key(int.from_bytes(key), ec.SECP256R1()).public_key()
    assert f"04{public.public_numbers().x:064x}" == point[:66]
    assert point.encode() in seen
    assert key not in seen + b"".join(path.read_bytes() for path in Path("keys").iterdir())
