"""Firmware tables that QEMU does not make."""

import ctypes
import struct

import pytest

PORTS, MEMORY = 1, 0


class Power(ctypes.Structure):
    _fields_ = (
        ("timer", ctypes.c_uint16),
        ("controls", ctypes.c_uint16 * 2),
        ("off_types", ctypes.c_int * 2),
        ("reset_port", ctypes.c_uint16),
        ("reset_address", ctypes.c_uint64),
        ("reset_value", ctypes.c_uint8),
    )


def take_power(parts):
    parts.call("acpi_take_power")
    return Power.in_dll(parts.library, "acpi_power")


def summed(data, at):
    return data[:at] + bytes([-sum(data) % 256]) + data[at + 1 :]


def table(signature, body):
    return summed(struct.pack("<4sI28x", signature, 36 + len(body)) + body, 9)


def pointer(revision, rsdt, xsdt=0):
    first = summed(struct.pack("<8s7xBI", b"RSD PTR ", revision, rsdt), 8)
    return first + struct.pack("<IQ4x", 36, xsdt)


def fadt(size, fields):
    body = bytearray(276)
    for offset, (form, *values) in fields.items():
        struct.pack_into(form, body, offset, *values)
    return table(b"FACP", bytes(body[36:size]))


@pytest.fixture
def install(parts, memory):
    def install(*tables):
        places = [memory.put(each) for each in tables]
        root = memory.put(table(b"XSDT", struct.pack(f"<{len(places)}Q", *places)))
        parts.call("acpi_boot", memory.put(pointer(2, 0, root)))
        return places

    return install


def test_the_root_pointer_needs_its_checksum_and_its_alignment(parts, memory):
    good = pointer(0, 0x1234)[:20]
    start = memory.put(bytes(8) + good + bytes(4) + good[:-1] + b"\1" + bytes(12) + good)
    assert parts.call("acpi_search", start, 84) == start + 64
    assert parts.call("acpi_search", start, 83) == 0
    assert parts.panic_of("acpi_boot", 0) == "the firmware has no ACPI tables"


@pytest.mark.parametrize(("revision", "wide"), [(0, False), (2, False), (2, True)])
def test_the_wide_root_is_used_where_there_is_one(parts, memory, revision, wide):
    old, new = (memory.put(table(b"TEST", b"")) for _ in range(2))
    rsdt = memory.put(table(b"RSDT", struct.pack("<2I", 0, old)))
    xsdt = memory.put(table(b"XSDT", struct.pack("<Q", new)))
    parts.call("acpi_boot", memory.put(pointer(revision, rsdt, xsdt * (wide or not revision))))
    assert parts.call("acpi_find", b"TEST", 0) == (new if wide else old)
    assert parts.call("acpi_find", b"TEST", 1) == 0


def test_a_hidden_table_keeps_its_checksum(parts, install):
    (place,) = install(table(b"DMAR", b"body"))
    parts.call("acpi_hide", place)
    assert parts.call("acpi_find", b"DMAR", 0) == 0
    assert sum(ctypes.string_at(place, 40)) % 256 == 0


def test_cpus_are_the_enabled_ones_of_both_kinds_once_each(parts, install):
    entries = [
        struct.pack("<4BI", 0, 8, 0, 4, 1),
        struct.pack("<4BI", 0, 8, 1, 5, 2),
        struct.pack("<2B10x", 1, 12),
        struct.pack("<2B2x3I", 9, 16, 4, 1, 0),
        struct.pack("<2B2x3I", 9, 16, 0x1234, 1, 0),
    ]
    late = struct.pack("<4BI", 0, 8, 0, 6, 1)
    ids = (ctypes.c_uint32 * 4)()
    for faulty_end in (b"", late[:6], b"\0\0" + late):
        install(table(b"APIC", bytes(8) + b"".join(entries) + faulty_end))
        assert ids[: parts.call("acpi_cpus", ids, 4, result=ctypes.c_uint)] == [4, 0x1234]
    assert parts.panic_of("acpi_cpus", ids, 1) == "the machine has more than 1 CPUs"


def test_a_short_fadt_is_not_read_past_its_end(parts, install):
    fields = {64: ("<2I", 0x604, 0), 76: ("<I", 0x608), 112: ("<I", 0x400)}
    short = fadt(116, fields)
    install(short + struct.pack("<B3xQB", PORTS, 0xCF9, 6))
    power = take_power(parts)
    assert (power.timer, power.controls[:], power.reset_port) == (0x608, [0x604, 0], 0)
    assert power.off_types[:] == [-1, -1]


def test_the_wide_addresses_win_and_must_be_ports(parts, install):
    fields = {
        64: ("<2I", 1, 2),
        112: ("<I", 0x400),
        116: ("<B3xQB", MEMORY, 0xFED0_0000, 9),
        172: ("<B3xQB3xQ", PORTS, 0x1804, PORTS, 0x1904),
        208: ("<B3xQ", PORTS, 0x1808),
    }
    install(fadt(276, fields))
    power = take_power(parts)
    assert (power.timer, power.controls[:]) == (0x1808, [0x1804, 0x1904])
    assert (power.reset_port, power.reset_address, power.reset_value) == (0, 0xFED0_0000, 9)
    install(fadt(276, fields | {172: ("<B3xQ", MEMORY, 0x1804)}))
    assert parts.panic_of("acpi_take_power", 0).startswith("ACPI names no ports")


@pytest.mark.parametrize(
    ("code", "types"),
    [
        (b"\x08_S5_\x12\x06\x04\0\1\0\0", [0, 1]),
        (b"\x08\\_S5_\x12\x08\x04\x0a\x07\x0a\x05\0\0", [7, 5]),
        (b"\x08_S5_\x12\x48\0\x04\x0a\x05\0\0\0", [5, 0]),
        (b"\x70_S5_\x12\x06\x04\0\1\0\0", [-1, -1]),
    ],
    ids=["constants", "bytes, from the root", "a long length", "no definition"],
)
def test_off_is_found_and_sleep_is_hidden_in_any_table(parts, memory, install, code, types):
    sleep = b"\x08_S3_\x12\x06\x04\1\1\0\0"
    dsdt = memory.put(table(b"DSDT", sleep + b"\x14\x06_S3D\0"))
    fields = {40: ("<I", dsdt), 64: ("<I", 0x604), 76: ("<I", 0x608)}
    _, ssdt = install(fadt(116, fields), table(b"SSDT", code + sleep.replace(b"3", b"1")))
    assert take_power(parts).off_types[:] == types
    first, second = (ctypes.string_at(place, 4096) for place in (dsdt, ssdt))
    assert [name in first + second for name in (b"_S3_", b"_S1_", b"_S3D")] == [False, False, True]
    assert sum(first) % 256 == sum(second) % 256 == 0
