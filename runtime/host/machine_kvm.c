/*
 * The KVM port, in the host's own process. As for the broker, one set of page tables maps the
 * port's memory at the addresses where this process has it.
 *
 * A thread is one of the port's CPUs only during a call, so between calls no timer is running and
 * its signal mask is its own.
 */
#include "host/os_tables.h"
#include "kvm/kvm.h"
#include "machine.h"
#include "root.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define GIANT_PAGE_LEVEL 3
/* The first chunk of physical memory holds the page tables, and the arena follows. */
#define PHYSICAL_PAGES (MB_BATCH_PAGES + ARENA_PAGES)

static const struct core_caller caller = { .cr3 = 0, .levels = 4 };

static struct {
	unsigned forks;
	bool has_root;
	uint8_t root[MB_ROOT_SIZE];
} port;

static _Thread_local struct {
	unsigned depth;
	struct kvm_cpu *cpu;
	bool was_blocked;
} thread;

static const char *enter(void)
{
	const char *problem = NULL;
	sigset_t blocked;

	if (thread.depth == 0) {
		pthread_sigmask(SIG_BLOCK, NULL, &blocked);
		thread.was_blocked = sigismember(&blocked, SIGRTMAX);
		problem = kvm_cpu_open(&thread.cpu);
	}
	thread.depth += !problem;
	return problem;
}

static void leave(void)
{
	sigset_t kick;

	if (--thread.depth > 0)
		return;
	kvm_cpu_close(thread.cpu);
	sigemptyset(&kick);
	sigaddset(&kick, SIGRTMAX);
	if (!thread.was_blocked)
		pthread_sigmask(SIG_UNBLOCK, &kick, NULL);
}

static enum mb_status hypercall(uint64_t number, const union mb_arguments *arguments,
				union mb_results *results)
{
	const uint64_t *words = arguments->words;
	struct mb_registers registers = { .rax = number,
					  .rdi = words[0],
					  .rsi = words[1],
					  .rdx = words[2],
					  .r10 = words[3],
					  .r8 = words[4],
					  .r9 = words[5] };

	kvm_hypercall(thread.cpu, caller, &registers);
	*results = (union mb_results){ { registers.rdi, registers.rsi, registers.rdx,
					 registers.r10 } };
	return (enum mb_status)registers.rax;
}

static uint64_t read_word(uint64_t physical)
{
	return *(const uint64_t *)(kvm_memory() + physical);
}

static void write_word(uint64_t physical, uint64_t value)
{
	*(uint64_t *)(kvm_memory() + physical) = value;
}

static const char *open_port(struct transport *transport)
{
	const struct core_range ram = { .pages = PHYSICAL_PAGES };
	const struct kvm_config config = { .pages = ram.pages,
					   .ram = &ram,
					   .ram_count = 1,
					   .root = port.has_root ? port.root : NULL };
	struct os_tables tables = { caller, caller.cr3 + MB_PAGE_SIZE, read_word, write_word };
	union mb_results token;
	const char *problem = kvm_open(&config);

	if (problem)
		return problem;
	for (uint64_t at = 0; at < ram.pages * MB_PAGE_SIZE; at += entry_span(GIANT_PAGE_LEVEL))
		os_tables_map(&tables, (uintptr_t)kvm_memory() + at, at, GIANT_PAGE_LEVEL,
			      OS_TABLES_USER_RW);
	problem = enter();
	if (problem) {
		kvm_close();
		return problem;
	}
	hypercall(MB_HYPERCALL_CLAIM_TOKEN, &(union mb_arguments){ { 0 } }, &token);
	leave();
	*transport = (struct transport){ .arena = kvm_memory() + CHUNK_SIZE,
					 .token = { token.words[0], token.words[1] } };
	return NULL;
}

static const char *attach(struct machine *machine, const char *state, bool needs_root)
{
	uint8_t root[MB_ROOT_SIZE] = { 0 };
	const char *no_root = root_read(state, root);
	const char *problem = needs_root ? no_root : NULL;

	if (!problem && machine->users == 0) {
		port.forks = link_forks();
		port.has_root = !no_root;
		memcpy(port.root, root, sizeof(root));
		problem = open_port(&machine->transport);
	} else if (!problem && port.forks != link_forks()) {
		problem = "this process was forked from one with a module on kvm; fork first";
	} else if (!problem && needs_root && memcmp(port.root, root, sizeof(root)) != 0) {
		problem = "the modules that one process has on kvm must share a state folder";
	}
	explicit_bzero(root, sizeof(root));
	return problem;
}

static void detach(struct machine *machine)
{
	if (machine->users == 0) {
		kvm_close();
		explicit_bzero(&port, sizeof(port));
	}
}

static void unpin(uint64_t chunk)
{
	madvise(machine_kvm.transport.arena + chunk * CHUNK_SIZE, CHUNK_SIZE, MADV_DONTNEED);
}

struct machine machine_kvm = {
	.attach = attach,
	.detach = detach,
	.enter = enter,
	.leave = leave,
	.hypercall = hypercall,
	.unpin = unpin,
};
