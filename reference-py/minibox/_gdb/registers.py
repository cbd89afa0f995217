"""Registers and signals, as gdb orders and numbers them for x86-64 Linux."""

import signal
import struct
from dataclasses import replace

from .._abi.debugger import DebugThread

TARGET = b"<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>"

_NAMES = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip rflags"
_GENERAL = struct.Struct("<17QI")
# CS, SS, DS, ES, FS and GS, as Linux has them.
_SELECTORS = struct.pack("<6I", 0x33, 0x2B, 0, 0, 0, 0)
# Where `fxsave` has gdb's registers: ST0 to ST7; the x87 control, status and tag words; the last
# instruction, operand and opcode; XMM0 to XMM15 and MXCSR. With each is its width in gdb.
_VECTOR = [
    *((slice(32 + 16 * n, 42 + 16 * n), 10) for n in range(8)),
    *((slice(start, end), 4) for start, end in ((0, 2), (2, 4), (0, 0))),
    *((slice(start, end), 4) for start, end in ((12, 16), (8, 12), (20, 24), (16, 20), (6, 8))),
    (slice(160, 416), 256),
    (slice(24, 28), 4),
]
_NO_SYSTEM_CALL = -1

_GDB_SIGNALS = (
    "- HUP INT QUIT ILL TRAP ABRT - FPE KILL BUS SEGV SYS PIPE ALRM TERM URG STOP TSTP CONT CHLD "
    "TTIN TTOU IO XCPU XFSZ VTALRM PROF WINCH - USR1 USR2 PWR"
)
_SIGNALS = {
    int(getattr(signal, f"SIG{name}")): number
    for number, name in enumerate(_GDB_SIGNALS.split())
    if name != "-"
} | {32: 77, 64: 78, **{number: number + 12 for number in range(33, 64)}}
_UNKNOWN_SIGNAL = 143


def signal_number(linux: int) -> int:
    return _SIGNALS.get(linux, _UNKNOWN_SIGNAL)


def pack(thread: DebugThread) -> bytes:
    *words, flags = (getattr(thread.registers, name) for name in _NAMES.split())
    vector = (thread.vector[place].ljust(width, b"\0") for place, width in _VECTOR)
    bases = struct.pack("<qQQ", _NO_SYSTEM_CALL, thread.fs_base, thread.gs_base)
    return b"".join((_GENERAL.pack(*words, flags & 0xFFFF_FFFF), _SELECTORS, *vector, bases))


def changed(thread: DebugThread, packed: bytes) -> DebugThread:
    """Raises ValueError unless these are as many bytes as `pack` gives."""
    if len(packed) != len(pack(thread)):
        raise ValueError("not all registers")
    general = dict(zip(_NAMES.split(), _GENERAL.unpack_from(packed), strict=True))
    vector, at = bytearray(thread.vector), _GENERAL.size + len(_SELECTORS)
    for place, width in _VECTOR:
        vector[place] = packed[at : at + place.stop - place.start]
        at += width
    return replace(thread, registers=replace(thread.registers, **general), vector=bytes(vector))
