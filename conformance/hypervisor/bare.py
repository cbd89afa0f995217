"""The hypervisor under QEMU, with a test as its OS. It boots in a fraction of a second.

The test runs snippets of assembly in ring 0 (see kernel.S). `ram` is the machine's memory as no
guest sees it: with the monitor's and the MIEEs' pages, and still there after QEMU has ended.
"""

import contextlib
import dataclasses
import functools
import mmap
import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from minibox._abi.hypercalls import BY_NAME, Status
from minibox._abi.monitor import PAGE_SIZE
from minibox._backends import svm
from minibox._guest.emulator import Emulator
from minibox._guest.machine import Boot, Files

from ..guest.bench import EDU

IMAGE = 0x80_0000
"""Where Multiboot puts the hypervisor."""
APIC = 0xFEE0_0000
INIT, SIPI, NMI = 0x4500, 0x4608, 0x4400
"""Commands for the APIC. The SIPI leads to `HOME`."""
LAYOUT = {
    "BOOT_PARAMETERS": 0x7000,
    "HOME": 0x8000,
    "TABLES": 0x1_0000,
    "MAILBOXES": 0x2_0000,
    # Within a mailbox.
    "BUSY": 0,
    "EXCEPTION": 8,
    "STARTS": 16,
    "NMIS": 24,
    "INTERRUPTS": 32,
    "REGISTERS": 40,
    "JOB": 0x100,
    "JOB_SIZE": 0x400,
}
_MAILBOX_SIZE = 2 * PAGE_SIZE
_FREE_RAM = 16 << 20
_PATIENCE_SECONDS = 120


class Registers(NamedTuple):
    rax: int = 0
    rdi: int = 0
    rsi: int = 0
    rdx: int = 0
    r10: int = 0
    r8: int = 0
    r9: int = 0
    rcx: int = 0
    rbx: int = 0


class Fault(Exception):
    """A job raised the exception with this vector."""


@functools.cache
def assemble(text: str) -> bytes:
    names = LAYOUT | {f"CALL_{name}": call.number for name, call in BY_NAME.items()}
    defines = [f"-D{name}={value}" for name, value in names.items()]
    with tempfile.NamedTemporaryFile() as flat:
        linking = ["-nostdlib", "-static", "-Wl,--oformat=binary,-Ttext=0,-e0,--build-id=none"]
        command = [
            "gcc",
            f"-I{Path(__file__).parent}",
            *defines,
            *linking,
            "-xassembler-with-cpp",
            "-",
            "-o",
            flat.name,
        ]
        subprocess.run(command, input=f"{text}\n", text=True, check=True)
        return Path(flat.name).read_bytes()


def kernel() -> bytes:
    return assemble(Path(__file__).with_name("kernel.S").read_text())


class Bare:
    def __init__(self, emulator: Emulator, ram: mmap.mmap, link: socket.socket) -> None:
        self.emulator, self.ram, self._link = emulator, ram, link
        self._free = _FREE_RAM

    def has_ended(self) -> bool:
        """QEMU holds the link's other end, and sends nothing."""
        try:
            return not self._link.recv(1, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline or (self.has_ended() and not condition()):
                raise AssertionError(self.emulator.explain("the machine does not get there"))
            time.sleep(0.001)

    def last_words(self) -> str:
        """Wait for QEMU to end, and return the console."""
        self.wait_until(self.has_ended)
        self.emulator.stop()
        return self.emulator.console

    def word(self, address: int) -> int:
        return int.from_bytes(self.ram[address : address + 8], "little")

    def plant(self, address: int, *words: int) -> None:
        struct.pack_into(f"<{len(words)}Q", self.ram, address, *words)

    def pages(self, count: int = 1, data: bytes = b"") -> int:
        address, self._free = self._free, self._free + count * PAGE_SIZE
        self.ram[address : address + len(data)] = data
        return address

    def memory_map(self) -> list[tuple[int, int, int]]:
        """The start, size and type of each range that the kernel was told of."""
        parameters = self.word(LAYOUT["BOOT_PARAMETERS"]) & 0xFFFF_FFFF
        start, count = parameters + 0x2D0, self.ram[parameters + 0x1E8]
        return list(struct.iter_unpack("<QQI", self.ram[start : start + 20 * count]))

    def mailbox(self, field: str, cpu: int = 0) -> int:
        return LAYOUT["MAILBOXES"] + cpu * _MAILBOX_SIZE + LAYOUT[field]

    def count(self, field: str, cpu: int = 0) -> int:
        return self.word(self.mailbox(field, cpu))

    def begin(self, code: str, *words: int, cpu: int = 0, **named: int) -> None:
        """Start a job. R14 holds the APIC's address, and R15 the mailbox's."""
        job, place = assemble(f"{code}\nret"), self.mailbox("JOB", cpu)
        assert len(job) <= LAYOUT["JOB_SIZE"]
        self.ram[place : place + len(job)] = job
        self.plant(self.mailbox("REGISTERS", cpu), *Registers(*words, **named))
        self.ram[self.mailbox("BUSY", cpu)] = 1

    def finish(self, cpu: int = 0) -> Registers:
        self.wait_until(lambda: not self.count("BUSY", cpu))
        if (vector := self.count("EXCEPTION", cpu)) < 32:
            raise Fault(vector)
        return Registers(*struct.unpack_from("<9Q", self.ram, self.mailbox("REGISTERS", cpu)))

    def run(self, code: str, *words: int, cpu: int = 0, **named: int) -> Registers:
        self.begin(code, *words, cpu=cpu, **named)
        return self.finish(cpu)

    def load(self, address: int, cpu: int = 0) -> int:
        """Read 32 bits as the OS."""
        return self.run("mov (%rdi), %eax", rdi=address, cpu=cpu).rax

    def store(self, address: int, value: int, cpu: int = 0) -> None:
        self.run("mov %eax, (%rdi)", value, address, cpu=cpu)

    def read_msr(self, msr: int, cpu: int = 0) -> int:
        registers = self.run("rdmsr", rcx=msr, cpu=cpu)
        return registers.rdx << 32 | registers.rax

    def write_msr(self, msr: int, value: int, cpu: int = 0) -> None:
        self.run("wrmsr", value & 0xFFFF_FFFF, rdx=value >> 32, rcx=msr, cpu=cpu)

    def read_port(self, port: int, register: str = "al") -> int:
        return self.run(f"in %dx, %{register}", rdx=port).rax

    def write_port(self, port: int, value: int, register: str = "al") -> None:
        self.run(f"out %{register}, %dx", value, rdx=port)

    def send(self, command: int, destination: int = 0, cpu: int = 0) -> None:
        """Send an IPI, in whichever mode that CPU's APIC is."""
        if self.read_msr(0x1B, cpu) & 1 << 10:
            self.write_msr(0x830, destination << 32 | command, cpu)
        else:
            self.store(APIC + 0x310, destination << 24, cpu)
            self.store(APIC + 0x300, command, cpu)

    def restart_cpu(self, target: int, how: int = 0, destination: int | None = None) -> None:
        """From the other of the first two CPUs. `how` is added to both commands."""
        before = self.count("STARTS", target)
        for command in (INIT, SIPI):
            self.send(command | how, target if destination is None else destination, 1 - target)
        self.wait_until(lambda: self.count("STARTS", target) > before)
        self.wait_until(lambda: not self.count("BUSY", target))

    def call(self, name: str, *arguments: int, cpu: int = 0) -> Registers:
        return self.run("vmmcall", BY_NAME[name].number, *arguments, cpu=cpu)

    def accept(self, name: str, *arguments: int, cpu: int = 0) -> tuple[int, ...]:
        status, *results = self.call(name, *arguments, cpu=cpu)
        assert Status(status) is Status.OK
        return tuple(results)

    @functools.cached_property
    def token(self) -> tuple[int, ...]:
        return self.accept("claim_token")[:2]


@contextlib.contextmanager
def powered(image: bytes | None = None, size: int = 64 << 20, **changes: Any) -> Iterator[Bare]:
    """Switch a machine on, with this kernel. `changes` are to the backend's own machine."""
    ours, theirs = socket.socketpair()
    with contextlib.ExitStack() as stack:
        stack.enter_context(ours)
        with theirs, Files() as files:
            ram = files.inherit(os.memfd_create("ram"))
            files.callback(os.close, ram)
            os.ftruncate(ram, size)
            backend = f"memory-backend-file,id=ram,size={size},share=on,mem-path=/dev/fd/{ram}"
            arguments = (*EDU, "-object", backend, "-machine", "memory-backend=ram")
            machine = dataclasses.replace(svm.MACHINE, arguments=arguments, **changes)
            files.inherit(theirs.fileno())
            paths = (files.path(image or kernel()), files.path(b"none"))
            view = stack.enter_context(mmap.mmap(ram, size))
            command = machine.command(Boot(*paths, "", size, None, theirs), files)
            emulator = Emulator(command, files.descriptors)
            stack.callback(emulator.stop)
        yield Bare(emulator, view, ours)


@contextlib.contextmanager
def booted(**changes: Any) -> Iterator[Bare]:
    """A machine whose first CPU waits for a job."""
    with powered(**changes) as bare:
        bare.wait_until(lambda: bare.count("STARTS") == 1)
        yield bare
