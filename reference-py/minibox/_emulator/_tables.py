"""Real x86-64 page tables that mirror what the model has mapped.

The port's own pages and every root lie in the monitor's frames, since Unicorn needs a root below
4 GiB. The other tables are in the frames that the model took for them.
"""

import struct

from .._abi.monitor import GATE_ADDRESS, PAGE_SIZE, SLOTS, Permission
from ..model._state import Miee, Page
from ._ram import FlatRam

_PORT_PDPT, _PORT_PD, _PORT_PT, GATE_FRAME, SYSTEM_FRAME, BOOT_ROOT, _FIRST_ROOT = range(1, 8)
MONITOR_FRAMES = _FIRST_ROOT + SLOTS
SYSTEM_ADDRESS = GATE_ADDRESS + PAGE_SIZE

# AMD64 Architecture Programmer's Manual, volume 2, section 5.4. Accessed and dirty are preset.
_PRESENT, _WRITABLE, _USER, _NO_EXECUTE = 0x61, 0x2, 0x4, 1 << 63
_TABLE = _PRESENT | _WRITABLE | _USER
_ENTRY = struct.Struct("<Q")


def _leaf(page: Page | None) -> int:
    if page is None or not page.permissions:
        return 0
    writable = _WRITABLE if page.permissions & Permission.WRITE else 0
    executable = 0 if page.permissions & Permission.EXECUTE else _NO_EXECUTE
    return page.frame * PAGE_SIZE | _PRESENT | _USER | writable | executable


class Tables:
    def __init__(self, ram: FlatRam) -> None:
        self._ram = ram
        self._handles: dict[int, int] = {}
        self._shared: dict[int, tuple[int, dict[int, Page]]] = {}
        self._code_frames: set[int] = set()
        """Those that the CPU may have translated code from."""
        self._link(BOOT_ROOT, GATE_ADDRESS >> 39, _PORT_PDPT)
        self._link(_PORT_PDPT, GATE_ADDRESS >> 30, _PORT_PD)
        self._link(_PORT_PD, GATE_ADDRESS >> 21, _PORT_PT)
        gate = Page(GATE_FRAME, Permission.READ | Permission.EXECUTE)
        self._swap(_PORT_PT, GATE_ADDRESS >> 12, _leaf(gate))
        self._swap(_PORT_PT, SYSTEM_ADDRESS >> 12, SYSTEM_FRAME * PAGE_SIZE | _PRESENT)

    def root(self, miee: Miee) -> int:
        """Return the MIEE's CR3."""
        return (_FIRST_ROOT + miee.slot) * PAGE_SIZE

    def mirror(self, miee: Miee) -> tuple[bool, bool]:
        """Apply the MIEE's changes. Return whether a TLB, and translated code, may be stale."""
        root = _FIRST_ROOT + miee.slot
        if self._handles.get(miee.slot) != miee.handle:
            self._handles[miee.slot] = miee.handle
            self._ram.write(root, 0, self._ram.read(BOOT_ROOT))

        stale_entries, code_frames = False, set()
        leaf_tables = {
            prefix: self._path(miee, root, prefix << 21)
            for prefix in {address >> 21 for address in miee.changed}
        }
        for address in miee.changed:
            entry = _leaf(miee.pages.get(address))
            stale_entries |= self._swap(leaf_tables[address >> 21], address >> 12, entry) != 0
            if 0 < entry < _NO_EXECUTE:
                code_frames.add(miee.pages[address].frame)
        miee.changed.clear()
        stale_code = not self._code_frames.isdisjoint(code_frames)
        self._code_frames |= code_frames
        return stale_entries, stale_code

    def mirror_shared(self, miee: Miee, pages: dict[int, Page]) -> bool:
        """Point the shared addresses at this run's frames. Return whether a TLB may be stale."""
        if self._shared.get(miee.slot) == (miee.handle, pages):
            return False
        self._shared[miee.slot] = miee.handle, pages
        for address, page in pages.items():
            table = self._path(miee, _FIRST_ROOT + miee.slot, address)
            self._swap(table, address >> 12, _leaf(page))
        return True

    def _path(self, miee: Miee, table: int, address: int) -> int:
        """Link the tables that lead to an address, and return the last."""
        for shift in (39, 30, 21):
            child = miee.tables[shift, address >> shift]
            self._link(table, address >> shift, child)
            table = child
        return table

    def _link(self, table: int, index: int, child: int) -> None:
        self._swap(table, index, child * PAGE_SIZE | _TABLE)

    def _swap(self, table: int, index: int, entry: int) -> int:
        position = table * PAGE_SIZE + index % 512 * _ENTRY.size
        old: int = _ENTRY.unpack_from(self._ram.bytes, position)[0]
        _ENTRY.pack_into(self._ram.bytes, position, entry)
        return old
