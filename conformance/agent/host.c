/* The target `host`: the core on the host-test port's simulated machine. */
#include "host/host.h"
#include "host_puppet.h"
#include "host_race.h"
#include "mix.h"
#include "simulated_os.h"

#include <string.h>
#include <unistd.h>

/* A puppet that makes this many moves without stopping has been led astray by the core. */
#define MOVE_LIMIT 10000

static const struct target host_target;
static struct target_call *overlapped;

static void boot(const struct mb_wire_boot *wire)
{
	host_boot(&(struct host_config){
		.pages = OS_PAGES,
		.ram = os_ram,
		.ram_count = OS_RAM_RANGES,
		.root = wire->has_root ? wire->root : NULL,
		.seed = wire->seed,
		.moves_contents = wire->seed & 1,
		.has_console = wire->has_console,
	});
	host_console.room = MB_CONSOLE_ROOM;
	os_boot(&host_target);
}

static uint64_t physical(const struct mb_wire_access *access)
{
	return access->page * MB_PAGE_SIZE + access->offset;
}

static void read_bytes(const struct mb_wire_access *access, void *bytes)
{
	if (access->by == MB_BY_DEVICE)
		host_dma_read(physical(access), bytes, access->size);
	else
		host_os_read(access->by, physical(access), bytes, access->size);
}

static void write_bytes(const struct mb_wire_access *access, const void *bytes)
{
	if (access->by == MB_BY_DEVICE)
		host_dma_write(physical(access), bytes, access->size);
	else
		host_os_write(access->by, physical(access), bytes, access->size);
}

static bool in_miee(unsigned cpu)
{
	return host_world(cpu) != HOST_OWNER_OS;
}

static void enter(const struct target_call *call)
{
	struct host_state *state = host_state(call->cpu);

	*state = (struct host_state){
		call->context.registers, call->context.fs, call->context.gs, {}
	};
	memcpy(state->vector, call->context.vector, sizeof(state->vector));
	host_re_hypercall(call->cpu, os_caller(call));
}

static void wait_for_timer(unsigned cpu)
{
	if (host_deadline_ns(cpu) > host_clock_ns())
		host_advance(host_deadline_ns(cpu) - host_clock_ns());
	host_timer(cpu);
}

/* Real CPUs leave an MIEE at any moment, for the OS's interrupts and for no reason. */
static void run_to_stop(const struct target_call *call)
{
	uint64_t dice = call->seed;

	for (unsigned moves = 0; in_miee(call->cpu); moves++) {
		dice = mix(dice, MB_MIX_MULTIPLIER);
		if (moves == MOVE_LIMIT)
			agent_fail("the MIEE keeps the CPU");
		else if (call->persist && dice % 16 == 0)
			host_interrupt(call->cpu);
		else if (dice % 16 == 1)
			host_timer(call->cpu);
		else if (host_puppet_move(call->cpu))
			wait_for_timer(call->cpu);
	}
}

static void leave(struct target_call *call)
{
	const struct host_state *state = host_state(call->cpu);

	call->context.registers = state->registers;
	call->context.fs = state->fs;
	call->context.gs = state->gs;
	memcpy(call->context.vector, state->vector, sizeof(state->vector));
}

static void hypercall(struct target_call *call)
{
	enter(call);
	run_to_stop(call);
	leave(call);
}

static bool returned(void)
{
	return !in_miee(overlapped->cpu);
}

static void begin(struct target_call *call)
{
	overlapped = call;
	enter(call);
	for (unsigned moves = 0; moves < MOVE_LIMIT && !returned(); moves++) {
		if (host_puppet_move(call->cpu))
			break;
	}
}

static void finish(void)
{
	if (!returned())
		host_interrupt(overlapped->cpu);
	leave(overlapped);
}

/* No time passes in a race, so an interrupt ends a loop. */
static void racing_hypercall(struct target_call *call)
{
	enter(call);
	for (unsigned moves = 0; in_miee(call->cpu); moves++) {
		bool interrupted = mix(call->seed, moves) % 16 == 0;

		if (interrupted || moves == MOVE_LIMIT || host_puppet_move(call->cpu))
			host_interrupt(call->cpu);
	}
	leave(call);
}

static void race(struct target_call calls[MB_CPUS])
{
	host_race(calls, racing_hypercall);
}

static void set_storage(const struct mb_wire_storage *state, const struct mb_anchor_change *change)
{
	host_index.unwritable = state->failing;
	host_index.unreadable = state->damaged;
	if (change)
		host_index.change = *change;
}

static void type(uint32_t room, const uint8_t *keys, size_t size)
{
	if (size > sizeof(host_console.keys) - host_console.unread)
		agent_fail("too many keys wait at the console");
	memcpy(host_console.keys + host_console.unread, keys, size);
	host_console.unread += size;
	host_console.room = room;
}

static const uint8_t *take_screen(uint32_t *unread_keys, size_t *size)
{
	*unread_keys = host_console.unread;
	*size = host_console.shown;
	host_console.shown = 0;
	return host_console.screen;
}

static uint8_t owner(uint32_t page)
{
	return (uint8_t)host_owner(page * MB_PAGE_SIZE);
}

_Static_assert((uint8_t)HOST_OWNER_OS == MB_WIRE_OWNER_OS, "owners go on the wire as they are");
_Static_assert((uint8_t)HOST_OWNER_NONE == MB_WIRE_OWNER_NONE, "owners go on the wire as they are");

static const struct target host_target = {
	.capabilities = MB_CAPABILITY_REBOOT | MB_CAPABILITY_RESTART | MB_CAPABILITY_ROOT |
			MB_CAPABILITY_NO_ROOT | MB_CAPABILITY_SECOND_CPU | MB_CAPABILITY_DMA |
			MB_CAPABILITY_DEVICE_MEMORY | MB_CAPABILITY_MONITOR_MEMORY |
			MB_CAPABILITY_PAGE_TABLES | MB_CAPABILITY_EXACT_TIME |
			MB_CAPABILITY_INSPECTION | MB_CAPABILITY_TRAPS |
			MB_CAPABILITY_VMCALL_TRAPS | MB_CAPABILITY_ANCHORS | MB_CAPABILITY_INDEX |
			MB_CAPABILITY_CONSOLE,
	.description = "The C core on a simulated machine. No instruction of an MIEE is executed.",
	.unmap_all = os_unmap_all,
	.map = os_map,
	.read = read_bytes,
	.write = write_bytes,
	.hypercall = hypercall,
	.begin = begin,
	.returned = returned,
	.finish = finish,
	.race = race,
	.boot = boot,
	.restart = host_restart,
	.set_entry = os_set_entry,
	.set_storage = set_storage,
	.type = type,
	.take_screen = take_screen,
	.advance = host_advance,
	.clock_ns = host_clock_ns,
	.owner = owner,
	.violation = host_violation,
};

int main(void)
{
	boot(&(struct mb_wire_boot){ .seed = 0 });
	agent_serve(&host_target, STDIN_FILENO, STDOUT_FILENO);
	host_shutdown();
	return 0;
}
