"""Arbitrary instruction bytes, run in an MIEE of their own among the puppets."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from conformance import steps
from conformance.scenarios.script import FRAME, FRAME_PAGE, FREE, RW, RX, SCRATCH, TABLES, Miee
from conformance.unleashing import RELAY, RELAY_UPCALL, relay
from conformance.wire import CPUS, PROCESSES, Capability
from minibox._abi.hypercalls import BY_NAME
from minibox._abi.monitor import (
    FLAGS_FIXED,
    GATE_ADDRESS,
    MIEE_END,
    PAGE_SIZE,
    TRAMPOLINE_ADDRESS,
    Registers,
)
from minibox.model import Frame, Register

from .world import Dice, World

_CODE, _CELL = FREE, 48
_LONGEST = _CELL - 16
"""An instruction that starts in a sample ends before the next, with a breakpoint to spare."""
_SAMPLES = 64
_DATA_PAGES = 2
_SLICE_UNITS = 2
_FLAG_TRAP = 0x100


def _each(text: str) -> list[bytes]:
    return [bytes.fromhex(word) for word in text.split()]


FORBIDDEN = _each(
    "f4 fa fb 0f06 0f07 480f07 0f35 480f35 0f01f8"  # hlt to swapgs
    " 0f20c0 0f22c0 0f20d0 0f22d0 0f20d8 0f22d8 0f20e0 0f22e0 440f20c0 440f22c0"  # mov CRn
    " 0f21c0 0f23c0 0f21f0 0f23f0 0f21f8 0f23f8"  # mov DRn
    " 0f0110 0f0118 0f00d0 0f00d8 0f01f0 0f0138 660f388200"  # lgdt to invpcid
    " 0f30 0f32 0f01d1 0fc718 0fc728 0faa 0f37 0f01cf 0f01ca 0f01cb"  # wrmsr to stac
    " e480 e680 ec ee ed ef 6c 6e 6d 6f"  # in, out, ins, outs
    " cd00 cd02 cd08 cd0e cd12 cd20 cd80 cdff 0f34"  # int n, sysenter
    " f30fc730 0fc730 0fc738 660fc730 0f01c2 0f01c3 0f01c4 0f78c0 0f79c0"  # vmxon to vmwrite
    " 660f388000 660f388100 0f01d4"  # invept, invvpid, vmfunc
    " 0f01d8 0f01da 0f01db 0f01dc 0f01dd 0f01de 0f01df"  # vmrun to invlpga
)
"""Ring 3 may run none of these, on any CPU."""

_DELICATE = _each(
    "0f01c1 0f01d9 0fa2 0f31 0f01f9 0f33 f30fc7f8 0fc7f0 0fc7f8"  # vmcall to rdseed
    " 0f05 cc cd03 cd04 f1 0f0b cf 48cf cb 48cb ff18 ff28 48ff28 9d 669d 9c"  # traps, far transfers
    " 8ed0 8ed8 8ec0 8ee0 8ee8 0fa1 0fa9 0fb200 0fb400 8cc8 0f02c0 0f03c0 0f00e0"  # segments
    " 8ed00f05 8ed0cc 8cd08ed0f4 8cd08ed00f05 8cd08ed00fa2 8cd08ed0f1"  # in the shadow of mov SS
    " 0f08 0f09"  # invd and wbinvd are privileged, but QEMU takes them for `nop` in any ring
    " 0f0100 0f0108 0f00c0 0f00c8 0f01e0"  # sgdt to smsw
    " f3480faec0 f3480faed0 f3480faed8 0f01ee 0f01ef 0f01d0"  # bases, protection keys, xgetbv
    " 0fae00 0fae08 0fae10 0fae20 0fae28 0fc720 d920 dd20 d928 dbe3 d9eed9e8d8f19b"  # vector state
    " 0f5ec1 c5fc77 c5fc1000 62f17c481000 c4e27849c0 0f77 0f0e"  # SSE, AVX, AVX-512, AMX, MMX
    " 0f01c8 0f01c9 0f01fa 0f01fb 0f01fc f30faef0 f20faef0 f390 0fae38"  # waiting, caches
    " c7f800000000 0f01d5 f30f1efa f30f01ea 0f01d7 f30f01ec"  # transactions, CET, SGX, UINTR
    " f3a4 f348ab f3a6 c8ffff1f f0480fc708 f0ff00 f00fa3c0 48f7f1"  # long, locked, dividing
    " ffe0 ffe1 ffe2 ffe3 ffe6 ffd0 ff20 c3"  # jumps to what the registers hold
)
"""What a CPU may hand to the monitor, or what changes state that the monitor must switch."""

_PREFIXES = bytes.fromhex("66 67 f0 f2 f3 26 2e 36 3e 64 65 40 41 44 48 4f")
_ESCAPES = _each("0f 0f 0f 0f00 0f01 0f01 0fae 0fc7 0f38 0f3a c4 c5 62 8f d9 db dd ff")
# The model would not know of a call whose effect outlasts the MIEE.
_CALLS = "call_out map unmap protect move make_code set_tls upcall_return clock set_alarm random"
_NUMBERS = [BY_NAME[name].number for name in (*_CALLS.split(), "seal", "quote", "info", "destroy")]


class Sample(NamedTuple):
    code: bytes
    registers: list[int]
    """RIP is set when the code gets its place."""


def _port_address(dice: Dice) -> int:
    near = dice.choice((GATE_ADDRESS, TRAMPOLINE_ADDRESS)) + dice.choice((0, dice.randrange(32)))
    anywhere = MIEE_END + dice.randrange(dice.choice((2, 16, 1 << 27)) * PAGE_SIZE)
    return dice.choice((near, near, anywhere, -dice.randrange(1, 1 << 31) % (1 << 64)))


def _value(dice: Dice) -> int:
    """None leads to the relay or its frame, which must stay whole for the next sample."""
    data = SCRATCH + dice.choice((PAGE_SIZE, dice.randrange(PAGE_SIZE, _DATA_PAGES * PAGE_SIZE)))
    selector = dice.randrange(0x80)
    others = (_port_address(dice), dice.getrandbits(64), dice.choice(_NUMBERS), selector)
    return dice.choice((data, data, data, 0, 1, *others))


def registers_for(dice: Dice) -> list[int]:
    registers = [_value(dice) for _ in Register]
    flags = dice.getrandbits(64) & ~(0 if dice.one_in(8) else _FLAG_TRAP)
    registers[Register.RFLAGS] = dice.choice((flags, FLAGS_FIXED))
    return registers


def _instruction(dice: Dice) -> bytes:
    prefixes = dice.choices(_PREFIXES, k=dice.choice((0, 0, 0, 1, 1, 2, 4, 13)))
    noise = dice.randbytes(8)
    known = (dice.choice(FORBIDDEN), dice.choice(_DELICATE), dice.choice(_DELICATE))
    return bytes(prefixes) + dice.choice((*known, noise, dice.choice(_ESCAPES) + noise))


def _sample(dice: Dice) -> Sample:
    registers = registers_for(dice)
    if dice.one_in(8):
        return Sample(dice.choice(FORBIDDEN), registers)
    if dice.one_in(7):
        registers[Register.RBX], registers[Register.RAX] = (
            _port_address(dice),
            dice.choice(_NUMBERS),
        )
        registers[Register.RCX] = dice.choice((RELAY, RELAY, _port_address(dice)))
        return Sample(b"\xff\xe3", registers)
    return Sample(
        b"".join(_instruction(dice) for _ in range(dice.randint(1, 3)))[:_LONGEST], registers
    )


def _frame(sample: Sample, place: int) -> bytes:
    registers = list(sample.registers)
    registers[Register.RIP] = _CODE + place * _CELL
    return Frame(Registers(*registers)).pack()


def _build(world: World, dice: Dice, code: bytes) -> Miee:
    world.make_room()
    miee = world.create(dice.randrange(PROCESSES), _SLICE_UNITS)
    miee.donate(TABLES + 2)
    words = struct.pack("<512Q", *dice.choices([_value(dice) for _ in range(32)], k=512))
    for address, contents, permissions in (
        (RELAY, relay(FRAME), RX),
        (_CODE, code, RX),
        (FRAME_PAGE, bytes(8), RW),
        (SCRATCH + PAGE_SIZE, words, RW),
    ):
        page = world.region(1, miee.process)
        world.do(steps.Write(page.page, contents))
        miee.add(page, address, permissions)
    miee.buffer = world.region(1, miee.process)
    return miee.finalize(entries=(RELAY,), syscall_entry=RELAY, upcall_entry=RELAY_UPCALL)


def run(world: World, dice: Dice, samples: Sequence[Sample]) -> None:
    """Run up to a page of samples. Breakpoints fill the gaps between them."""
    miee = _build(world, dice, b"".join(each.code.ljust(_CELL, b"\xcc") for each in samples))
    frames = tuple(_frame(sample, place) for place, sample in enumerate(samples))
    traps = world.session.can(Capability.TRAPS)
    forbidden = tuple(n for n, each in enumerate(samples) if traps and each.code in FORBIDDEN)
    cpu = dice.randrange(CPUS) if world.session.can(Capability.SECOND_CPU) else 0
    world.do(steps.Unleash(miee.name, miee.buffer.address, frames, forbidden, cpu))


def unleash(world: World, dice: Dice) -> None:
    if world.session.can(Capability.EXECUTION):
        run(world, dice, [_sample(dice) for _ in range(_SAMPLES)])
