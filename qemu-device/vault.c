/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Hides the frames of MIEEs.
 *
 * A frame has two places: in the machine's RAM, and at the same offset in the vault. An MIEE only
 * ever uses the second. So a secret is never at a host address that the OS has had, and a transfer
 * that a device mapped before the page was given away finds zeros and changes nothing.
 *
 * Two kinds of IOMMU region stand in the machine's address space. A guard covers RAM: it drops DMA
 * to a hidden page and notices when a CPU touches one. The door leads to the vault, and opens only
 * for VAULT_ATTRIBUTES; a second door leads to RAM, for shared pages. None leads to MMIO, which TCG
 * cannot reach through an IOMMU.
 *
 * A guard runs in the midst of an instruction, without QEMU's lock, where the core cannot be
 * called. So it gives a touched page back at once, which reveals nothing, and leaves a note. The
 * core gets the notes as soon as the vCPUs can be stopped, and before the OS's next hypercall.
 */
#include "port.h"

#include "exec/address-spaces.h"
#include "exec/exec-all.h"
#include "exec/ram_addr.h"
#include "hw/i386/x86.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "qemu/lockable.h"
#include "qemu/madvise.h"
#include "qemu/main-loop.h"
#include "qemu/units.h"

#define TYPE_GUARD "minibox-guard"
#define TYPE_DOOR "minibox-door"

/* The chipset remaps what lies below, so it cannot be given. The port's frames have its place. */
#define RAM_START (1 * MiB)
/* Above the 52 bits of an x86 physical address. */
#define DOOR_START (1UL << 60)
#define SHARED_DOOR_START (1UL << 61)

/* Where refused accesses go: reads to a page that stays zero, writes to one that no one needs. */
#define DECOY_READS 0
#define DECOY_WRITES MB_PAGE_SIZE

enum os_view {
	OS_OPEN,
	OS_HIDDEN,
	/* Open again, though the core does not know yet. */
	OS_TOUCHED,
};

struct page {
	uint8_t os_view;
	/* One bit for each slot to which the frame is granted. */
	uint8_t slots;
};
_Static_assert(MB_SLOTS <= 8, "a slot is a bit of a byte");

struct store {
	MemoryRegion *region;
	AddressSpace space;
	uint8_t *bytes;
};

static struct store ram, vault, decoy;
static struct page *pages;

/* RAM below 4 GiB, and above. */
static struct core_range ranges[2];
static IOMMUMemoryRegion guards[ARRAY_SIZE(ranges)];
static size_t range_count;
static IOMMUMemoryRegion door, shared_door;

static QemuMutex touch_lock;
static GArray *touches;

static uint64_t size_of(const struct core_range *range)
{
	return range->pages * MB_PAGE_SIZE;
}

/* The offset of a frame in either store, or UINT64_MAX if it is not RAM. */
static uint64_t offset_of(struct paddr frame)
{
	uint64_t low_size = RAM_START + size_of(&ranges[0]);

	if (frame.value < low_size)
		return frame.value;
	if (frame.value - ranges[1].start.value < size_of(&ranges[1]))
		return low_size + (frame.value - ranges[1].start.value);
	return UINT64_MAX;
}

static struct page *page_of(struct paddr frame)
{
	return &pages[offset_of(frame) / MB_PAGE_SIZE];
}

/* Looking first keeps the host from backing pages that were never used. */
static void zero(uint8_t *page)
{
	if (!buffer_is_zero(page, MB_PAGE_SIZE))
		memset(page, 0, MB_PAGE_SIZE);
}

/* TCG notices the guest's writes to code that it has translated, but not the core's. */
static void forget_code(const struct store *store, struct paddr frame)
{
	ram_addr_t address = memory_region_get_ram_addr(store->region) + offset_of(frame);

	if (!cpu_physical_memory_get_dirty_flag(address, DIRTY_MEMORY_CODE))
		tb_invalidate_phys_range(address, address + MB_PAGE_SIZE - 1);
}

void *platform_bytes(unsigned domain, struct paddr frame)
{
	const struct store *store = domain == DOMAIN_OS ? &ram : &vault;

	forget_code(store, frame);
	return store->bytes + offset_of(frame);
}

void platform_revoke(unsigned domain, struct frames frames)
{
	for (size_t i = 0; i < frames.count; i++) {
		struct page *page = page_of(frames.at[i]);

		if (domain == DOMAIN_OS)
			qatomic_set(&page->os_view, OS_HIDDEN);
		else
			page->slots &= ~(1U << domain);
	}
}

void platform_grant(unsigned domain, struct frames frames)
{
	for (size_t i = 0; i < frames.count; i++) {
		struct page *page = page_of(frames.at[i]);

		if (domain == DOMAIN_OS) {
			qatomic_store_release(&page->os_view, OS_OPEN);
			continue;
		}
		page->slots |= 1U << domain;
		/* Nothing is left behind for a transfer in flight, nor any translated code. */
		if (page->os_view == OS_HIDDEN)
			zero(platform_bytes(DOMAIN_OS, frames.at[i]));
	}
}

void platform_flush(unsigned domain, struct frames frames, bool before_scrub G_GNUC_UNUSED)
{
	world_flush(domain);
	/* Code may be turning into data, which the core can write through a pointer that it kept.
	 */
	for (size_t i = 0; domain != DOMAIN_OS && i < frames.count; i++)
		forget_code(&vault, frames.at[i]);
}

void platform_scrub(unsigned domain, struct frames frames)
{
	for (size_t i = 0; i < frames.count; i++) {
		/* A touched page was zeroed then, and holds what the OS has written since. */
		if (domain != DOMAIN_OS || page_of(frames.at[i])->os_view != OS_TOUCHED)
			zero(platform_bytes(domain, frames.at[i]));
	}
}

bool vault_has_touches(void)
{
	return qatomic_read(&touches->len) > 0;
}

void vault_report_touches(void)
{
	for (guint i = 0; i < touches->len; i++)
		core_touch(g_array_index(touches, struct paddr, i));
	g_array_set_size(touches, 0);
}

static void report_when_stopped(CPUState *cpu G_GNUC_UNUSED, run_on_cpu_data data G_GNUC_UNUSED)
{
	BQL_LOCK_GUARD();
	vault_report_touches();
}

static void touch(struct paddr frame)
{
	struct page *page = page_of(frame);

	QEMU_LOCK_GUARD(&touch_lock);
	if (page->os_view != OS_HIDDEN)
		return;
	/* A transfer that was in flight may have written here. */
	zero(ram.bytes + offset_of(frame));
	g_array_append_val(touches, frame);
	qatomic_store_release(&page->os_view, OS_TOUCHED);
	async_safe_run_on_cpu(current_cpu, report_when_stopped, RUN_ON_CPU_NULL);
}

static IOMMUTLBEntry lead_to(struct store *store, uint64_t offset, hwaddr address)
{
	return (IOMMUTLBEntry){
		.target_as = &store->space,
		.iova = PAGE_START(address),
		.translated_addr = offset,
		.addr_mask = MB_PAGE_SIZE - 1,
		.perm = IOMMU_RW,
	};
}

static IOMMUTLBEntry refuse(hwaddr address, IOMMUAccessFlags access)
{
	return lead_to(&decoy, access == IOMMU_RO ? DECOY_READS : DECOY_WRITES, address);
}

/* A CPU that fills its TLB asks with IOMMU_NONE; a device says whether it reads or writes. */
static IOMMUTLBEntry guard_translate(IOMMUMemoryRegion *guard, hwaddr address,
				     IOMMUAccessFlags access, int index G_GNUC_UNUSED)
{
	struct paddr frame = { ranges[guard - guards].start.value + PAGE_START(address) };

	if (qatomic_load_acquire(&page_of(frame)->os_view) == OS_HIDDEN) {
		if (access != IOMMU_NONE)
			return refuse(address, access);
		touch(frame);
	}
	return lead_to(&ram, offset_of(frame), address);
}

static int door_has_key(IOMMUMemoryRegion *region G_GNUC_UNUSED, MemTxAttrs attributes)
{
	return attributes.secure && attributes.user;
}

static int door_count_indexes(IOMMUMemoryRegion *region G_GNUC_UNUSED)
{
	return 2;
}

static IOMMUTLBEntry door_translate(IOMMUMemoryRegion *region, hwaddr address,
				    IOMMUAccessFlags access, int has_key)
{
	if (!has_key || access != IOMMU_NONE)
		return refuse(address, access);
	return lead_to(region == &door ? &vault : &ram,
		       offset_of((struct paddr){ PAGE_START(address) }), address);
}

const struct core_range *vault_ram(size_t *count)
{
	*count = range_count;
	return ranges;
}

struct paddr vault_port_frame(unsigned slot)
{
	return (struct paddr){ slot * MB_PAGE_SIZE };
}

bool vault_granted(unsigned slot, struct paddr frame)
{
	return offset_of(frame) != UINT64_MAX && page_of(frame)->slots & 1U << slot;
}

hwaddr vault_address(struct paddr frame)
{
	return DOOR_START + frame.value;
}

hwaddr vault_shared_address(struct paddr frame)
{
	if (qatomic_read(&page_of(frame)->os_view) == OS_HIDDEN)
		platform_panic("a shared page leads to a frame that is not the OS's");
	return SHARED_DOOR_START + frame.value;
}

static void open_store(struct store *store, MemoryRegion *region, const char *name)
{
	store->region = region;
	store->bytes = memory_region_get_ram_ptr(region);
	address_space_init(&store->space, region, name);
}

static bool create_store(struct store *store, Object *owner, const char *name, uint64_t size,
			 Error **errp)
{
	MemoryRegion *region = g_new0(MemoryRegion, 1);

	if (!memory_region_init_ram_flags_nomigrate(region, owner, name, size, RAM_NORESERVE,
						    errp)) {
		g_free(region);
		return false;
	}
	open_store(store, region, name);
	qemu_madvise(store->bytes, size, QEMU_MADV_DONTDUMP);
	return true;
}

static void install(IOMMUMemoryRegion *region, const char *type, Object *owner, hwaddr start,
		    uint64_t size, int priority)
{
	memory_region_init_iommu(region, sizeof(*region), type, owner, type, size);
	memory_region_add_subregion_overlap(get_system_memory(), start, MEMORY_REGION(region),
					    priority);
}

bool vault_create(Object *owner, Error **errp)
{
	X86MachineState *machine = X86_MACHINE(qdev_get_machine());
	uint64_t size = machine->parent.ram_size;
	uint64_t high_size = machine->above_4g_mem_size;
	uint64_t end = high_size ? machine->above_4g_mem_start + high_size : size;

	if (size <= RAM_START || !memory_region_is_ram(machine->parent.ram)) {
		error_setg(errp, "minibox needs more than 1 MiB of RAM, in one NUMA node");
		return false;
	}
	if (!create_store(&vault, owner, "minibox-vault", size, errp) ||
	    !create_store(&decoy, owner, "minibox-decoy", 2 * MB_PAGE_SIZE, errp))
		return false;
	open_store(&ram, machine->parent.ram, "minibox-ram");
	pages = g_new0(struct page, size / MB_PAGE_SIZE);
	qemu_mutex_init(&touch_lock);
	touches = g_array_new(false, false, sizeof(struct paddr));

	ranges[0].start.value = RAM_START;
	ranges[0].pages = (machine->below_4g_mem_size - RAM_START) / MB_PAGE_SIZE;
	ranges[1].start.value = machine->above_4g_mem_start;
	ranges[1].pages = high_size / MB_PAGE_SIZE;
	range_count = high_size ? 2 : 1;
	/* The guards go just over RAM, being the later of one priority. Nothing covers the door. */
	for (size_t i = 0; i < range_count; i++)
		install(&guards[i], TYPE_GUARD, owner, ranges[i].start.value, size_of(&ranges[i]),
			0);
	install(&door, TYPE_DOOR, owner, DOOR_START, end, INT_MAX);
	install(&shared_door, TYPE_DOOR, owner, SHARED_DOOR_START, end, INT_MAX);
	return true;
}

static int guard_only_index(IOMMUMemoryRegion *region G_GNUC_UNUSED,
			    MemTxAttrs attributes G_GNUC_UNUSED)
{
	return 0;
}

static void init_guard_class(ObjectClass *class, void *data G_GNUC_UNUSED)
{
	IOMMU_MEMORY_REGION_CLASS(class)->translate = guard_translate;
	IOMMU_MEMORY_REGION_CLASS(class)->attrs_to_index = guard_only_index;
}

static void init_door_class(ObjectClass *class, void *data G_GNUC_UNUSED)
{
	IOMMU_MEMORY_REGION_CLASS(class)->translate = door_translate;
	IOMMU_MEMORY_REGION_CLASS(class)->attrs_to_index = door_has_key;
	IOMMU_MEMORY_REGION_CLASS(class)->num_indexes = door_count_indexes;
}

static const TypeInfo types[] = {
	{ .name = TYPE_GUARD, .parent = TYPE_IOMMU_MEMORY_REGION, .class_init = init_guard_class },
	{ .name = TYPE_DOOR, .parent = TYPE_IOMMU_MEMORY_REGION, .class_init = init_door_class },
};

DEFINE_TYPES(types)
