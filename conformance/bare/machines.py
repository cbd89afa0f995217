"""The machines on which the bare kernel runs. Each restarts in place, and keeps its RAM."""

import contextlib
import dataclasses
import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from minibox._backends import svm
from minibox._backends.child import memory_file
from minibox._guest import software_tpm
from minibox._guest.bochs import boot_disk
from minibox._guest.bochs import machine as bochs
from minibox._guest.emulator import Emulator
from minibox._guest.machine import Boot, Files

from .post import BARE_LETTER, BareNote
from .tpm_tap import TpmTap

_MOST_RESTARTS = 100_000


class Powered(NamedTuple):
    emulator: Emulator
    line: int
    """The far end of the second serial port."""
    letters: int
    """The file that holds the letter."""
    note: BareNote
    """What that file is to the machine."""
    tpm: TpmTap | None = None

    @property
    def letter_offset(self) -> int:
        return BARE_LETTER if self.note is BareNote.IN_RAM else 0


def _qemu(
    stack: contextlib.ExitStack, hypervisor: Path, kernel: bytes, memory: int, tpm: TpmTap | None
) -> Powered:
    ram = stack.enter_context(memory_file())
    os.ftruncate(ram, memory)
    line, port = map(stack.enter_context, socket.socketpair())
    _, unused_link = map(stack.enter_context, socket.socketpair())
    with port, Files() as files:
        shared = f"size={memory},share=on,mem-path=/dev/fd/{files.inherit(ram)}"
        arguments = (
            *("-object", f"memory-backend-file,id=ram,{shared}", "-machine", "memory-backend=ram"),
            *("-chardev", f"socket,id=line,fd={files.inherit(port.fileno())}"),
            *("-serial", "chardev:line", "-action", "reboot=reset"),
        )
        machine = dataclasses.replace(
            svm.MACHINE,
            hypervisor=hypervisor,
            arguments=arguments,
            uefi=bool(tpm),
            tpm=tpm.tapped if tpm else None,
        )
        files.inherit(unused_link.fileno())
        boot = Boot(files.path(kernel), files.path(b"none"), "", memory, None, unused_link)
        emulator = Emulator(machine.command(boot, files), files.descriptors)
    stack.callback(emulator.stop)
    return Powered(emulator, line.fileno(), ram, BareNote.IN_RAM, tpm)


def _svm(stack: contextlib.ExitStack, hypervisor: Path, kernel: bytes) -> Powered:
    return _qemu(stack, hypervisor, kernel, 48 << 20, None)


def _svm_with_tpm(stack: contextlib.ExitStack, hypervisor: Path, kernel: bytes) -> Powered:
    state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    tpm = stack.enter_context(software_tpm.running(state, b""))
    return _qemu(
        stack, hypervisor, kernel, 128 << 20, stack.enter_context(contextlib.closing(TpmTap(tpm)))
    )


def _vmx(stack: contextlib.ExitStack, hypervisor: Path, kernel: bytes) -> Powered:
    memory = 48 << 20
    letters = stack.enter_context(memory_file())
    line, port = os.openpty()
    stack.callback(os.close, line)
    with Files() as files:
        files.callback(os.close, port)
        contents = boot_disk.build(hypervisor.read_bytes(), "", [kernel], memory // 2)
        settings = [
            f"ata0-master: {bochs.disk(files, contents)}",
            "com1: enabled=1, mode=file, dev=/dev/stdout",
            *bochs.mailbox_settings(files.inherit(letters), files.inherit(port)),
        ]
        command = bochs.command(files, memory, 2, settings, restarts=_MOST_RESTARTS)
        emulator = Emulator(command, files.descriptors)
    stack.callback(emulator.stop)
    return Powered(emulator, line, letters, BareNote.ON_DISK)


class BareMachine(NamedTuple):
    power: Callable[[contextlib.ExitStack, Path, bytes], Powered]
    """Switches it on with a hypervisor and a kernel, until the stack ends."""
    description: str
    stride: int = 0
    besides: tuple[str, ...] = ()
    """These two choose the scenarios of `make test`, as in a target's `Entry`."""
    stand_ins: bool = False
    """Whether the hypervisor is the test build with stand_ins.c, and not the release."""


_KERNEL = "under a test kernel on two emulated CPUs"
_STAND_INS = "A test build of the hypervisor, whose clock and console are simulated,"
MACHINES = {
    "svm:bare": BareMachine(_svm, f"The hypervisor on SVM with AMD-Vi, {_KERNEL}.", stride=3),
    "svm:bare-tpm": BareMachine(
        _svm_with_tpm,
        f"The hypervisor on SVM, booted by UEFI, {_KERNEL}. The suite taps its software TPM.",
        besides=("utpm/sealed-", "anchors/after-a-failed-write"),
    ),
    "svm:stand-ins": BareMachine(
        _svm,
        f"{_STAND_INS} on SVM, {_KERNEL}.",
        besides=("console/after", "running/alarm-while", "running/slice"),
        stand_ins=True,
    ),
    "vmx:bare": BareMachine(_vmx, f"The hypervisor on VMX with no IOMMU, {_KERNEL}.", stride=1),
    "vmx:stand-ins": BareMachine(_vmx, f"{_STAND_INS} on VMX, {_KERNEL}.", stand_ins=True),
}
