/* The simulated CPUs: their registers, their events, and an MIEE's accesses through the MMU. */
#include <string.h>

#include "machine.h"

#define ACCESS_BITS (ENTRY_PRESENT | ENTRY_WRITABLE | ENTRY_USER)
#define LONGEST_INSTRUCTION 15

static struct machine_cpu *cpu_of(struct core_cpu *core)
{
	return (struct machine_cpu *)((char *)core - offsetof(struct machine_cpu, core));
}

bool platform_miee_create(unsigned slot)
{
	(void)slot;
	return true;
}

uint64_t platform_miee_prepare(unsigned slot, struct paddr root, struct miee_address syscall_entry)
{
	machine.slots[slot] = (struct machine_slot){ .root = root, .syscall_entry = syscall_entry };
	return 0;
}

static bool in_window(uint64_t entry)
{
	return (entry & ENTRY_FRAME) >= SHARED_WINDOW;
}

void platform_share(unsigned slot, struct frames frames)
{
	pthread_mutex_lock(&hardware);
	machine.slots[slot].shared_count = frames.count;
	for (size_t i = 0; i < frames.count; i++)
		machine.slots[slot].shared[i] = frames.at[i];
	for (unsigned cpu = 0; cpu < HOST_CPUS; cpu++) {
		struct tlb_entry *tlb = machine.cpus[cpu].tlb[slot];

		for (unsigned line = 0; line < TLB_ENTRIES; line++) {
			if (in_window(tlb[line].entry))
				tlb[line].entry = 0;
		}
	}
	pthread_mutex_unlock(&hardware);
}

void platform_miee_destroy(unsigned slot)
{
	/* Its other TLB entries are left alone: each went when its frame was flushed. */
	platform_share(slot, (struct frames){ NULL, 0 });
	memset(&machine.slots[slot], 0, sizeof(machine.slots[slot]));
}

void platform_enter(struct core_cpu *cpu, unsigned slot)
{
	struct machine_cpu *self = cpu_of(cpu);

	machine_audit(self->world == HOST_OWNER_OS, "a CPU entered two MIEEs");
	self->os = self->live;
	self->live = machine.slots[slot].saved;
	self->world = (int)slot;
}

void platform_leave(struct core_cpu *cpu, bool keep)
{
	struct machine_cpu *self = cpu_of(cpu);

	machine_audit(self->world != HOST_OWNER_OS, "a CPU left an MIEE that it was not in");
	machine_audit(!keep || !self->stopped, "the state of a stopped MIEE was kept");
	if (keep)
		machine.slots[self->world].saved = self->live;
	self->live = self->os;
	self->world = HOST_OWNER_OS;
	pthread_mutex_lock(&hardware);
	self->stopped = false;
	pthread_mutex_unlock(&hardware);
}

void platform_set_tls(struct core_cpu *cpu, uint64_t fs, uint64_t gs)
{
	cpu_of(cpu)->live.fs = fs;
	cpu_of(cpu)->live.gs = gs;
}

void platform_stop(struct core_cpu *cpu)
{
	pthread_mutex_lock(&hardware);
	cpu_of(cpu)->stopped = true;
	pthread_mutex_unlock(&hardware);
}

struct host_state *host_state(unsigned cpu)
{
	return &machine.cpus[cpu].live;
}

int host_world(unsigned cpu)
{
	return machine.cpus[cpu].world;
}

uint64_t host_deadline_ns(unsigned cpu)
{
	return machine.cpus[cpu].core.deadline_ns;
}

bool host_stopped(unsigned cpu)
{
	bool stopped;

	pthread_mutex_lock(&hardware);
	stopped = machine.cpus[cpu].stopped;
	pthread_mutex_unlock(&hardware);
	return stopped;
}

static struct core_cpu *exit_guest(unsigned cpu, bool from_miee)
{
	struct machine_cpu *self = &machine.cpus[cpu];

	if (from_miee != (self->world != HOST_OWNER_OS))
		platform_panic("the test reported an event from the wrong world");
	*(from_miee ? &self->core.miee : &self->core.os) = self->live.registers;
	return &self->core;
}

static enum core_next enter_guest(unsigned cpu, enum core_next next)
{
	struct machine_cpu *self = &machine.cpus[cpu];

	machine_audit(self->world == (next == CORE_RUN_OS ? HOST_OWNER_OS : (int)self->core.slot),
		      "a CPU changed worlds without swapping its state");
	self->live.registers = next == CORE_RUN_OS ? self->core.os : self->core.miee;
	return next;
}

enum core_next host_re_hypercall(unsigned cpu, struct core_caller caller)
{
	struct core_cpu *core = exit_guest(cpu, false);
	enum core_next next;

	machine_frames_must_stay = !core_hypercall_moves_frames(core->os.rax);
	next = core_re_hypercall(core, caller);
	machine_frames_must_stay = false;
	return enter_guest(cpu, next);
}

enum core_next host_miee_hypercall(unsigned cpu)
{
	machine.cpus[cpu].live.registers.rip = MB_GATE_ADDRESS;
	return enter_guest(cpu, core_miee_hypercall(exit_guest(cpu, true)));
}

/* Other ports decode a faulting instruction. The core must give them just what the MMU would. */
static void audit_fetch(unsigned cpu, struct core_cpu *core)
{
	uint8_t given[LONGEST_INSTRUCTION];
	uint8_t fetched[LONGEST_INSTRUCTION];
	size_t count = core_miee_fetch(core, given, sizeof(given));
	size_t reached =
		host_miee_access(cpu, HOST_FETCH, core->miee.rip, fetched, sizeof(fetched));

	machine_audit(host_stopped(cpu) || (count == reached && memcmp(given, fetched, count) == 0),
		      "the core fetched other code than the MIEE can");
}

enum core_next host_fault(unsigned cpu, enum mb_vector vector, uint64_t address)
{
	struct core_cpu *core = exit_guest(cpu, true);

	audit_fetch(cpu, core);
	return enter_guest(cpu, core_miee_fault(core, vector, (struct miee_address){ address }));
}

enum core_next host_timer(unsigned cpu)
{
	return enter_guest(cpu, core_miee_timer(exit_guest(cpu, true)));
}

enum core_next host_interrupt(unsigned cpu)
{
	return enter_guest(cpu, core_miee_interrupt(exit_guest(cpu, true)));
}

void host_syscall(unsigned cpu)
{
	struct machine_cpu *self = &machine.cpus[cpu];

	self->live.registers.rcx = self->live.registers.rip;
	self->live.registers.r11 = self->live.registers.rflags;
	self->live.registers.rip = machine.slots[self->world].syscall_entry.value;
}

static bool granted(int slot, uint64_t entry)
{
	uint64_t number = (entry & ENTRY_FRAME) / MB_PAGE_SIZE;
	bool own = number < machine.config.pages && machine.frames[number].owner == slot;

	machine_audit(own, "an MIEE's page tables lead to a frame that is not its own");
	return own;
}

/* As the hardware walks: the page's frame with the bits that every level allows, or zero. */
static uint64_t walk(int slot, uint64_t address)
{
	uint64_t found = machine.slots[slot].root.value | ACCESS_BITS;

	for (unsigned level = 4; level > 0; level--) {
		const uint64_t *table;
		uint64_t entry;

		if (!granted(slot, found))
			return 0;
		table = (const uint64_t *)(machine.memory[slot] + (found & ENTRY_FRAME));
		entry = table[entry_index(address, level)];
		if (!(entry & ENTRY_PRESENT))
			return 0;
		found = (entry & ENTRY_FRAME) | (entry & found & ACCESS_BITS) |
			((entry | found) & ENTRY_NO_EXECUTE);
	}
	return in_window(found) || granted(slot, found) ? found : 0;
}

static uint8_t *through_window(int slot, uint64_t entry, uint64_t offset)
{
	const struct machine_slot *own = &machine.slots[slot];
	uint64_t index = ((entry & ENTRY_FRAME) - SHARED_WINDOW) / MB_PAGE_SIZE;
	bool of_the_os =
		index < own->shared_count &&
		machine.frames[own->shared[index].value / MB_PAGE_SIZE].owner == HOST_OWNER_OS;

	machine_audit(of_the_os, "a shared page leads to a frame that is not the OS's");
	return of_the_os ? machine.memory[DOMAIN_OS] + own->shared[index].value + offset : NULL;
}

static uint8_t *translate(struct machine_cpu *self, enum host_access access, uint64_t address)
{
	uint64_t page = address / MB_PAGE_SIZE;
	struct tlb_entry *line = &self->tlb[self->world][page % TLB_ENTRIES];
	uint64_t entry;

	if (self->stopped || address > MB_ADDRESS_MASK)
		return NULL;
	entry = walk(self->world, address);
	if (line->entry != 0 && line->page == page) {
		machine_audit(line->entry == entry, "an MIEE used a stale translation");
		entry = line->entry;
	} else if (entry != 0) {
		*line = (struct tlb_entry){ page, entry };
	}
	machine_audit(!(entry & ENTRY_WRITABLE) || (entry & ENTRY_NO_EXECUTE),
		      "a page is both writable and executable");

	if (!(entry & ENTRY_USER) || (access == HOST_STORE && !(entry & ENTRY_WRITABLE)) ||
	    (access == HOST_FETCH && (entry & ENTRY_NO_EXECUTE)))
		return NULL;
	if (in_window(entry))
		return through_window(self->world, entry, address % MB_PAGE_SIZE);
	return machine.memory[self->world] + (entry & ENTRY_FRAME) + address % MB_PAGE_SIZE;
}

size_t host_miee_access(unsigned cpu, enum host_access access, uint64_t address, void *bytes,
			size_t size)
{
	size_t done = 0;

	if (machine.cpus[cpu].world == HOST_OWNER_OS)
		platform_panic("the test made an MIEE's access on a CPU that is in the OS");
	pthread_mutex_lock(&hardware);
	while (done < size) {
		uint8_t *memory = translate(&machine.cpus[cpu], access, address + done);
		size_t count = MB_PAGE_SIZE - (address + done) % MB_PAGE_SIZE;

		if (!memory)
			break;
		if (count > size - done)
			count = size - done;
		if (access == HOST_STORE)
			memcpy(memory, (uint8_t *)bytes + done, count);
		else
			memcpy((uint8_t *)bytes + done, memory, count);
		done += count;
	}
	pthread_mutex_unlock(&hardware);
	return done;
}
