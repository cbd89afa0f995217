/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An MIEE's address space: the core's page tables, and one page of the port's at MB_GATE_ADDRESS.
 *
 * TCG's own walker is not used, because it reads the machine's RAM and obeys the A20 line, both of
 * which the OS controls. Each frame on the way must be granted to the slot, as nested paging would
 * require on hardware.
 */
#include "port.h"

#include "exec/page-protection.h"

#define OPCODE_HLT 0xf4

/* Flat ring-3 segments, marked as accessed: AMD's manual, volume 2, section 4.8. */
#define DATA_DESCRIPTOR 0x00cff3000000ffffUL
#define CODE_DESCRIPTOR 0x00affb000000ffffUL

/* What lies behind each slot's window. */
static struct window {
	struct paddr frames[MB_SHARED_PAGES];
	size_t count;
} windows[MB_SLOTS];

/* No TLB needs flushing: an entry empties it, and until `map_shared` it cannot hold the window. */
void platform_share(unsigned slot, struct frames frames)
{
	memcpy(windows[slot].frames, frames.at, frames.count * sizeof(*frames.at));
	windows[slot].count = frames.count;
}

void paging_forget_shared(unsigned slot)
{
	windows[slot].count = 0;
}

void paging_write_port_page(unsigned slot, struct miee_address syscall_entry)
{
	static const uint8_t vmmcall[] = { 0x0f, 0x01, 0xd9 };
	/* jmp *0(%rip), which the target follows. */
	static const uint8_t jump[] = { 0xff, 0x25, 0, 0, 0, 0 };
	uint8_t *page = platform_bytes(slot, vault_port_frame(slot));
	uint8_t *trampoline = page + (MB_TRAMPOLINE_ADDRESS - MB_GATE_ADDRESS);
	uint8_t *gdt = page + (PAGING_GDT_ADDRESS - MB_GATE_ADDRESS);

	memset(page, OPCODE_HLT, MB_PAGE_SIZE);
	memcpy(page, vmmcall, sizeof(vmmcall));
	memcpy(trampoline, jump, sizeof(jump));
	stq_le_p(trampoline + sizeof(jump), syscall_entry.value);
	memset(gdt, 0, PAGING_CODE_SELECTOR);
	stq_le_p(gdt + (PAGING_DATA_SELECTOR & ~7), DATA_DESCRIPTOR);
	stq_le_p(gdt + (PAGING_CODE_SELECTOR & ~7), CODE_DESCRIPTOR);
}

static struct paddr granted(unsigned slot, struct paddr frame)
{
	if (!vault_granted(slot, frame))
		platform_panic("an MIEE's page tables lead to a frame that is not its own");
	return frame;
}

struct mapping paging_translate(unsigned slot, struct paddr root, struct miee_address address)
{
	int protection = PAGE_READ | PAGE_WRITE | PAGE_EXEC;
	struct paddr frame = root;

	if (address.value - MB_GATE_ADDRESS < MB_PAGE_SIZE)
		return (struct mapping){ vault_address(vault_port_frame(slot)),
					 PAGE_READ | PAGE_EXEC };
	if (address.value >= MB_MIEE_END)
		return (struct mapping){ 0 };

	for (unsigned level = 4; level > 0; level--) {
		const uint64_t *table = platform_bytes(slot, granted(slot, frame));
		uint64_t entry = table[entry_index(address.value, level)];

		if (!(entry & ENTRY_PRESENT) || !(entry & ENTRY_USER))
			return (struct mapping){ 0 };
		if (!(entry & ENTRY_WRITABLE))
			protection &= ~PAGE_WRITE;
		if (entry & ENTRY_NO_EXECUTE)
			protection &= ~PAGE_EXEC;
		frame.value = entry & ENTRY_FRAME;
	}

	uint64_t in_window = (frame.value - PAGING_SHARED_WINDOW) / MB_PAGE_SIZE;

	if (in_window < windows[slot].count)
		return (struct mapping){ vault_shared_address(windows[slot].frames[in_window]),
					 protection };
	return (struct mapping){ vault_address(granted(slot, frame)), protection };
}
