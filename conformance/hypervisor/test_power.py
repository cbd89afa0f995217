"""Booting, and refusing to; restarting, switching off and sleep."""

import struct

import pytest

from minibox._abi.monitor import ABI_VERSION, Stop

from .bare import booted, kernel, powered
from .box import DATA, Box

pytestmark = pytest.mark.slow

SECRET = 0x5EC2_E75E_C2E7_0123
SLEEP_CONTROL, SLEEP_NOW = 0x604, 1 << 13
WATCHDOG = 0x660
HOLD_SECRET = f"""
    movabs ${SECRET ^ 1}, %rbx; xor $1, %rbx; mov %rbx, %rax; mov %rbx, %rsp; movq %rbx, %xmm5
    mov %rbx, {DATA}; mov $CALL_random, %eax; mov ${DATA + 64}, %edi; mov $32, %esi
    lea 1f(%rip), %rcx; movabs $0x7f8000000000, %r11; jmp *%r11
    1: mov %rbx, %rax; movb $1, {DATA + 8}; jmp 1b
"""
"""It has the secret in memory and in registers, also while the monitor uses BearSSL."""


@pytest.mark.parametrize(
    ("request_", "outcome"),
    [
        ("mov $0xcf9, %dx; mov $6, %al; out %al, %dx", "restarting"),
        ("mov $0xcf8, %dx; mov $0x400, %ax; out %ax, %dx", "restarting"),
        ("mov $3, %al; out %al, $0x92", "restarting"),
        ("mov $0xfe, %al; out %al, $0x64", "restarting"),
        ("push $0; push $0; lidt (%rsp); ud2", "restarting"),
        (f"mov ${SLEEP_CONTROL}, %dx; mov ${SLEEP_NOW}, %ax; out %ax, %dx", "switching off"),
        ("mov %cr0, %rax; bts $29, %rax; mov %rax, %cr0; cpuid", "restarting"),
    ],
    ids=["reset control", "half of it", "port 92", "keyboard", "triple fault", "off", "bad state"],
)
def test_secrets_are_wiped_first(pair, request_, outcome):
    stopped, running = Box(pair, HOLD_SECRET), Box(pair, HOLD_SECRET)
    entry = "start"
    while not pair.word(stopped.data + 8):
        assert stopped.run(entry, "vmmcall; sti; nop; cli") == (Stop.PREEMPTED, 0)
        entry = "resume"
    running.begin(cpu=1)
    pair.wait_until(lambda: pair.word(running.data + 8))
    random = pair.ram[running.data + 64 : running.data + 72]
    secrets = [struct.pack("<Q", SECRET), random, struct.pack("<2Q", *pair.token)]
    assert all(pair.ram.find(secret, 1 << 20) > 0 for secret in secrets)

    pair.begin(request_)
    console = pair.last_words()
    assert f"minibox: secrets wiped; {outcome}" in console
    assert ("the CPU refuses the guest's state (SVM 0x" in console) == ("cr0" in request_)
    # The OS's own copy of the token is in its mailbox, below 1 MiB.
    assert [pair.ram.find(secret, 1 << 20) for secret in secrets] == [-1] * 3


def test_the_chipset_s_watchdog_cannot_be_armed(bare):
    """ICH9's TCO block: the count that a write to the first port would start, and its reload."""
    before = [bare.read_port(WATCHDOG + offset, "ax") for offset in (0x12, 0)]
    for offset, value in ((0x12, 0x3FF), (0x8, 0), (0, 1)):
        bare.write_port(WATCHDOG + offset, value, "ax")
    assert [bare.read_port(WATCHDOG + offset, "ax") for offset in (0x12, 0)] == before == [4, 0]


def test_sleep_is_refused_and_not_offered(bare):
    box = Box(bare, "mov $5, %edi")
    for sleep_type in range(1, 8):
        bare.write_port(SLEEP_CONTROL, SLEEP_NOW | sleep_type << 10, "ax")
    bare.write_port(SLEEP_CONTROL + 1, (SLEEP_NOW | 1 << 10) >> 8)
    assert box.run() == (Stop.EXITED, 5)
    bare.wait_until(lambda: bare.emulator.console.count("minibox: refused to sleep") == 8)
    firmware = bare.ram[-1 << 20 :]
    offered = [state for state in (b"_S3_", b"_S4_", b"_S5_") if b"\x08" + state in firmware]
    assert offered == [b"_S5_"]


@pytest.mark.parametrize(
    ("cpu", "missing"),
    [
        ("qemu32", "64-bit mode"),
        ("max,svm=off", "SVM and VMX"),
        ("max,npt=off", "nested paging"),
        ("max,pdpe1gb=off", "64-bit mode or 1 GiB pages"),
        ("max,xsave=off", "XSAVE"),
        ("max,rdrand=off", "RDRAND"),
    ],
)
def test_a_missing_feature_is_named(cpu, missing):
    with powered(cpu=cpu, accelerator="tcg") as bare:
        bare.wait_until(
            lambda: f"minibox: stopped: the CPU lacks {missing}" in bare.emulator.console
        )


def patched(offset, data):
    return kernel()[:offset] + data + kernel()[offset + len(data) :]


@pytest.mark.parametrize(
    ("offset", "data", "complaint"),
    [
        (0x202, b"ELF!", "the kernel is not a bzImage"),
        (0x1F1, b"\xff", "the kernel is not a bzImage"),
        (0x230, b"\0\0\0\0", "the kernel is not a bzImage"),
        (0x206, b"\x0c", "the kernel must be a relocatable 64-bit Linux"),
        (0x263, b"\x10", "too little RAM"),
    ],
)
def test_a_kernel_that_cannot_start_is_refused(offset, data, complaint):
    with powered(patched(offset, data)) as bare:
        assert f"minibox: stopped: {complaint}" in bare.last_words()


def test_ram_above_4_gib_can_be_given_and_the_hypervisor_s_is_hidden():
    with booted(size=6 << 30) as bare:
        (start, size, _), (own, own_size, kind) = [
            entry for entry in bare.memory_map() if 1 << 32 <= entry[0] < 1 << 33
        ]
        assert (start, start + size, own + own_size, kind) == (1 << 32, own, 1 << 33, 2)
        assert bare.load(own) == 0
        handle = bare.accept("create", *bare.token, 1, 0)[:2]
        bare.store(own - 4096, 9)
        bare.accept("donate", *handle, own - 4096, 1)
        assert bare.load(own - 4096) == 0
        assert bare.accept("info")[0] == ABI_VERSION
