"""What the hypervisor asks of UEFI firmware."""

import uuid

from conformance.hypervisor.bare import booted
from minibox._folders import native_part

GUID = uuid.UUID("e20939be-32d4-41be-a150-897f85d49829").bytes_le


def test_uefi_is_asked_to_clear_ram_at_the_next_boot(tmp_path):
    """Without SMM, OVMF refuses that variable. So the hypervisor is made to set one like it."""
    real, other = (f"MemoryOverwriteRequestContro{last}\0".encode("utf-16-le") for last in "l_")
    image = native_part("hypervisor").read_bytes()
    assert image.count(real) == 1
    (tmp_path / "hypervisor").write_bytes(image.replace(real, other))
    with booted(uefi=True, size=128 << 20, hypervisor=tmp_path / "hypervisor") as bare:
        # In OVMF's store, a variable's GUID, name and value follow each other.
        assert bare.ram.find(GUID + other + b"\x11", 0) > 0
