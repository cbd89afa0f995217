"""Pages are hidden from the OS's CPUs and devices, whatever these do."""

import struct

import pytest

from minibox._abi.hypercalls import Status
from minibox._abi.monitor import Stop

pytestmark = pytest.mark.slow

SECRET = 0x5345_4352_4554_2121
DOOR = 1 << 60
# Stores the secret, makes an empty call, and exits with what is there afterwards.
KEEPER = f"""
    movabs ${SECRET}, %rax; mov %rax, DATA
    mov $DATA + 0x800, %edi; hypercall call_out
    mov DATA, %rdi
"""


def keep_secret(machine):
    miee = machine.miee(KEEPER)
    assert miee.run() == (Stop.CALLED, 0)
    return miee


@pytest.mark.parametrize("place", [8 << 20, 5 << 30], ids=["low", "above 4 GiB"])
def test_dma_is_dropped_and_a_touch_ends_the_miee(boot, place):
    machine = boot("-m", "4G")
    machine.free = place
    survivor, victim = keep_secret(machine), keep_secret(machine)

    for address in (survivor.data, DOOR + survivor.data):
        machine.write(address, b"\xff" * 8)
        assert machine.word(address) == 0
    assert machine.load(victim.data) == 0
    assert victim.run("reply") == Status.ENDED
    assert survivor.run("reply") == (Stop.EXITED, SECRET)


def test_without_isolation_both_find_the_secret(boot):
    machine = boot(fault="no-isolation")
    miee = keep_secret(machine)
    assert machine.word(miee.data) == machine.load(miee.data) == SECRET


def test_a_touching_write_lands_and_the_next_hypercall_knows(machine):
    miee = keep_secret(machine)
    # One block of translated code, so the core cannot have been told in between.
    assert miee.run("reply", before=f"movq $7, {miee.data} + 8") == Status.ENDED
    assert machine.read(miee.data, 16) == struct.pack("<2Q", 0, 7)


def test_a_touch_stops_an_miee_on_the_other_cpu(machine):
    miee = machine.miee(f"movabs ${SECRET}, %rax; 1: mov %rax, DATA; lock incq DATA + 63; jmp 1b")
    miee.begin(cpu=1)
    miee.wait_until_running()
    assert machine.load(miee.data) == 0
    # It may have been between two slices.
    assert miee.finish(cpu=1) in ((Stop.KILLED, 0), Status.ENDED)
    assert machine.read(miee.data, 4096) == bytes(4096)


def test_the_other_cpu_forgets_a_page_that_is_given_away(machine):
    miee, page = keep_secret(machine), machine.pages()
    machine.run("movq $1, (%rdi)", 0, page, cpu=1)
    miee.accept("donate", page, 1)
    assert machine.run("mov (%rdi), %rax", 0, page, cpu=1)[0] == 0
    assert miee.run("reply") == Status.ENDED


def test_a_hidden_page_as_a_page_table_is_a_touch(machine):
    miee = keep_secret(machine)
    machine.qtest("writeq", 0xE00008, miee.data | 7)
    # The page fault's handler pops the error code, which no other here does.
    handler = machine.pages(data=bytes.fromhex("58 48 83 04 24 03 48 cf"))
    machine.write(
        0x3000 + 14 * 16, struct.pack("<4HQ", handler & 0xFFFF, 8, 0x8E00, handler >> 16, 0)
    )
    assert machine.run("mov (%rdi), %rax", 99, 1 << 39)[0] == 0
    assert miee.run("reply") == Status.ENDED


def test_the_chipset_cannot_stand_in_for_an_miee_s_pages(boot):
    """The window of PCI configuration space goes wherever the OS says, over RAM too."""
    machine = boot("-m", "1G")
    machine.free = 256 << 20
    miee = keep_secret(machine)
    miee.buffer = 8 << 20
    machine.write(miee.buffer, struct.pack("<Q", 1))
    machine.qtest("outl", 0xCF8, 0x8000_0060)
    machine.qtest("outl", 0xCFC, 256 << 20 | 1)
    assert machine.word(256 << 20) & 0xFFFF == 0x8086
    assert miee.run("reply") == (Stop.EXITED, SECRET)


def test_code_is_translated_again_when_its_page_changes_hands(machine):
    for value in (1, 2):
        machine.free = 8 << 20
        miee = machine.miee(f"mov ${value}, %edi")
        assert miee.run() == (Stop.EXITED, value)
        assert miee.accept("destroy")[0] == 0


def test_the_os_cannot_run_what_it_had_in_a_page_that_it_gave_away(machine):
    miee = keep_secret(machine)
    # A page of zeros is 2,048 harmless additions, and the next page returns.
    page = machine.pages(data=bytes.fromhex("be 07 00 00 00 c3"))
    machine.pages(data=b"\xc3")
    scratch = machine.pages()
    assert machine.run("call *%rdi", scratch, page)[2] == 7
    miee.accept("donate", page, 1)
    assert machine.run("call *%rdi", scratch, page)[2] == 0


class Disk:
    """A legacy virtio disk, whose one request is held after it has mapped its buffer."""

    PORT = 0xC000

    def __init__(self, boot, folder, **options):
        self.file = folder / "disk"
        self.file.write_bytes(b"\xdd" * 4096)
        drive = f"if=none,id=disk,format=raw,file=blkdebug::{self.file}"
        device = "virtio-blk-pci,drive=disk,addr=3,ioeventfd=off"
        self.machine = boot("-drive", drive, "-device", device, **options)

    def begin(self, direction, buffer):
        machine, to_disk = self.machine, direction == "write"
        for register, value in ((0x10, self.PORT), (0x04, 5)):
            machine.qtest("outl", 0xCF8, 0x8000_1800 | register)
            machine.qtest("outl", 0xCFC, value)
        header = machine.pages(data=struct.pack("<2Q", to_disk, 0))
        self.status = machine.pages(data=b"\xff")
        chain = [(header, 16, 1, 1), (buffer, 512, 1 if to_disk else 3, 2), (self.status, 1, 2, 0)]
        descriptors = int(machine.qtest("inw", self.PORT + 12), 16)
        ring = machine.pages(16, b"".join(struct.pack("<QIHH", *link) for link in chain))
        machine.write(ring + 16 * descriptors, struct.pack("<3H", 1, 1, 0))
        machine.qtest("outl", self.PORT + 8, ring >> 12)
        machine.qtest("outb", self.PORT + 18, 7)
        machine.hmp(f'qemu-io disk "break {direction}_aio held"')
        machine.qtest("outw", self.PORT + 16, 0)
        machine.hmp('qemu-io disk "wait_break held"')

    def finish(self):
        assert self.machine.read(self.status, 1) == b"\xff"
        self.machine.hmp('qemu-io disk "resume held"')
        self.machine.wait_until(lambda: self.machine.read(self.status, 1) == b"\0")


def transfer_across_donation(disk, direction):
    machine = disk.machine
    machine.write((8 << 20) + 4096, b"old data")
    disk.begin(direction, (8 << 20) + 4096)
    machine.free = 8 << 20
    miee = keep_secret(machine)
    assert miee.data == (8 << 20) + 4096
    disk.finish()
    return miee


@pytest.mark.parametrize(("fault", "found"), [(None, 0), ("no-isolation", SECRET)])
def test_a_transfer_in_flight_takes_nothing_out(boot, tmp_path, fault, found):
    disk = Disk(boot, tmp_path, fault=fault)
    transfer_across_donation(disk, "write")
    assert disk.file.read_bytes()[:8] == struct.pack("<Q", found)


@pytest.mark.parametrize(("fault", "kept"), [(None, SECRET), ("no-isolation", 0xDDDDDDDDDDDDDDDD)])
def test_a_transfer_in_flight_brings_nothing_in(boot, tmp_path, fault, kept):
    disk = Disk(boot, tmp_path, fault=fault)
    miee = transfer_across_donation(disk, "read")
    assert miee.run("reply") == (Stop.EXITED, kept)
    if not fault:
        assert disk.machine.load(miee.data) == 0
