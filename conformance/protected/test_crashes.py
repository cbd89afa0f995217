"""However a run is cut off, the folder reopens with all that was synced."""

import errno
import itertools
import random
import shutil
from pathlib import Path

import pytest

import minibox
from conformance.linux.case import compile_program
from minibox._broker import Linux

pytestmark = pytest.mark.slow

BUSYBOX = "/bin/busybox"


@pytest.fixture
def ledger(programs):
    return compile_program("ledger", programs, libraries="-lsqlite3 -lm -w")


class KillAt(minibox.Policy):
    def __init__(self, count):
        self._left = count

    def check(self, call):
        self._left -= 1
        return minibox.Verdict.KILL if self._left < 0 else minibox.Verdict.ALLOW


def reopened(site, ledger, kind, killed, known):
    """Check what a killed run left, and return the ledger's count."""
    synced = max([known, *map(int, killed.stdout.split(b"\n")[:-1])])
    done = site.run(ledger, kind, "0")
    assert (done.status, done.messages) == (0, ()), done.stderr
    assert synced <= int(done.stdout) <= synced + 1
    return int(done.stdout)


@pytest.mark.parametrize("exists", [False, True], ids=["from its creation", "in a later run"])
def test_a_kill_at_every_os_call(site, ledger, exists):
    for count in itertools.count():
        if not exists:
            shutil.rmtree("vault", ignore_errors=True)
            shutil.rmtree("state", ignore_errors=True)
        known = int(site.run(ledger, "files", "0").stdout) if exists else 0
        killed = site.run(ledger, "files", str(int(exists) + 1), policy=KillAt(count))
        reopened(site, ledger, "files", killed, known)
        if killed.status != 123:
            break
    assert (killed.status, count > 30) == (0, True)
    assert site.vault("check", "vault", "--state=state").returncode == 0


def test_a_kill_while_recovering_from_a_kill(site, ledger):
    known = 0
    for first, second in itertools.product((45, 30), range(0, 40, 4)):
        killed = site.run(ledger, "files", "9", policy=KillAt(first))
        site.run(ledger, "files", "0", policy=KillAt(second))
        known = reopened(site, ledger, "files", killed, known)
    assert known > 0


def test_no_nonce_comes_again_after_a_kill(site):
    """Under one key and nonce, opposite plaintexts would give opposite ciphertexts."""

    class KillAtWrite(KillAt):
        def check(self, call):
            return super().check(call) if call.name == "write" else minibox.Verdict.ALLOW

    size, opposite = 3 << 12, bytes(range(255, -1, -1))
    command = BUSYBOX, "dd", "of=vault/data", "bs=1M", "conv=notrunc", "status=none"
    site.put("data", b"old!" * (size // 4))
    for count in itertools.count():
        killed = site.run(*command, stdin=bytes(size), policy=KillAtWrite(count))
        seen = b"".join(site.stored().values()).translate(opposite)
        assert site.run(*command, stdin=b"\xff" * size).status == 0
        stored = max(site.stored().values(), key=len)
        assert not any(stored[at : at + 32] in seen for at in range(0, len(stored), 4096))
        if killed.status != 123:
            break
    assert (killed.status, count > 2) == (0, True)


def test_a_run_that_starts_from_the_same_state_repeats_no_nonce(site):
    """A kill before the commit leaves that state, after the OS has seen the blocks."""
    site.put("one", b"first")
    site.back_up()
    anchors, encrypted = Path("state/anchors").read_bytes(), set()
    for _ in range(2):
        site.restore()
        Path("state/anchors").write_bytes(anchors)
        site.put("one", b"second")
        encrypted.add(site.stored()["2"])
    assert len(encrypted) == 2


def test_sqlite_killed_at_random_moments(site, ledger, thorough):
    moments, known = random.Random(1), 0
    for _ in range(200 if thorough else 10):
        killed = site.run(ledger, "sqlite", "1000000", timeout=moments.uniform(0.005, 0.25))
        assert killed.status == 124
        known = reopened(site, ledger, "sqlite", killed, known)
    assert site.run(ledger, "sqlite", "1").stdout.split() == [b"%d" % known, b"%d" % (known + 1)]


class FullDisk(Linux):
    """The standard streams still work."""

    def write(self, fd, data, offset):
        if offset is not None:
            raise OSError(errno.ENOSPC, "full")
        return super().write(fd, data, offset)


@pytest.mark.parametrize("size", [10, 30 << 20], ids=["at close", "at write"])
def test_a_full_disk_reaches_the_program_and_the_user(site_on, size):
    site = site_on("model")
    site.put("kept", b"safe")
    done = site.run(BUSYBOX, "dd", "of=vault/kept", stdin=bytes(size), os=FullDisk(), memory="16M")
    assert b"No space left on device" in done.stderr
    assert done.status == 125
    assert "is on a full disk" in done.messages[0]
    assert site.cat("kept").stdout == b"safe"


def test_sync_commits_what_is_closed_already(site, compiled):
    source = """int main(void) {
        int fd = creat("vault/notes", 0600);
        write(fd, "kept", 4), close(fd), sync();
        __asm__ volatile("jmp *%0" :: "r"(0x7f8000000000), "a"(0x4d420101), "D"(0));
    }"""
    # It leaves by the monitor's `exit`, so that the runtime has no chance to tidy up.
    assert site.run(compiled(source)).status == 0
    assert site.vault("export", "vault", "out", "--state=state").returncode == 0
    assert Path("out/notes").read_text() == "kept"
