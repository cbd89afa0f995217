/*
 * - Every domain sees a frame at its own physical address, or not at all. Only an MIEE's shared
 *   pages appear elsewhere: over a range of the monitor's that is kept for nothing else.
 * - Every table that a frame can ever need is reserved at boot, so moving one cannot fail.
 * - The OS can go around the caches, by an uncached mapping or by DMA that does not snoop. So a
 *   frame's lines are written back when the OS loses it, and again when it has been scrubbed.
 */
#include "memory.h"

#include "iommu/iommu.h"
#include "vendor.h"

#define CPUID_LAST_EXTENDED 0x80000000
#define CPUID_ADDRESS_SIZES 0x80000008
#define CPUID_SME 0x8000001f
#define HAS_SME BIT(0)
#define MSR_SYSCFG 0xc0010010
#define SYSCFG_SME BIT(23)
#define HAS_TME BIT(13)
#define MSR_TME_ACTIVATE 0x982
#define TME_ENABLED BIT(1)
/* The host maps memory one to one in the lower half of its address space. */
#define HOST_ADDRESS_BITS 47
#define NESTED_ADDRESS_BITS 48
/* Ranges that the monitor's own reservations may yet add to the map. */
#define LATER_RANGES 32

struct tables host_tables = { .format = &tables_x86_format };
struct tables nested_tables[DOMAIN_OS + 1];

static struct tables *device_tables;
static uintptr_t shared_window;
static const _Alignas(MB_PAGE_SIZE) uint8_t zeros[MB_PAGE_SIZE];

/* With memory encryption on, the top address bits choose a key. Mapped, they would be aliases. */
static unsigned key_bits(void)
{
	if (cpuid(7, 0).ecx & HAS_TME && read_msr(MSR_TME_ACTIVATE) & TME_ENABLED)
		return read_msr(MSR_TME_ACTIVATE) >> 32 & 0xf;
	if (cpuid(CPUID_LAST_EXTENDED, 0).eax >= CPUID_SME && cpuid(CPUID_SME, 0).eax & HAS_SME &&
	    read_msr(MSR_SYSCFG) & SYSCFG_SME)
		return cpuid(CPUID_SME, 0).ebx >> 6 & 0x3f;
	return 0;
}

static uint64_t address_limit(unsigned most_bits)
{
	unsigned bits = (cpuid(CPUID_ADDRESS_SIZES, 0).eax & 0xff) - key_bits();

	return BIT(bits < most_bits ? bits : most_bits);
}

void *memory_claim(uint64_t size, uint64_t alignment, uint64_t limit, enum range_kind kind)
{
	uint64_t start = map_find(&machine_map, size, alignment, limit);

	if (!start)
		panic("too little RAM: no %lu KiB in one piece below 0x%lx", size >> 10, limit);
	map_set(&machine_map, start, size, kind);
	return (void *)start;
}

void *memory_take(uint64_t size)
{
	return memset(memory_claim(size, MB_PAGE_SIZE, MAP_END, RANGE_MONITOR), 0, size);
}

/* Enough for 1 GiB pages everywhere, smaller ones at the ends of each range, and `more`. */
static void reserve_tables(struct tables *tables, size_t more, uint64_t limit)
{
	tables->capacity =
		1 + align_up(address_limit(NESTED_ADDRESS_BITS), entry_span(4)) / entry_span(4) +
		2 * (machine_map.count + LATER_RANGES) + more;
	tables->pool =
		memory_claim(tables->capacity * MB_PAGE_SIZE, MB_PAGE_SIZE, limit, RANGE_MONITOR);
	tables_clear(tables);
}

static bool is_memory(enum range_kind kind)
{
	return kind == RANGE_RAM || kind == RANGE_LOADED || kind == RANGE_ACPI ||
	       kind == RANGE_NVS || kind == RANGE_PERSISTENT || kind == RANGE_MONITOR;
}

static void map_below(struct tables *tables, struct range range, unsigned bits, unsigned access)
{
	uint64_t limit = address_limit(bits);

	tables_map(tables, range.start, range.end < limit ? range.end : limit,
		   access | (is_memory(range.kind) ? 0 : ACCESS_DEVICE));
}

void memory_boot(void)
{
	map_set(&machine_map, (uintptr_t)image_start, (uintptr_t)image_end - (uintptr_t)image_start,
		RANGE_MONITOR);
	/* A CPU that starts loads its root in real mode. */
	reserve_tables(&host_tables, 0, 4 * GIB);
	EACH_RANGE (range, &machine_map)
		map_below(&host_tables, range, HOST_ADDRESS_BITS, ACCESS_READ | ACCESS_WRITE);
	tables_map(&host_tables, (uintptr_t)image_start, (uintptr_t)image_constants,
		   ACCESS_READ | ACCESS_EXECUTE);
	tables_map(&host_tables, (uintptr_t)image_constants, (uintptr_t)image_variables,
		   ACCESS_READ);
}

void memory_map_for_os(struct range range)
{
	struct tables *tables = &nested_tables[DOMAIN_OS];
	const unsigned read_only = ACCESS_READ | ACCESS_EXECUTE;

	if (range.kind != RANGE_HIDDEN && range.kind != RANGE_MONITOR) {
		map_below(tables, range, NESTED_ADDRESS_BITS,
			  range.kind == RANGE_GUARDED ? read_only : ACCESS_ALL);
		return;
	}
	for (uint64_t page = range.start; page < range.end; page += MB_PAGE_SIZE)
		tables_redirect(tables, page, (uintptr_t)zeros, read_only);
}

/* The firmware's reserved ranges hold buffers that devices go on using, as for USB and graphics. */
static bool open_to_devices(enum range_kind kind)
{
	return kind != RANGE_HOLE && kind <= RANGE_LOADED;
}

/* How many more tables it takes if memory and hidden ranges are all mapped by 4 KiB pages. */
static size_t small_tables(const struct table_format *format)
{
	uint64_t in_small_pages = 0;
	uint64_t in_all = 0;

	EACH_RANGE (range, &machine_map) {
		uint64_t size = range.kind == RANGE_HOLE ? 0 : range.end - range.start;

		if (is_memory(range.kind) || range.kind == RANGE_HIDDEN ||
		    format->largest_level == 1)
			in_small_pages += size;
		in_all += size;
	}
	return in_small_pages / entry_span(2) + in_all / entry_span(3);
}

void memory_divide(struct tables *dma_tables, struct core_boot *boot)
{
	static struct core_range ram[MAP_CAPACITY];
	uint64_t own = 0;

	EACH_RANGE (range, &machine_map) {
		if (map_kind_for_os(range.kind) == RANGE_RAM)
			boot->frame_count = range.end / MB_PAGE_SIZE;
	}
	boot->frames = memory_take(boot->frame_count * sizeof(*boot->frames));
	shared_window = (uintptr_t)memory_take(MB_SHARED_PAGES * MB_PAGE_SIZE);
	boot->shared_window.value = shared_window;
	for (unsigned domain = 0; domain <= DOMAIN_OS; domain++) {
		nested_tables[domain].format = vendor->nested_format;
		reserve_tables(&nested_tables[domain], small_tables(vendor->nested_format),
			       MAP_END);
	}
	device_tables = dma_tables;
	if (device_tables)
		reserve_tables(device_tables, small_tables(device_tables->format), MAP_END);

	boot->ram = ram;
	EACH_RANGE (range, &machine_map) {
		memory_map_for_os(range);
		if (map_kind_for_os(range.kind) == RANGE_RAM)
			ram[boot->ram_count++] =
				(struct core_range){ { range.start },
						     (range.end - range.start) / MB_PAGE_SIZE };
		if (device_tables && open_to_devices(range.kind))
			tables_map(device_tables, range.start, range.end,
				   ACCESS_READ | ACCESS_WRITE);
		own += range.kind == RANGE_MONITOR ? range.end - range.start : 0;
	}
	console_say("%lu KiB of RAM are the hypervisor's, with its image at 0x%lx", own >> 10,
		    (uintptr_t)image_start);
}

void memory_shoot_down(unsigned domain)
{
	EACH_CPU (cpu)
		cpu->stale_domains |= BIT(domain);
	EACH_CPU (cpu)
		cpu_evict(cpu, domain);
}

void *platform_bytes(unsigned domain, struct paddr frame)
{
	(void)domain;
	return (void *)frame.value;
}

static void set_access(unsigned domain, struct frames frames, unsigned access)
{
	for (size_t i = 0; i < frames.count; i++) {
		uint64_t frame = frames.at[i].value;

		tables_redirect(&nested_tables[domain], frame, frame, access);
		if (domain == DOMAIN_OS && device_tables)
			tables_redirect(device_tables, frame, frame, access);
	}
}

void platform_revoke(unsigned domain, struct frames frames)
{
	set_access(domain, frames, ACCESS_NONE);
}

void platform_flush(unsigned domain, struct frames frames, bool before_scrub)
{
	(void)before_scrub;
	memory_shoot_down(domain);
	if (domain != DOMAIN_OS)
		return;
	iommu_flush();
	for (size_t i = 0; i < frames.count; i++)
		cache_flush(platform_bytes(domain, frames.at[i]), MB_PAGE_SIZE);
}

void platform_scrub(unsigned domain, struct frames frames)
{
	for (size_t i = 0; i < frames.count; i++)
		cache_flush(memset(platform_bytes(domain, frames.at[i]), 0, MB_PAGE_SIZE),
			    MB_PAGE_SIZE);
}

void platform_grant(unsigned domain, struct frames frames)
{
	set_access(domain, frames, ACCESS_ALL);
	/* No CPU caches an absent entry, but some IOMMUs do. */
	if (domain == DOMAIN_OS)
		iommu_flush();
}

void platform_share(unsigned slot, struct frames frames)
{
	for (size_t i = 0; i < frames.count; i++)
		tables_redirect(&nested_tables[slot], shared_window + i * MB_PAGE_SIZE,
				frames.at[i].value, ACCESS_READ | ACCESS_WRITE);
	memory_shoot_down(slot);
}
