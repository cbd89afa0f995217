"""A disk from which runtime/guest/boot_sector.S starts a Multiboot kernel.

The layouts are those of the Multiboot specification, version 0.6.96.
"""

import struct
from collections.abc import Sequence

from ..._folders import native_part

_HEADER_MAGIC = struct.pack("<I", 0x1BADB002)
_HEADER = struct.Struct("<8I")
_HAS_COMMAND_LINE, _HAS_MODULES, _HAS_MEMORY_MAP = 1 << 2, 1 << 3, 1 << 6
_INFO, _INFO_SIZE = 0x8000, 128
_PLAN = 0x180
_BLOCK_SIZE = 1 << 16
# Clear of where Linux prefers to be.
_MODULES = 96 << 20


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_SIZE)


def build(
    kernel: bytes, command_line: str, modules: Sequence[bytes], address: int = _MODULES
) -> bytes:
    """The kernel's header must give its addresses. The modules go to `address`."""
    found = kernel.index(_HEADER_MAGIC)
    *_, header, load, _, bss_end, entry = _HEADER.unpack_from(kernel, found)
    extents = [(load, kernel[found - (header - load) :].ljust(bss_end - load, b"\0"))]

    table = b""
    for module in modules:
        table += struct.pack("<2I8x", address, address + len(module))
        extents.append((address, module))
        address += _blocks(len(module)) * _BLOCK_SIZE
    flags = _HAS_COMMAND_LINE | _HAS_MODULES | _HAS_MEMORY_MAP
    table_at = _INFO + _INFO_SIZE
    info = struct.pack("<I12x3I", flags, table_at + len(table), len(modules), table_at)
    extents.append((_INFO, info.ljust(_INFO_SIZE, b"\0") + table + command_line.encode() + b"\0"))

    sector = bytearray(native_part("guest/boot_sector").read_bytes())
    plan = [word for start, data in extents for word in (start, _blocks(len(data)))]
    struct.pack_into(f"<{1 + len(plan)}I", sector, _PLAN, entry, *plan)
    padded = (data.ljust(_blocks(len(data)) * _BLOCK_SIZE, b"\0") for _, data in extents)
    return b"".join([sector, *padded])
