/*
 * The KVM port, in the host's own process.
 *
 * A thread is one of the port's CPUs only during a call, so between calls no timer is running and
 * its signal mask is its own.
 */
#include "kvm/process.h"
#include "machine.h"
#include "root.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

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
	return kvm_process_hypercall(thread.cpu, number, arguments, results);
}

static const char *open_port(struct transport *transport)
{
	const char *problem = kvm_process_open(ARENA_PAGES, port.has_root ? port.root : NULL, NULL);
	union mb_results token;

	if (problem)
		return problem;
	problem = enter();
	if (problem) {
		kvm_close();
		return problem;
	}
	hypercall(MB_HYPERCALL_CLAIM_TOKEN, &(union mb_arguments){ { 0 } }, &token);
	leave();
	*transport = (struct transport){ .arena = kvm_process_arena(),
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
	madvise(kvm_process_arena() + chunk * CHUNK_SIZE, CHUNK_SIZE, MADV_DONTNEED);
}

struct machine machine_kvm = {
	.attach = attach,
	.detach = detach,
	.enter = enter,
	.leave = leave,
	.hypercall = hypercall,
	.unpin = unpin,
};
