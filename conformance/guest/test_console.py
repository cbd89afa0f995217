"""A password that is typed at the trusted console, and all that the guest's OS can know of it."""

import functools
import os
import re
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import minibox
from conformance.guest import shell
from conformance.linux.case import compile_program
from minibox._routes import console

ROUTES = 'routes = { streams = { "*" = "console" }, paths = { "/dev/tty" = "console" } }'
_PATIENCE_SECONDS = 500
_CHUNK = 16 << 20


def answer_to(text):
    return b"got %d" % functools.reduce(lambda digest, byte: (digest * 31 + byte) % 2**32, text, 0)


def ram_holds(guest, text):
    """Search the emulator's copy of the guest's RAM. On `qemu` the MIEEs' own is as large."""
    process = Path(f"/proc/{guest.emulator.pid}")
    spans = re.findall(r"^(\w+)-(\w+) rw-", (process / "maps").read_text(), re.MULTILINE)
    ranges = [range(int(start, 16), int(end, 16), _CHUNK) for start, end in spans]
    with (process / "mem").open("rb", buffering=0) as memory:
        return any(
            text in os.pread(memory.fileno(), min(_CHUNK + len(text), span.stop - at), at)
            for span in ranges
            if span.stop - span.start >= guest.memory
            for at in span
        )


def read_until(descriptor, text, running):
    shown = b""
    for _ in range(_PATIENCE_SECONDS):
        has_ended = running.done()
        while select.select([descriptor], [], [], 1)[0]:
            shown += os.read(descriptor, 4096)
            if shown.endswith(text):
                return shown
        assert not has_ended, (shown, running.result())
    raise AssertionError(f"the console shows only {shown!r}")


def test_a_password_from_the_console_is_nowhere_in_the_os(
    guest, name, programs, tmp_path, monkeypatch
):
    program, sent, send = compile_program("password", programs), [], guest.link.send
    typed, piped, filed = (os.urandom(10).hex().encode() for _ in range(3))

    def tapped(kind, job=0, flow=0, data=b""):
        sent.append(data)
        send(kind, job, flow, data)

    def os_saw(text):
        on_serial = text.decode() in guest.emulator.console
        return text in b"".join(sent) or on_serial or ram_holds(guest, text)

    ours, theirs = os.openpty()
    monkeypatch.setattr(guest.link, "send", tapped)
    monkeypatch.setattr(console, "TERMINAL", os.ttyname(theirs))
    (tmp_path / "box.toml").write_text(ROUTES)
    box = functools.partial(minibox.run, [program], backend=name, memory="24M")
    with ThreadPoolExecutor() as pool, open(ours, "wb", buffering=0) as keys, open(theirs):
        running = pool.submit(box, manifest=tmp_path / "box.toml", timeout=_PATIENCE_SECONDS)
        screen = read_until(ours, b"Password: ", running)
        assert shell.run(guest, "guest-spy ports") == "0\n"
        keys.write(b"oops\x15" + typed + b"\r")
        screen += read_until(ours, b"Name: ", running)
        keys.write(b"Alx\x7f\r")
        screen += read_until(ours, answer_to(b"Al\n") + b"\r\n", running)
        assert running.result().status == 0
    first, second = answer_to(typed), answer_to(b"Al\n")
    assert screen == b"Password: \r\n%b\r\n?[7mName: Alx\b \b\r\n%b\r\n" % (first, second)
    shell.await_release(guest)
    assert not os_saw(typed)

    # The same search finds what the OS does get.
    assert answer_to(piped) in box(stdin=piped + b"\n", capture_output=True).stdout
    assert os_saw(piped)
    shell.run(guest, f"echo {filed.decode()} >/tmp/filed")
    assert ram_holds(guest, filed)
