/*
 * The conformance target in ring 0. A process is a tree of page tables, and nothing more.
 *
 * Page n is at physical address 4096 n, but for the monitor's. So the pool must be RAM that neither
 * the firmware nor the hypervisor uses, also across a restart, and the page after it must not be.
 */
#include "guest/agent.h"
#include "kernel.h"
#include "stand_ins.h"

#define PAGING_LEVELS 4
#define RESET_PORT 0xcf9
#define RESET_HARD 6
#define CMOS_INDEX 0x70
#define CMOS_DATA 0x71
/* See runtime/guest/boot_sector.S. */
#define CMOS_BOOTED 0x7f

static uint32_t frame_of(uint32_t page)
{
	return page == MB_MONITOR_PAGE ? post_monitor_address / MB_PAGE_SIZE : page;
}

static uint8_t *bytes_of(uint32_t page)
{
	return (uint8_t *)(PHYSICAL_VIEW + frame_of(page) * MB_PAGE_SIZE);
}

static void map(const struct mb_wire_map *wanted)
{
	struct mb_wire_map placed = *wanted;

	placed.page = frame_of(wanted->page);
	os_map(&placed);
}

static void set_entry(const struct mb_wire_entry *wanted)
{
	struct mb_wire_entry placed = *wanted;

	if (!(wanted->bits & ENTRY_LARGE) &&
	    (wanted->bits & ENTRY_FRAME) == MB_MONITOR_PAGE * MB_PAGE_SIZE)
		placed.bits = (wanted->bits & ~ENTRY_FRAME) | post_monitor_address;
	os_set_entry(&placed);
}

static void run_on(unsigned cpu, void (*work)(void *), void *argument)
{
	if (cpu == 0) {
		work(argument);
	} else {
		cpus_begin(work, argument);
		cpus_wait();
	}
}

struct copy {
	void *to;
	const void *from;
	size_t size;
};

static void make_copy(void *argument)
{
	const struct copy *copy = argument;

	memcpy(copy->to, copy->from, copy->size);
}

static void read_bytes(const struct mb_wire_access *access, void *bytes)
{
	run_on(access->by, make_copy,
	       &(struct copy){ bytes, bytes_of(access->page) + access->offset, access->size });
}

static void write_bytes(const struct mb_wire_access *access, const void *bytes)
{
	run_on(access->by, make_copy,
	       &(struct copy){ bytes_of(access->page) + access->offset, bytes, access->size });
}

static void call_in_process(void *argument)
{
	static _Atomic unsigned arrivals;
	struct target_call *call = argument;
	const uint64_t cr3 = os_caller(call).cr3;

	*(uint64_t *)bytes_of(cr3 / MB_PAGE_SIZE) = kernel_root[0];
	WRITE_REGISTER(cr3, cr3);
	if (call->races)
		agent_meet(&arrivals, call);
	hypercall_make(call);
	WRITE_REGISTER(cr3, kernel_root);
}

static void hypercall(struct target_call *call)
{
	run_on(call->cpu, call_in_process, call);
}

static void begin(struct target_call *call)
{
	STAND_INS->clock_held = true;
	cpus_begin(call_in_process, call);
}

static void finish(void)
{
	cpus_interrupt_second();
	cpus_wait();
	STAND_INS->clock_held = false;
}

static void reset_machine(void)
{
	outb(CMOS_BOOTED, CMOS_INDEX);
	outb(0, CMOS_DATA);
	outb(RESET_HARD, RESET_PORT);
}

static void restart(void)
{
	post_after_reply(reset_machine);
}

static void clear_ram(void)
{
	memset(bytes_of(OS_FIRST_TABLE_PAGE), 0, (OS_PAGES - OS_FIRST_TABLE_PAGE) * MB_PAGE_SIZE);
	os_unmap_all();
}

static void boot(const struct mb_wire_boot *wire)
{
	clear_ram();
	STAND_INS->now_ns = 1;
	STAND_INS->has_console = wire->has_console;
	STAND_INS->room = MB_CONSOLE_ROOM;
	restart();
}

static void type(uint32_t room, const uint8_t *keys, size_t size)
{
	if (size > sizeof(STAND_INS->keys) - STAND_INS->unread)
		agent_fail("too many keys wait at the console");
	memcpy(STAND_INS->keys + STAND_INS->unread, keys, size);
	STAND_INS->unread += size;
	STAND_INS->room = room;
}

static const uint8_t *take_screen(uint32_t *unread_keys, size_t *size)
{
	*unread_keys = STAND_INS->unread;
	*size = STAND_INS->shown;
	STAND_INS->shown = 0;
	return STAND_INS->screen;
}

static void advance(uint64_t nanoseconds)
{
	STAND_INS->now_ns += nanoseconds;
}

static uint64_t clock_ns(void)
{
	return STAND_INS->now_ns;
}

/* The suite adds what it knows of the root, and the description. */
static struct target bare_target = {
	.capabilities = MB_CAPABILITY_REBOOT | MB_CAPABILITY_RESTART | MB_CAPABILITY_SECOND_CPU |
			MB_CAPABILITY_DEVICE_MEMORY | MB_CAPABILITY_MONITOR_MEMORY |
			MB_CAPABILITY_PAGE_TABLES | MB_CAPABILITY_AVX | MB_CAPABILITY_TRAPS |
			MB_CAPABILITY_VMCALL_TRAPS,
	.description = "",
	.unmap_all = os_unmap_all,
	.map = map,
	.read = read_bytes,
	.write = write_bytes,
	.hypercall = hypercall,
	.begin = begin,
	.returned = cpus_done,
	.finish = finish,
	.boot = boot,
	.restart = restart,
	.set_entry = set_entry,
	.type = type,
	.take_screen = take_screen,
	.advance = advance,
	.clock_ns = clock_ns,
};

void agent_main(void)
{
	uint64_t *kept = (uint64_t *)bytes_of(OS_SPARE_PAGE);

	hypercall_has_avx = hypercall_has_bases = true;
	hypercall_is_vmmcall = cpuid(0, 0).ebx == signature_AMD_ebx;
	if (STAND_INS->linked)
		bare_target.capabilities |= MB_CAPABILITY_EXACT_TIME | MB_CAPABILITY_CONSOLE;
	os_resume(&bare_target, PAGING_LEVELS, kept);
	if (*kept == 0)
		clear_ram();
	agent_serve(&bare_target, 0, 0);
}
