"""Unicorn, set up for ring 3 and driven through the hooks in hooks.c."""

import ctypes
import struct
from array import array

import unicorn
from unicorn import x86_const as x86
from unicorn.unicorn_py3.unicorn import Uc, uclib

from .._abi.monitor import FLAGS_FIXED, GATE_ADDRESS, PAGE_SIZE, Registers, Vector
from .._errors import MiniBoxError
from .._folders import native_part
from ..model._state import Context, Register
from ._ram import FlatRam
from ._tables import BOOT_ROOT, GATE_FRAME, SYSTEM_ADDRESS, SYSTEM_FRAME

DEADLINE, _ABORTED = -2, -3
_LONGEST_INSTRUCTION = 15

_GENERAL = [*(register.name for register in Register), "FS_BASE", "GS_BASE"]
# Each gets 16 bytes. The status word comes before the tags, which are read by its top of stack.
_VECTOR = [
    *("FPCW", "MXCSR", "FPSW", "FPTAG", "FIP", "FCS", "FDP", "FDS", "FOP"),
    *(f"FP{n}" for n in range(8)),
    *(f"XMM{n}" for n in range(16)),
]
_RESET_VECTOR = b"".join(
    value.to_bytes(16, "little") for value in (0x37F, 0x1F80, 0, 0xFFFF)
).ljust(16 * len(_VECTOR), b"\0")
_BASES = struct.Struct("<QQ")

# The selectors are Linux's, since programs can see them.
_USER_DATA, _USER_CODE = 0x2B, 0x33
_GDT = struct.pack("<7Q", 0, 0, 0, 0, 0, 0x00CFF3000000FFFF, 0x00AFFB000000FFFF)
_UD2, _IRETQ = b"\x0f\x0b", b"\x48\xcf"
_CR0 = 0x8005_0033  # PG, AM, WP, NE, ET, MP, PE
_CR4 = 0x620  # OSXMMEXCPT, OSFXSR, PAE
_EFER, _EFER_BITS = 0xC000_0080, 0xD01  # NXE, LMA, LME, SCE


class _Hooks(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("engine", "start", "stop")),
        *((name, ctypes.c_void_p) for name in ("read_batch", "write_batch")),
        *((name, ctypes.c_void_p) for name in ("names", "values", "rip")),
        ("syscall_entry", ctypes.c_uint64),
        ("deadline_ns", ctypes.c_uint64),
        ("block_end", ctypes.c_uint64),
        ("count", ctypes.c_int),
        ("syscall_names", ctypes.c_int * 4),
        ("countdown", ctypes.c_int),
        ("event", ctypes.c_int),
    )


def _register_ids(names: list[str]) -> list[int]:
    return [getattr(x86, f"UC_X86_REG_{name}") for name in names]


def _explain(error: int) -> str:
    return str(uclib.uc_strerror(error).decode())


class Engine:
    """One emulated CPU. Between runs it keeps only caches: registers live in a `Context`."""

    def __init__(self, ram: FlatRam) -> None:
        self._ram, self._root = ram, BOOT_ROOT * PAGE_SIZE
        self._library = ctypes.CDLL(str(native_part("unicorn-hooks.so")))
        self._library.catch_aborts()
        self._power_on()

    def _power_on(self) -> None:
        ram = self._ram
        self._uc = Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
        # It has AES-NI and SSE4.2, and lacks AVX and BMI, which Unicorn gets wrong silently.
        self._uc.ctl_set_cpu_model(x86.UC_CPU_X86_WESTMERE)
        self._uc.ctl_set_tcg_buffer_size(256 << 20)
        # Otherwise a jump to address zero would stop Unicorn instead of faulting.
        self._uc.ctl_exits_enabled(True)
        self._uc.ctl_set_exits([])
        base = ctypes.addressof(ctypes.c_char.from_buffer(ram.bytes))
        self._uc.mem_map_ptr(0, len(ram.bytes), unicorn.UC_PROT_ALL, base)
        self._share_registers()
        self._add_hooks()
        self._enter_ring_3(ram)
        self._clean = self._uc.context_save()
        self._has_code = False
        self.flush_tlb(self._root)

    def reset(self, root: int) -> None:
        """Forget all but translated code, and use these page tables.

        An exception needs this too: Unicorn would take the next one for a double fault.
        """
        self._uc.context_restore(self._clean)
        self.flush_tlb(root)

    def flush_tlb(self, root: int) -> None:
        self._root = root
        self._uc.reg_write(x86.UC_X86_REG_CR3, root)

    def flush_code(self) -> None:
        if self._has_code:
            self._uc.ctl_flush_tb()
        self._has_code = False

    def fault_address(self) -> int | None:
        """Return CR2, or None if no page fault has set it since the last reset."""
        address: int = self._uc.reg_read(x86.UC_X86_REG_CR2)
        return None if address == 1 << 63 else address

    def run(self, context: Context, syscall_entry: int, deadline_ns: int) -> int:
        """Run until an interrupt, and return its vector, or until `DEADLINE` (CLOCK_MONOTONIC)."""
        event = self._run(context, syscall_entry, deadline_ns)
        if event != _ABORTED:
            return event
        # Some instruction in the block at RIP cannot be translated. Try the first one alone.
        rip = context.registers[Register.RIP]
        self._power_on()
        self._uc.ctl_set_exits([rip + 1 + n for n in range(_LONGEST_INSTRUCTION)])
        event = self._run(context, syscall_entry, deadline_ns)
        if event != _ABORTED:
            self._uc.ctl_set_exits([])
            return event
        self._power_on()
        return Vector.OPCODE if context.registers[Register.RIP] == rip else DEADLINE

    def _run(self, context: Context, syscall_entry: int, deadline_ns: int) -> int:
        bases = _BASES.pack(context.fs, context.gs)
        self._saved[:] = context.registers.tobytes() + bases + (context.vector or _RESET_VECTOR)
        self._hooks.syscall_entry, self._hooks.deadline_ns = syscall_entry, deadline_ns
        self._has_code = True
        error = self._library.run(self._hooks_pointer)
        saved = bytes(self._saved)
        context.registers[:] = array("Q", saved[: Registers.SIZE])
        context.fs, context.gs = _BASES.unpack_from(saved, Registers.SIZE)
        context.vector = saved[Registers.SIZE + _BASES.size :]

        event: int = self._hooks.event
        if event >= 0 or event == _ABORTED:
            return event
        if error == unicorn.UC_ERR_INSN_INVALID:
            return Vector.OPCODE
        if error:
            raise MiniBoxError(f"the emulated CPU failed: {_explain(error)}")
        return DEADLINE

    def _share_registers(self) -> None:
        widths = [8] * len(_GENERAL) + [16] * len(_VECTOR)
        self._saved = bytearray(sum(widths))
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._saved))
        self._names = array("i", _register_ids(_GENERAL + _VECTOR))
        self._values = array("Q", (base + sum(widths[:n]) for n in range(len(widths))))
        functions = ("emu_start", "emu_stop", "reg_read_batch", "reg_write_batch")
        self._hooks = _Hooks(
            self._uc._uch,
            *(ctypes.cast(getattr(uclib, f"uc_{name}"), ctypes.c_void_p) for name in functions),
            names=self._names.buffer_info()[0],
            values=self._values.buffer_info()[0],
            rip=self._values[Register.RIP],
            count=len(widths),
            syscall_names=tuple(_register_ids(["RIP", "RFLAGS", "RCX", "R11"])),
        )
        self._hooks_pointer = ctypes.byref(self._hooks)

    def _add_hooks(self) -> None:
        for name, kind, instruction in (
            ("on_block", unicorn.UC_HOOK_BLOCK, 0),
            ("on_interrupt", unicorn.UC_HOOK_INTR, 0),
            ("on_syscall", unicorn.UC_HOOK_INSN, x86.UC_X86_INS_SYSCALL),
            ("on_sysenter", unicorn.UC_HOOK_INSN, x86.UC_X86_INS_SYSENTER),
            ("on_in", unicorn.UC_HOOK_INSN, x86.UC_X86_INS_IN),
            ("on_out", unicorn.UC_HOOK_INSN, x86.UC_X86_INS_OUT),
        ):
            error = uclib.uc_hook_add(
                self._uc._uch,
                ctypes.byref(ctypes.c_size_t()),
                kind,
                ctypes.cast(getattr(self._library, name), ctypes.c_void_p),
                self._hooks_pointer,
                ctypes.c_uint64(1),  # A range that ends before it begins means everywhere.
                ctypes.c_uint64(0),
                ctypes.c_int(instruction),
            )
            if error:
                raise MiniBoxError(f"the emulated CPU refused a hook: {_explain(error)}")

    def _enter_ring_3(self, ram: FlatRam) -> None:
        """Writing CS would only set the selector, so return to the gate from ring 0."""
        frame_at, code_at = 0x100, 0x200
        frame = struct.pack("<5Q", GATE_ADDRESS, _USER_CODE, FLAGS_FIXED, 0, _USER_DATA)
        ram.write(GATE_FRAME, 0, _UD2 * (PAGE_SIZE // len(_UD2)))
        for offset, data in ((0, _GDT), (frame_at, frame), (code_at, _IRETQ)):
            ram.write(SYSTEM_FRAME, offset, data)
        self._uc.reg_write(x86.UC_X86_REG_GDTR, (0, SYSTEM_ADDRESS, len(_GDT) - 1, 0))
        self._uc.reg_write(x86.UC_X86_REG_CR3, BOOT_ROOT * PAGE_SIZE)
        self._uc.reg_write(x86.UC_X86_REG_CR4, _CR4)
        self._uc.reg_write(x86.UC_X86_REG_MSR, (_EFER, _EFER_BITS))
        self._uc.reg_write(x86.UC_X86_REG_CR0, _CR0)
        # No page fault can have this address, which is not canonical.
        self._uc.reg_write(x86.UC_X86_REG_CR2, 1 << 63)

        context = Context()
        context.registers[Register.RSP] = SYSTEM_ADDRESS + frame_at
        context.registers[Register.RIP] = SYSTEM_ADDRESS + code_at
        self._run(context, 0, 0)
        if context.registers[Register.RIP] != GATE_ADDRESS:
            raise MiniBoxError("the emulated CPU did not reach ring 3")
