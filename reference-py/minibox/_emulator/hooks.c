/*
 * Unicorn's hooks, in C because they run for every block and every system call.
 *
 * The library is reached through pointers that _engine.py fills in, so this file needs neither its
 * headers nor its symbols. The numbers and the structure below are repeated there.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

enum {
	/* Values from 0 to 255 are interrupt vectors. */
	EVENT_PROTECTION = 13,
	EVENT_NONE = -1,
	EVENT_DEADLINE = -2,
	EVENT_ABORTED = -3,
	BLOCKS_PER_CLOCK_READ = 2048,
};

struct hooks {
	void *engine;
	int (*start)(void *engine, uint64_t begin, uint64_t until, uint64_t timeout,
		     uint64_t count);
	int (*stop)(void *engine);
	int (*read_batch)(void *engine, const int *names, void *const *values, int count);
	int (*write_batch)(void *engine, const int *names, void *const *values, int count);
	/* Every register of an MIEE, and where to keep each. */
	const int *names;
	void *const *values;
	const uint64_t *rip;
	uint64_t syscall_entry;
	uint64_t deadline_ns;
	uint64_t block_end;
	int count;
	/* RIP, RFLAGS, RCX and R11. */
	int syscall_names[4];
	int countdown;
	int event;
};

/* Unicorn may run on to the end of the block, so the registers are taken now. */
static void stop_with(struct hooks *hooks, int event)
{
	if (hooks->event != EVENT_NONE)
		return;
	hooks->event = event;
	hooks->read_batch(hooks->engine, hooks->names, hooks->values, hooks->count);
	hooks->stop(hooks->engine);
}

/* Apart, so that the hook of every block needs no stack frame. */
static __attribute__((noinline, cold)) void stop_if_late(struct hooks *hooks)
{
	struct timespec now;

	hooks->countdown = BLOCKS_PER_CLOCK_READ;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec < hooks->deadline_ns)
		return;
	if (hooks->event == EVENT_NONE)
		hooks->event = EVENT_DEADLINE;
	hooks->stop(hooks->engine);
}

/* Unicorn's own time-out stops it from another thread, which corrupts its state. */
void on_block(void *engine, uint64_t address, uint32_t size, struct hooks *hooks)
{
	(void)engine;
	hooks->block_end = address + size;
	if (--hooks->countdown <= 0)
		stop_if_late(hooks);
}

/*
 * Does what the instruction and the trampoline would. Unicorn adds its length to RIP afterwards.
 * Prefixes make that vary, but the instruction always ends its block.
 */
void on_syscall(void *engine, struct hooks *hooks)
{
	uint64_t rip = 0, rflags = 0, rcx, r11;
	void *const values[] = { &rip, &rflags, &rcx, &r11 };

	hooks->read_batch(engine, hooks->syscall_names, values, 2);
	rcx = hooks->block_end;
	r11 = rflags;
	rip = hooks->syscall_entry - (hooks->block_end - rip);
	hooks->write_batch(engine, hooks->syscall_names, values, 4);
}

void on_interrupt(void *engine, uint32_t vector, struct hooks *hooks)
{
	(void)engine;
	stop_with(hooks, (int)vector);
}

/* Unicorn lets ring 3 execute the next three. */

void on_sysenter(void *engine, struct hooks *hooks)
{
	on_interrupt(engine, EVENT_PROTECTION, hooks);
}

uint32_t on_in(void *engine, uint32_t port, int size, struct hooks *hooks)
{
	(void)port, (void)size;
	on_interrupt(engine, EVENT_PROTECTION, hooks);
	return 0;
}

void on_out(void *engine, uint32_t port, int size, uint32_t value, struct hooks *hooks)
{
	(void)port, (void)size, (void)value;
	on_interrupt(engine, EVENT_PROTECTION, hooks);
}

static _Thread_local sigjmp_buf *running;
static struct sigaction earlier;

static void on_abort(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (running && info->si_pid == getpid())
		siglongjmp(*running, 1);
	sigaction(number, &earlier, NULL);
	raise(number);
}

/* Unicorn calls abort() when it translates some invalid instructions, such as `lock bt %eax, %eax`.
 */
void catch_aborts(void)
{
	const struct sigaction catching = { .sa_sigaction = on_abort,
					    .sa_flags = SA_SIGINFO | SA_NODEFER };
	struct sigaction replaced;

	if (sigaction(SIGABRT, &catching, &replaced) == 0 && replaced.sa_sigaction != on_abort)
		earlier = replaced;
}

static int start(struct hooks *hooks)
{
	sigjmp_buf place;
	int error;

	if (sigsetjmp(place, 0)) {
		running = NULL;
		hooks->event = EVENT_ABORTED;
		return 0;
	}
	running = &place;
	error = hooks->start(hooks->engine, *hooks->rip, 0, 0, 0);
	running = NULL;
	return error;
}

/* Loads the registers, runs until an event and saves them. Returns Unicorn's error code. */
int run(struct hooks *hooks)
{
	int error;

	hooks->event = EVENT_NONE;
	hooks->countdown = BLOCKS_PER_CLOCK_READ;
	hooks->write_batch(hooks->engine, hooks->names, hooks->values, hooks->count);
	error = start(hooks);
	if (hooks->event < 0)
		hooks->read_batch(hooks->engine, hooks->names, hooks->values, hooks->count);
	return error;
}
