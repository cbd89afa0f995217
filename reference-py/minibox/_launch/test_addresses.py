"""Network grants, from what is typed to what a broker gets, and back in hints."""

import socket

import pytest

import minibox
from minibox._abi.channel import Refusal
from minibox._launch import manifest
from minibox._launch.addresses import parse_addresses, resolve
from minibox._launch.denials import Denials


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("8000", "write HOST:PORT, [IPV6]:PORT or unix:PATH"),
        ("::1:80", "write HOST:PORT"),
        ("http://localhost:80", "write HOST:PORT"),
        (":80", "the host is missing"),
        ("localhost:", "the port must be from 1 to 65535, or * for any"),
        ("localhost:0", "the port must be from 1"),
        ("localhost:65536", "the port must be"),
        ("localhost:http", "the port must be"),
        ("127.1:80", "'127.1' is not a host name or an IPv4 address"),
        ("two words:80", "is not a host name"),
        ("a\n127.0.0.1 b:80", "is not a host name"),
        ("a..b:80", "is not a host name"),
        ("[localhost]:80", "'localhost' is not an IPv6 address"),
        ("unix:", "the path is empty"),
        ("unix:@name", "an abstract socket cannot be granted"),
    ],
)
def test_a_bad_grant_is_named_with_its_fault(typed, message):
    with pytest.raises(minibox.MiniBoxError, match=r"^--connect ") as caught:
        minibox.run(["/bin/busybox", "true"], connect=typed)
    assert message in str(caught.value)


def test_a_socket_needs_a_folder_that_exists(backend, tmp_path):
    with pytest.raises(minibox.MiniBoxError, match=r"--listen unix:.*/no/socket: No such file"):
        minibox.run(["/bin/busybox", "true"], backend=backend, listen=f"unix:{tmp_path}/no/socket")


def test_a_name_stands_for_each_of_its_addresses(monkeypatch):
    def look_up(host, *_, **__):
        if host != b"xn--bcher-kva.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, 1, 6, "", ("127.0.0.2", 0)), (10, 1, 6, "", ("::1", 0, 0, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    network = resolve([], parse_addresses(["bücher.test:080", "unix:x"], "--connect"), [b"/"])
    assert network.connect == (b"127.0.0.2:80", b"[::1]:80", b"unix:x")
    assert network.hosts.startswith(b"127.0.0.2 xn--bcher-kva.test\n::1 xn--bcher-kva.test\n")
    with pytest.raises(minibox.MiniBoxError, match=r"--listen other.test:1: cannot resolve it: N"):
        resolve([b"other.test:1"], [], [])


def test_the_hosts_own_file_stays_if_it_is_trusted_or_is_granted_with_no_name():
    assert resolve([b"127.0.0.1:1"], [], [b"/etc/"]).hosts == b""
    assert resolve([b"127.0.0.1:1"], [], [b"/et"]).hosts == b"127.0.0.1 localhost\n"
    assert resolve([b"localhost:1"], [], trusted=[b"/etc/hosts"]).hosts == b""
    assert resolve([b"unix:x"], [], []).hosts == b""


def test_a_manifests_sockets_start_at_its_folder(tmp_path):
    (tmp_path / "box.toml").write_text('listen = "unix:s"\nconnect = ["[::1]:*", "unix:/s"]')
    settings = manifest.load(bytes(tmp_path / "box.toml"))
    assert settings.listen == (b"unix:" + bytes(tmp_path / "s"),)
    assert settings.connect == (b"[::1]:*", b"unix:/s")


def test_a_failed_look_up_suggests_granting_the_name_and_not_dns():
    denials = Denials()
    denials.add(minibox.Call("connect", address="unix:/var/run/nscd/socket"), Refusal.CONNECT)
    denials.add(minibox.Call("open", path="/etc/hosts"), Refusal.READ)
    denials.add(minibox.Call("send", address="127.0.0.1:53"), Refusal.CONNECT)
    denials.add(minibox.Call("bind", address="[::]:8000"), Refusal.LISTEN)
    *_, advice, flags = lines = denials.explain()
    assert "--connect NAME:PORT" in advice
    assert flags == "to allow that, add: --listen '[::]:8000'"
    assert "nscd" not in "".join(lines)
