"""Machine code on the emulated CPU: what it does must reach the model as the right step."""

import struct
import subprocess

import pytest

from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import GATE_ADDRESS
from minibox._emulator._processor import Processor
from minibox.model import Frame, Register, Status, Stop, Vector

PRELUDE = f"""
.intel_syntax noprefix
.set DATA, 0x501000
.macro hypercall number
    mov eax, \\number
    movabs r11, {GATE_ADDRESS}
    lea rcx, [rip + 9f]
    jmp r11
9:
.endm
""" + "".join(f".set {name.upper()}, {call.number}\n" for name, call in BY_NAME.items())

# Stops for good, with the frame and the registers still there to look at.
PARK = "mov edi, DATA + 0x1800; hypercall CALL_OUT"


@pytest.fixture
def box(rig_for, tmp_path):
    class Box:
        processor = Processor(256, None)
        rig = rig_for(processor.model)

        def build(self, code, upcall=PARK, syscall="ud2"):
            text = f"{PRELUDE}{code}\n{PARK}\n.org 0x800\n{upcall}\n.org 0x900\n{syscall}\n"
            subprocess.run(["as", "-o", tmp_path / "o"], input=text.encode(), check=True)
            subprocess.run(["objcopy", "-O", "binary", "-j", ".text", tmp_path / "o"], check=True)
            return self.rig.build((tmp_path / "o").read_bytes())

        def enter(self, name, handle):
            self.processor.catch_up()
            assert self.rig.enter(name, handle) is None
            self.miee = self.processor.model.running_on(0)
            self.processor.run(0)
            return Stop(self.processor.model.stopped(0).results[0])

        def finish(self, name, handle):
            stop = self.enter(name, handle)
            while stop is Stop.PREEMPTED:
                stop = self.enter("resume", handle)
            return stop

        def run(self, *code, **handlers):
            assert self.finish("start", self.build(*code, **handlers)) is Stop.CALLED
            return self.miee.context.registers

        def read(self, address, size):
            frame = self.miee.pages[address & ~0xFFF].frame
            return self.processor.ram.read(frame, address & 0xFFF, size)

        def frame(self):
            return Frame.unpack(self.read(self.rig.FRAME, Frame.SIZE))

    return Box()


@pytest.mark.parametrize(
    ("code", "vector", "address", "rip"),
    [
        ("mov byte ptr [0x1234], 1", Vector.PAGE, 0x1234, 0x40_0000),
        ("mov byte ptr [0x400010], 1", Vector.PAGE, 0x40_0010, 0x40_0000),
        ("jmp rax", Vector.PAGE, 0, 0),
        ("mov eax, DATA; jmp rax", Vector.PAGE, 0x50_1000, 0x50_1000),
        (f"movabs al, [{GATE_ADDRESS + 0x1000}]", Vector.PAGE, GATE_ADDRESS + 0x1000, 0x40_0000),
        ("movabs al, [0x8000000000000000]", Vector.PROTECTION, 0, 0x40_0000),
        ("nop; div ecx", Vector.DIVIDE, 0, 0x40_0001),
        ("mov ax, 0x00cd; div ecx", Vector.DIVIDE, 0, 0x40_0004),
        ("rol ebp, 14; mov al, [rax]", Vector.PAGE, 0, 0x40_0003),
        ("nop; ud2", Vector.OPCODE, 0, 0x40_0001),
        (".byte 0xf0; bt eax, ecx", Vector.OPCODE, 0, 0x40_0000),
        ("vmmcall", Vector.OPCODE, 0, 0x40_0000),
        ("vaddps ymm0, ymm0, ymm0", Vector.OPCODE, 0, 0x40_0000),
        ("andn eax, ebx, ecx", Vector.OPCODE, 0, 0x40_0000),
        ("int3", Vector.BREAKPOINT, 0, 0x40_0001),
        *(
            (f"nop; {instruction}", Vector.PROTECTION, 0, 0x40_0001)
            for instruction in (
                *("hlt", "cli", "mov rax, cr3", "wrmsr", "in al, 0x60", "out 0x80, al"),
                *("sysenter", "int 0x80", "int 14", "int 0", "int 13"),
            )
        ),
    ],
)
def test_a_fault_has_its_vector_address_and_place(box, code, vector, address, rip):
    box.run(code)
    frame = box.frame()
    assert (frame.vector, frame.address, hex(frame.registers.rip)) == (vector, address, hex(rip))


def test_an_instruction_that_aborts_unicorn_faults_after_those_before_it(box):
    registers = box.run(
        """
        mov ebx, 7; movq xmm2, rbx; jmp 1f
        1: inc ebx; inc ebx; stc; .byte 0xf0; bts eax, ecx
        setc r13b; movq r12, xmm2; inc r14d; cmp r14d, 2; jne 1b
        """,
        upcall=f"add qword ptr [rdi + {8 * Register.RIP}], 4; hypercall UPCALL_RETURN",
    )
    assert [registers[r] for r in (Register.RBX, Register.R12, Register.R13)] == [11, 7, 1]
    assert (box.frame().vector, box.frame().registers.rip) == (Vector.OPCODE, 0x40_0011 + 4)


def test_many_faults_in_a_row_keep_every_register(box):
    registers = box.run(
        """
        mov edi, DATA; mov esi, DATA + 8; hypercall SET_TLS
        mov ebx, 77; movq xmm9, rbx; fld1; fldpi
        mov dword ptr [DATA], 0x7f80; ldmxcsr [DATA]
        mov r12d, 0x580000
        1: mov byte ptr [r12], 1
        add r12, 0x1000; cmp r12, 0x585000; jne 1b
        movq r13, xmm9; faddp; fstp qword ptr gs:[0]; stmxcsr fs:[0]
        """,
        upcall="mov rdi, r12; mov esi, 1; mov edx, 3; hypercall MAP; hypercall UPCALL_RETURN",
    )
    assert not box.miee.in_upcall
    assert (registers[Register.R12], registers[Register.R13]) == (0x58_5000, 77)
    # MXCSR asked for rounding towards zero, which x87 arithmetic does not follow.
    assert struct.unpack("<Qd", box.read(box.rig.DATA, 16)) == (0x7F80, 4.141592653589793)


@pytest.mark.parametrize("change", ["hypercall UNMAP", "mov edx, 1; hypercall PROTECT"])
def test_a_revoked_page_is_not_left_in_the_tlb(box, change):
    box.run(f"mov byte ptr [DATA], 1; mov edi, DATA; mov esi, 1; {change}; mov byte ptr [DATA], 2")
    assert box.miee.in_upcall
    assert box.frame().address == box.rig.DATA


@pytest.mark.parametrize("prefixes", [0, 1, 13])
def test_syscall_reaches_its_entry_as_the_trampoline_promises(box, prefixes):
    code = f"stc; mov ebx, 5; .fill {prefixes}, 1, 0x2e; syscall"
    registers = box.run(code, syscall=f"mov r12, rcx; mov r13, r11; {PARK}")
    assert (registers[Register.R12], registers[Register.R13]) == (0x40_0008 + prefixes, 0x203)
    assert (registers[Register.RBX], box.miee.in_upcall) == (5, False)


def test_preemption_loses_and_repeats_no_instruction(box):
    handle = box.build("1: inc rbx; add qword ptr [DATA], 3; cmp rbx, 5000000; jne 1b")
    assert box.enter("start", handle) is Stop.PREEMPTED
    assert box.finish("resume", handle) is Stop.CALLED
    assert box.read(box.rig.DATA, 8) == (15_000_000).to_bytes(8, "little")


def test_an_alarm_interrupts_an_endless_loop(box):
    box.run("hypercall CLOCK; add rdi, 2000000; hypercall SET_ALARM; jmp .")
    assert box.frame().cause == 2


def test_a_reused_slot_and_frame_run_their_new_code_with_clean_registers(box):
    mark = box.rig._next
    box.run("mov ebx, 1; movq xmm3, rbx; fld1")
    assert box.rig.call("destroy", box.miee.handle) == (Status.OK, (0,))
    box.rig._next = mark
    registers = box.run("mov ebx, 2; movq r12, xmm3; fnstsw ax; mov r13d, eax")
    assert [registers[r] for r in (Register.RBX, Register.R12, Register.R13)] == [2, 0, 0]


def test_cpuid_hides_what_unicorn_gets_wrong(box):
    registers = box.run("mov eax, 1; cpuid; mov r12d, ecx; mov eax, 7; xor ecx, ecx; cpuid")
    aes, avx, bmi = 1 << 25, 1 << 28, 1 << 3 | 1 << 8
    assert registers[Register.R12] & (aes | avx) == aes
    assert registers[Register.RBX] & bmi == 0
