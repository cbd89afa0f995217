/*
 * The conformance target for a Linux guest: real processes, mappings and CPUs, from ring 3.
 *
 * usage: agent-guest DESCRIPTION [ADDRESS]
 *
 * It serves its standard input and output, and must be root. ADDRESS is that of a page of the
 * monitor's, in memory that Linux was told is reserved. The pool is a file in RAM, pinned.
 */
#include "agent.h"
#include "edu.h"
#include "guest/monitor.h"

#include <asm/hwcap2.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <minibox/hypercall_stubs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define POOL_SIZE ((MB_POOL_END - MB_POOL_FIRST) * MB_PAGE_SIZE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Device memory on every PC. */
#define VGA_WINDOW 0xa0000

/* Where pages come from, and where this process maps them for the OS's own accesses. */
struct memory {
	int fd;
	uint64_t offset;
	uint8_t *bytes;
};

static struct memory pool;
static struct memory monitor_page;
static struct memory device_page;
static int pagemap;
static struct target_call *begun;

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	return monitor_call(number, arguments, results);
}

static struct memory memory_of(uint32_t page)
{
	if (page < MB_POOL_FIRST)
		return page == MB_MONITOR_PAGE ? monitor_page : device_page;
	const size_t offset = (page - MB_POOL_FIRST) * MB_PAGE_SIZE;

	return (struct memory){ pool.fd, offset, pool.bytes + offset };
}

static void collect(unsigned process, unsigned cpu)
{
	const int error = workers_wait(process, cpu);

	if (error)
		agent_fail("process %u failed on CPU %u: %s", process, cpu, strerror(error));
}

static void perform(unsigned process, unsigned cpu, int (*work)(struct order *))
{
	workers_order(process, cpu)->work = work;
	workers_begin(process, cpu);
	collect(process, cpu);
}

static int empty_window(struct order *order __attribute__((unused)))
{
	return munmap((void *)MB_WINDOW_START, MB_WINDOW_END - MB_WINDOW_START) ? errno : 0;
}

static void unmap_all(void)
{
	for (unsigned process = 0; process < MB_PROCESSES; process++)
		perform(process, 0, empty_window);
}

/* Populating fills in the page tables and leaves the pages alone. Devices are mapped at once. */
static int change_mapping(struct order *order)
{
	const struct mb_wire_map *map = &order->map;
	const struct memory memory = memory_of(map->page);
	const bool writable = map->rights == MB_WIRE_RIGHTS_WRITABLE;
	const size_t size = map->pages * MB_PAGE_SIZE;
	void *address = (void *)map->address;

	if (size == 0)
		return 0;
	if (map->rights == MB_WIRE_RIGHTS_NONE)
		return munmap(address, size) ? errno : 0;
	if (mmap(address, size, writable ? READ_WRITE : PROT_READ, MAP_SHARED | MAP_FIXED,
		 memory.fd, (off_t)memory.offset) == MAP_FAILED)
		return errno;
	if (memory.fd == pool.fd &&
	    madvise(address, size, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return errno;
	return 0;
}

static void map(const struct mb_wire_map *wanted)
{
	workers_order(wanted->process, 0)->map = *wanted;
	perform(wanted->process, 0, change_mapping);
}

static uint8_t *bytes_of(const struct mb_wire_access *access)
{
	return memory_of(access->page).bytes + access->offset;
}

static uint64_t physical_of(const struct mb_wire_access *access)
{
	if (access->page == MB_MONITOR_PAGE)
		return monitor_page.offset + access->offset;
	return physical_address(pagemap, (uintptr_t)bytes_of(access));
}

static int load(struct order *order)
{
	memcpy(order->bytes, bytes_of(&order->access), order->access.size);
	return 0;
}

static int store(struct order *order)
{
	memcpy(bytes_of(&order->access), order->bytes, order->access.size);
	return 0;
}

static void read_bytes(const struct mb_wire_access *access, void *bytes)
{
	if (access->by == MB_BY_DEVICE) {
		edu_read(physical_of(access), bytes, access->size);
	} else if (access->by == 0) {
		memcpy(bytes, bytes_of(access), access->size);
	} else {
		workers_order(0, 1)->access = *access;
		perform(0, 1, load);
		memcpy(bytes, workers_order(0, 1)->bytes, access->size);
	}
}

static void write_bytes(const struct mb_wire_access *access, const void *bytes)
{
	if (access->by == MB_BY_DEVICE) {
		edu_write(physical_of(access), bytes, access->size);
	} else if (access->by == 0) {
		memcpy(bytes_of(access), bytes, access->size);
	} else {
		workers_order(0, 1)->access = *access;
		memcpy(workers_order(0, 1)->bytes, bytes, access->size);
		perform(0, 1, store);
	}
}

static int call_monitor(struct order *order)
{
	debug_watch_arm();
	if (order->call.races)
		agent_meet(workers_arrivals, &order->call);
	hypercall_make(&order->call);
	return 0;
}

static int call_plainly(struct order *order)
{
	struct mb_registers *registers = &order->call.context.registers;
	const union mb_arguments arguments = { { registers->rdi, registers->rsi, registers->rdx,
						 registers->r10, registers->r8, registers->r9 } };
	union mb_results results = { 0 };

	registers->rax = monitor_call(registers->rax, &arguments, &results);
	registers->rdi = results.words[0];
	registers->rsi = results.words[1];
	registers->rdx = results.words[2];
	registers->r10 = results.words[3];
	return 0;
}

static void hypercall(struct target_call *call)
{
	workers_order(call->process, call->cpu)->call = *call;
	perform(call->process, call->cpu, call->plain ? call_plainly : call_monitor);
	*call = workers_order(call->process, call->cpu)->call;
}

static void begin(struct target_call *call)
{
	struct order *order = workers_order(call->process, 1);

	begun = call;
	order->call = *call;
	order->work = call_monitor;
	workers_begin(call->process, 1);
}

static bool returned(void)
{
	return workers_done(begun->process, 1);
}

static int do_nothing(struct order *order __attribute__((unused)))
{
	return 0;
}

/* Waking another thread on CPU 1 interrupts it, so that no loop there uses up its slice. */
static void finish(void)
{
	if (!returned())
		perform((begun->process + 1) % MB_PROCESSES, 1, do_nothing);
	collect(begun->process, 1);
	*begun = workers_order(begun->process, 1)->call;
}

static struct memory map_shared(int fd, uint64_t offset, size_t size, const char *what)
{
	uint8_t *bytes = mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, (off_t)offset);

	if (bytes == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map %s", what);
	return (struct memory){ fd, offset, bytes };
}

static void make_pool(void)
{
	const int file = memfd_create("pool", 0);
	const int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });

	if (ftruncate(file, POOL_SIZE))
		err(EXIT_FAILURE, "cannot make the pool");
	pool = map_shared(file, 0, POOL_SIZE, "the pool");
	if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
		    &(struct iovec){ pool.bytes, POOL_SIZE }, 1))
		err(EXIT_FAILURE, "cannot pin the pool");
}

static uint32_t find_capabilities(const char *monitor_address)
{
	uint32_t found =
		MB_CAPABILITY_SECOND_CPU | MB_CAPABILITY_TRAPS | MB_CAPABILITY_VMCALL_TRAPS;
	uint64_t version;
	uint64_t features;

	mb_info(&version, &features);
	found |= mb_quote_key((uintptr_t)pool.bytes) == MB_STATUS_NO_ROOT ? MB_CAPABILITY_NO_ROOT
									  : MB_CAPABILITY_ROOT;
	found |= hypercall_has_avx ? MB_CAPABILITY_AVX : 0;
	device_page.fd = edu_open();
	if (device_page.fd >= 0)
		found |= features & MB_FEATURE_HIDES_FROM_DMA ? MB_CAPABILITY_DMA : 0;
	else
		device_page = (struct memory){ open("/dev/mem", O_RDWR), VGA_WINDOW, NULL };
	found |= device_page.fd >= 0 ? MB_CAPABILITY_DEVICE_MEMORY : 0;
	if (monitor_address) {
		monitor_page =
			map_shared(open("/dev/mem", O_RDWR), strtoull(monitor_address, NULL, 0),
				   MB_PAGE_SIZE, "the monitor's page");
		found |= MB_CAPABILITY_MONITOR_MEMORY;
	}
	return found;
}

int main(int count, char **words)
{
	const char *problem =
		count < 2 ? "usage: agent-guest DESCRIPTION [ADDRESS]" : monitor_find();

	if (problem)
		errx(EXIT_FAILURE, "%s", problem);
	hypercall_has_avx = __builtin_cpu_supports("avx");
	hypercall_has_bases = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
	hypercall_is_vmmcall = monitor_wants_vmmcall();
	pagemap = open("/proc/self/pagemap", O_RDONLY);
	make_pool();
	const struct target target = { .capabilities = find_capabilities(words[2]),
				       .description = words[1],
				       .unmap_all = unmap_all,
				       .map = map,
				       .read = read_bytes,
				       .write = write_bytes,
				       .hypercall = hypercall,
				       .begin = begin,
				       .returned = returned,
				       .finish = finish };

	workers_start();
	agent_serve(&target, STDIN_FILENO, STDOUT_FILENO);
	return 0;
}
