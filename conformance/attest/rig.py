"""Boots of the hypervisor with a TPM, and that TPM in the hands of another OS."""

import contextlib
import json
import shutil
import socket
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import minibox
from minibox._abi.measured_boot import ROOT_TAKEN_EVENT
from minibox._attest import proof, roots, tpm
from minibox._backends import svm
from minibox._folders import native_part
from minibox._guest import backend
from minibox._guest.emulator import Emulator
from minibox._guest.guest import Guest, memory_for
from minibox._guest.machine import Machine
from minibox._launch.planning import plan
from minibox._launch.settings import Settings

BUSYBOX = "/bin/busybox"
NONCE = "5eed"
ECHO = Settings(program=BUSYBOX.encode(), arguments=(b"echo", b"hello"))
SEAL = "echo secret >/dev/minibox/seal; read blob </dev/minibox/seal; echo $blob"
UNSEAL = "echo $0 >/dev/minibox/unseal; read text </dev/minibox/unseal; echo $text"


@contextlib.contextmanager
def booted(machine: Machine) -> Iterator[Guest]:
    """Have `svm` run its programs in one boot of this machine."""
    files = {BUSYBOX: Path(BUSYBOX).read_bytes(), "/echo.image": plan(ECHO).image().pack()}
    with Guest(machine, memory_for(256 << 20), None, files) as guest, backend.sharing("svm", guest):
        yield guest


def changed_hypervisor(folder: Path) -> Path:
    """It differs in one letter of a message."""
    image = native_part("hypervisor").read_bytes()
    assert image.count(b"starting Linux") == 1
    (folder / "changed").write_bytes(image.replace(b"starting Linux", b"Starting Linux"))
    return folder / "changed"


def attest(evidence: Path, script: str, *words: str) -> minibox.Result:
    """Every script has the same identity."""
    return minibox.run(
        [BUSYBOX, "sh", "-c", script, *words],
        backend="svm",
        memory="64M",
        state=evidence.with_name("state"),
        unpinned_args=True,
        attest=evidence,
        nonce=NONCE,
        stdin=b"",
        capture_output=True,
    )


@dataclass(frozen=True)
class Platform:
    """A TPM after its first boot, in which a program has sealed a secret."""

    state: Path
    evidence: Path
    root: bytes
    identity: str
    blob: str
    index: str

    def copied(self, folder: Path) -> "Platform":
        return replace(self, state=shutil.copytree(self.state, folder / "state"))

    @property
    def machine(self) -> svm.HypervisorMachine:
        return svm.MACHINE.with_root(self.state)

    def part(self, name: str) -> bytes:
        return bytes.fromhex(json.loads(self.evidence.read_bytes())["tpm"][name])

    def verify(self, evidence: Path) -> minibox.Claims:
        return minibox.verify(evidence, nonce=NONCE, identity=self.identity, root=self.root)


def first_boot(folder: Path, guest: Guest) -> Platform:
    evidence = folder / "evidence"
    result = attest(evidence, SEAL)
    assert result.status == 0, result
    assert result.stdout
    index = hex(proof.unpack(guest.link.boot_proof)[0].index)
    root = roots.of_evidence(evidence).dump()
    blob = result.stdout.decode().strip()
    return Platform(folder / "state", evidence, root, result.identity, blob, index)


class OtherOs:
    """The TPM tools, on a TPM that has just been reset."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def run(self, command: str, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """The file `data` holds the bytes."""
        tool, *arguments = command.split()
        argv = [f"tpm2_{tool}", "--tcti=swtpm:path=socket", *arguments]
        (self._folder / "data").write_bytes(data)
        return subprocess.run(argv, cwd=self._folder, capture_output=True, timeout=60)

    def must(self, command: str, data: bytes = b"") -> bytes:
        done = self.run(command, data)
        assert done.returncode == 0, done.stderr.decode()
        # There is no resource manager to do this.
        self.run("flushcontext --transient-object")
        return done.stdout

    def extend(self, pcr: int, digests: Iterable[bytes]) -> None:
        self.must("pcrextend " + " ".join(f"{pcr}:sha256={digest.hex()}" for digest in digests))

    def replay(self, log: bytes) -> None:
        """Stand in for the firmware, up to the start of the hypervisor. Only a host can."""
        for pcr, digests in tpm.replay(log)[0].items():
            self.extend(pcr, (d for d in digests if d != tpm.sha256(ROOT_TAKEN_EVENT.encode())))


@contextlib.contextmanager
def other_os(platform: Platform, folder: Path) -> Iterator[OtherOs]:
    with contextlib.ExitStack() as stack, contextlib.chdir(folder):
        command = ["swtpm", "socket", "--tpm2", "--flags", "not-need-init,startup-clear"]
        command += ["--tpmstate", f"dir={platform.state / 'tpm'}"]
        listeners = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2)]
        for listener, name, flag in zip(
            listeners, ("socket", "socket.ctrl"), ("--server", "--ctrl"), strict=True
        ):
            Path(name).unlink(missing_ok=True)
            listener.bind(name)
            listener.listen()
            command += [flag, f"type=unixio,fd={listener.fileno()}"]
        stack.callback(Emulator(command, [listener.fileno() for listener in listeners]).stop)
        yield OtherOs(folder)
