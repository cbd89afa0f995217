"""The calls on sockets, and every way round a network grant that we know of. All on loopback."""

import contextlib
import errno
import os
import select
import socket
import stat
import struct
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

import pytest

from conformance.brokers import wire
from conformance.brokers.sockets import LOCAL, NOWHERE, Program, at, host_socket, unix
from conformance.brokers.twins import HERE
from minibox._abi.channel import Answer, Message, MessageKind
from minibox._abi.osrecords import NO_OFFSET
from minibox._abi.proxy import ProxyKind
from minibox._abi.sockets import HEARD_PEERS, OptionValue, SocketOperation, SocketOption
from minibox._backends import proxy as holder
from minibox._backends.base import Launch

MAPPED = "::ffff:127.0.0.1"


@pytest.fixture(params=["Python", "C", "C with a proxy"])
def program(request, scratch):
    """Ports cannot be shared, so each broker has its turn, and must give what the test expects."""
    with Program.maker(request.param, scratch) as make:
        yield make


@pytest.mark.parametrize("ip", [LOCAL, "::1"])
def test_a_granted_server_talks_to_the_host(program, ip):
    grant = f"[{ip}]:0" if ":" in ip else f"{ip}:0"
    box = program(listen=[grant], trace=True)
    listener, port = box.server(SOCK_STREAM, ip)
    assert box.call("accept", listener).outcome == "EAGAIN"
    assert box.ready(listener, select.POLLIN, seconds=0) == 0
    with socket.create_connection((ip, port)) as client:
        assert box.ready(listener, select.POLLIN) == select.POLLIN
        accepted = box.call("accept", listener)
        assert accepted.events[0].address == grant
        assert accepted.answer == box.name(accepted.result, SocketOperation.PEER)
        assert accepted.answer.port == client.getsockname()[1]
        sent = box.call("send", accepted.result, b"hello", *NOWHERE, 0)
        assert sent.events[0].address == f"{grant[:-1]}{accepted.answer.port}"
        assert client.recv(9) == b"hello"
        client.sendall(b"back")
        assert box.receive(accepted.result, flags=socket.MSG_PEEK) == b"back"
        assert box.receive(accepted.result) == b"back"
        assert box.control(accepted.result, SocketOperation.SHUTDOWN, socket.SHUT_WR).result == 0
        assert client.recv(9) == b""


def test_errors_are_the_hosts(program):
    with host_socket(SOCK_STREAM) as closed, host_socket(SOCK_STREAM) as taken:
        taken.listen()
        refusing, used = closed.getsockname()[1], taken.getsockname()[1]
        box = program(listen=[f"{LOCAL}:{used}"], connect=[f"{LOCAL}:{refusing}"])
        assert box.call("bind", box.socket(), *at(used), 0).outcome == "EADDRINUSE"
        client = box.socket()
        assert box.call("connect", client, *at(refusing)).outcome == "EINPROGRESS"
        assert box.ready(client, select.POLLOUT) & select.POLLERR
        assert box.control(client, SocketOperation.ERROR).outcome == "ECONNREFUSED"
        assert box.control(client, SocketOperation.ERROR).outcome == "ok"


@pytest.mark.parametrize("grants", [{}, {"connect": ["127.0.0.2:*"], "listen": ["127.0.0.2:*"]}])
def test_nothing_reaches_an_address_that_is_not_granted(program, grants):
    with host_socket(SOCK_STREAM) as tcp, host_socket(SOCK_DGRAM) as udp:
        tcp.listen()
        box = program(**grants)
        for family, ip in ((AF_INET, LOCAL), (AF_INET, "0.0.0.0"), (AF_INET6, MAPPED)):
            stream, datagram = box.socket(family), box.socket(family, SOCK_DGRAM)
            to_tcp, to_udp = at(tcp.getsockname()[1], ip), at(udp.getsockname()[1], ip)
            box.expect([
                ("connect", stream, *to_tcp, "CONNECT"),
                ("send", stream, b"x", *to_tcp, 0, "EISCONN"),
                ("send", stream, b"x", *to_tcp, socket.MSG_FASTOPEN, "EINVAL"),
                ("send", stream, b"x", *NOWHERE, 1 << 31, "EINVAL"),
                ("receive", stream, 1, 1 << 31, "EINVAL"),
                ("send", stream, b"x", *NOWHERE, 0, "EPIPE"),
                ("connect", datagram, *to_udp, "CONNECT"),
                ("send", datagram, b"x", *to_udp, 0, "CONNECT"),
                ("send", datagram, b"x", *NOWHERE, 0, "EDESTADDRREQ"),
                ("write", datagram, b"x", NO_OFFSET, "EBADF"),
                ("bind", datagram, *to_udp, 0, "LISTEN"),
                ("listen", stream, 1, "FORBIDDEN"),
            ])  # fmt: skip
            assert box.name(stream).port == box.name(datagram).port == 0
        assert select.select([tcp, udp], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("grant", "allowed"),
    [
        ("127.0.0.1:PORT", {LOCAL, MAPPED}),
        (f"[{MAPPED}]:*", {LOCAL, MAPPED}),
        ("[::1]:PORT", {"::1"}),
        ("0.0.0.0:PORT", {LOCAL, MAPPED, "0.0.0.0", "::ffff:0.0.0.0"}),
        ("[::]:PORT", {LOCAL, MAPPED, "0.0.0.0", "::ffff:0.0.0.0", "::1", "::"}),
        ("127.0.0.1:0", set()),
    ],
)
def test_only_a_wildcard_grant_covers_other_addresses(program, grant, allowed):
    """The test holds the port, so Linux refuses what the grants allow."""
    with host_socket(SOCK_STREAM) as four, socket.socket(AF_INET6) as six:
        port = four.getsockname()[1]
        six.bind(("::1", port))
        box = program(listen=[grant.replace("PORT", str(port))])
        for ip in (LOCAL, MAPPED, "0.0.0.0", "::ffff:0.0.0.0", "::1", "::"):
            reply = box.call(
                "bind", box.socket(AF_INET6 if ":" in ip else AF_INET), *at(port, ip), 0
            )
            assert reply.outcome == ("EADDRINUSE" if ip in allowed else "LISTEN")


def test_a_client_may_pick_a_port_but_not_serve_on_it(program):
    box = program(connect=[f"{LOCAL}:*"])
    handle = box.socket()
    with host_socket(SOCK_STREAM) as taken:
        assert box.call("bind", handle, *at(taken.getsockname()[1]), 0).outcome == "LISTEN"
    box.expect([("bind", handle, *at(0), 0, "ok"), ("listen", handle, 1, "LISTEN")])


def test_an_accepted_socket_cannot_become_a_listener(program):
    box = program(listen=[f"{LOCAL}:0"])
    listener, port = box.server(SOCK_STREAM)
    with socket.create_connection((LOCAL, port)):
        box.ready(listener, select.POLLIN)
        accepted = box.call("accept", listener).result
        box.expect([("connect", accepted, *NOWHERE, "ok"), ("listen", accepted, 1, "FORBIDDEN")])


def test_a_udp_client_hears_only_granted_peers(program):
    with host_socket(SOCK_DGRAM) as peer, host_socket(SOCK_DGRAM) as stranger:
        box = program(connect=[f"{LOCAL}:{peer.getsockname()[1]}"])
        handle = box.socket(kind=SOCK_DGRAM)
        assert box.call("send", handle, b"ask", *at(peer.getsockname()[1]), 0).result == 3
        client = peer.recvfrom(9)[1]
        stranger.sendto(b"from a stranger", client)
        box.ready(handle, select.POLLIN)
        assert box.control(handle, SocketOperation.UNREAD).answer == OptionValue()
        stranger.sendto(b"from a stranger", client)
        peer.sendto(b"answer", client)
        assert box.receive(handle, size=3) == b"ans"
        assert box.received.whole_size == 6
        assert box.call("send", handle, b"", *at(stranger.getsockname()[1]), 0).outcome == "CONNECT"


def test_a_udp_server_answers_only_those_it_has_lately_heard(program):
    box = program(listen=[f"{LOCAL}:0"])
    handle, port = box.server(SOCK_DGRAM)
    with host_socket(SOCK_DGRAM) as first, host_socket(SOCK_DGRAM) as second:
        reply = ("send", handle, b"answer", *at(first.getsockname()[1]), 0)
        assert box.call(*reply).outcome == "CONNECT"
        first.sendto(b"ask", (LOCAL, port))
        assert box.receive(handle) == b"ask"
        assert box.call(*reply).result == 6
        assert first.recv(9) == b"answer"
        assert box.call("send", box.socket(kind=SOCK_DGRAM), *reply[2:]).outcome == "CONNECT"
        with host_socket(SOCK_DGRAM) as third:
            for count in range(HEARD_PEERS):
                if count == HEARD_PEERS - 1:
                    assert box.call(*reply).outcome == "ok"
                (second, third)[count % 2].sendto(b"", (LOCAL, port))
                box.receive(handle)
        assert box.call(*reply).outcome == "CONNECT"


@pytest.mark.parametrize("kind", [SOCK_STREAM, SOCK_SEQPACKET])
def test_a_unix_server_makes_and_removes_only_its_socket(program, kind):
    box = program({"home/file": "kept"}, listen=["unix:service", "unix:file"])
    handle, path = box.socket(AF_UNIX, kind), box.top / "home/service"
    box.expect([
        ("listen", handle, 1, "EINVAL"),
        ("bind", handle, *unix("@/home/other"), 0o777, "LISTEN"),
        ("bind", handle, *unix(""), 0o777, "FORBIDDEN"),
        ("bind", handle, *unix("service"), 0o777, "EINVAL"),
        ("bind", handle, *unix("@/home/file"), 0o777, "EADDRINUSE"),
        ("unlink", HERE, "file", "WRITE"),
        ("open", HERE, "service", os.O_CREAT | os.O_WRONLY, 0o600, "WRITE"),
        ("bind", handle, *unix("@/home/../home/service"), 0o4750, "ok"),
        ("listen", handle, 1, "ok"),
        ("connect", box.socket(AF_UNIX, kind), *unix("@/home/service"), "CONNECT"),
    ])  # fmt: skip
    assert stat.filemode(path.stat().st_mode) == "srwxr-x---"
    with socket.socket(AF_UNIX, kind) as client, open(box.top / "home/file") as secret:
        client.connect(str(path))
        accepted = box.call("accept", handle).result
        socket.send_fds(client, [b"with a descriptor"], [secret.fileno()])
        assert box.receive(accepted) == b"with a descriptor"
    assert not any(name.endswith("/home/file") for name in box.open_files())
    box.expect([("chmod", HERE, "service", 0o700, 0, "ok"), ("unlink", HERE, "service", "ok")])
    assert not path.exists()


def test_a_unix_datagram_is_answered_at_its_real_name(program):
    box = program(listen=["unix:client"], connect=["unix:server"])
    with socket.socket(AF_UNIX, SOCK_DGRAM) as server:
        server.bind(str(box.top / "home/server"))
        handle = box.socket(AF_UNIX, SOCK_DGRAM)
        assert box.call("bind", handle, *unix("@/home/client"), 0o700).outcome == "ok"
        assert box.call("send", handle, b"ask", *unix("@/home/server"), 0).result == 3
        server.sendto(b"answer", server.recvfrom(9)[1])
        assert box.receive(handle) == b"answer"


def test_no_link_or_move_leads_a_granted_name_to_another_socket(program):
    layout = {"home/rw/to-private": "->private", "home/rw/to-granted": "->granted"}
    box = program(layout, write=["rw"], connect=["unix:rw/granted"])
    with socket.socket(AF_UNIX) as private, socket.socket(AF_UNIX) as granted:
        private.bind(str(box.top / "home/rw/private"))
        private.listen()
        handle = box.socket(AF_UNIX)
        box.expect([
            ("connect", handle, *unix("@/home/rw/private"), "CONNECT"),
            ("connect", handle, *unix("@/home/rw/to-private"), "CONNECT"),
            ("connect", handle, *unix(""), "FORBIDDEN"),
            ("symlink", HERE, "rw/granted", "private", "FORBIDDEN"),
            ("link", HERE, "rw/private", HERE, "rw/granted", 0, "FORBIDDEN"),
            ("rename", HERE, "rw/private", HERE, "rw/granted", 0, "FORBIDDEN"),
            ("rename", HERE, "rw/to-private", HERE, "rw/granted", 0, "FORBIDDEN"),
            ("connect", handle, *unix("@/home/rw/granted"), "ENOENT"),
        ])  # fmt: skip
        granted.bind(str(box.top / "home/rw/granted"))
        granted.listen()
        assert box.call("connect", handle, *unix("@/home/rw/to-granted")).outcome == "ok"
        assert select.select([private, granted], [], [], 0)[0] == [granted]


def test_a_socket_that_is_a_standard_stream_is_only_a_stream(program):
    with host_socket(SOCK_DGRAM) as inherited:
        box = program(stream=inherited.fileno(), listen=[f"{LOCAL}:*"], connect=[f"{LOCAL}:*"])
        to = at(inherited.getsockname()[1])
        for call in [
            ("connect", 0, *to),
            ("send", 0, b"x", *to, 0),
            ("listen", 0, 1),
            ("accept", 0),
        ]:
            assert box.call(*call).outcome == "ENOTSOCK"


def test_only_the_listed_kinds_and_options_exist(program):
    box = program(connect=[f"{LOCAL}:*"])
    box.expect([
        ("socket", socket.AF_NETLINK, SOCK_DGRAM, "EAFNOSUPPORT"),
        ("socket", socket.AF_PACKET, SOCK_DGRAM, "EAFNOSUPPORT"),
        ("socket", AF_INET | 1 << 32, SOCK_DGRAM, "EAFNOSUPPORT"),
        ("socket", AF_INET, socket.SOCK_RAW, "ESOCKTNOSUPPORT"),
        ("socket", AF_INET, SOCK_SEQPACKET, "ESOCKTNOSUPPORT"),
    ])  # fmt: skip
    handle = box.socket(AF_INET6)
    for name in (socket.SO_BINDTODEVICE, socket.SO_MARK, socket.SO_REUSEADDR | 1 << 32):
        for operation in (SocketOperation.GET, SocketOperation.SET):
            assert box.control(handle, operation, 1 << 16 | name).outcome == "ENOPROTOOPT"
    with socket.socket(AF_INET6) as plain:
        for option in SocketOption:
            assert getattr(socket, option.name, option & 0xFFFF) == option & 0xFFFF
            expected = plain.getsockopt(*divmod(option, 1 << 16), 16).ljust(16, b"\0")
            assert box.control(handle, SocketOperation.GET, option).answer.pack() == expected
    for linger, kept in [((1, 0), 1), ((1, 30), 0)]:
        box.control(handle, SocketOperation.SET, SocketOption.SO_LINGER, linger)
        assert (
            box.control(handle, SocketOperation.GET, SocketOption.SO_LINGER).answer.words[0] == kept
        )


def test_the_policy_sees_each_address_before_anything_is_sent(program):
    with host_socket(SOCK_DGRAM) as peer:
        port = peer.getsockname()[1]
        box = program(connect=[f"{LOCAL}:{port}"], ask=True)
        handle = box.socket(AF_INET6, SOCK_DGRAM)
        assert box.call("connect", handle, *at(port, MAPPED)).outcome == "ok"
        box.rig.policy = lambda _: Answer.DENY
        for call in [("send", handle, b"secret", *NOWHERE, 0), ("close", handle)] * 2:
            reply = box.call(*call)
            assert (reply.outcome, reply.events[0].kind) == ("POLICY", MessageKind.QUESTION)
            assert reply.events[0].address == f"{LOCAL}:{port}"
        assert select.select([peer], [], [], 0)[0] == []


def test_a_wait_covers_sockets_and_streams_together(program):
    reader, writer = os.pipe()
    box = program(stream=reader, listen=[f"{LOCAL}:0"])
    listener, _ = box.server(SOCK_STREAM)
    items = struct.pack("<6I", listener, select.POLLIN, 0, 0, select.POLLIN, 0)
    assert struct.unpack("<6I", box.call("wait", items, 10**6).answer)[2::3] == (0, 0)
    os.write(writer, b"x")
    assert struct.unpack("<6I", box.call("wait", items, -1).answer)[2::3] == (0, select.POLLIN)
    assert box.call("close", listener).outcome == "ok"
    assert box.ready(listener, select.POLLIN) == select.POLLNVAL
    for end in (reader, writer):
        os.close(end)


def test_the_holder_of_a_guests_sockets_serves_nothing_else(scratch):
    launch = Launch(b"", 0, write=(bytes(scratch),), connect=(b"127.0.0.1:*",))
    with contextlib.closing(holder.start(launch)) as child:

        def ask(kind, body):
            child.channel.sendall(Message(kind, len(body)).pack() + body)
            size = Message.unpack(child.channel.recv(Message.SIZE, socket.MSG_WAITALL)).size
            return int.from_bytes(child.channel.recv(size)[:8], "little", signed=True)

        mkdir = wire.request("mkdir", HERE, str(scratch / "new"), 0o700)
        assert ask(ProxyKind.REQUEST, mkdir.pack()) == -errno.ENOSYS
        assert ask(ProxyKind.REQUEST, wire.request("accept", HERE).pack()) == -errno.ENOTSOCK
        assert ask(ProxyKind.WAIT, b"odd") == -errno.EINVAL
        child.channel.sendall(Message(ProxyKind.REQUEST, 1 << 30).pack())
        assert child.channel.recv(1) == b""
    assert list(scratch.iterdir()) == []


def test_the_granted_names_stand_for_the_hosts_file(twins):
    box = twins(hosts=b"127.0.0.1 service\n")
    assert box.call("read", box.open("/etc/hosts"), 99, 0).answer == b"127.0.0.1 service\n"
    box.expect([
        ("open", HERE, "/etc/hosts", os.O_RDWR, 0, "FORBIDDEN"),
        ("truncate", HERE, "/etc/hosts", 0, "FORBIDDEN"),
        ("open", HERE, "/etc/passwd", os.O_RDONLY, 0, "READ"),
    ])  # fmt: skip


@pytest.mark.parametrize(
    "grant",
    [
        "",
        "80",
        "host:80",
        "1.2.3:80",
        "::1:80",
        "[::1]:65536",
        "[::1%x]:1",
        "[1.2.3.4]:1",
        "unix:a/b",
    ],
)
def test_both_brokers_refuse_a_malformed_grant(unstarted, grant):
    ((kind, line),) = unstarted(connect=[grant]).finish().messages
    assert (kind, line.split(b": ")[0]) == (MessageKind.FAILED, f"--connect {grant}".encode())
