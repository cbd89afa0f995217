/*
 * A real machine preempts an MIEE whenever it likes, so the agent cannot make one run: it can only
 * find out that one did. If a probe is refused as BUSY before and after some operation, and CPU 1
 * made a single hypercall, then the MIEE ran throughout.
 */
#include "calls.h"

#include "mix.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#define PATIENCE_SECONDS 30
#define SPINS_BEFORE_YIELDING 10000
#define LONGEST_LAG_BITS 16
#define FLAG_TRAP 0x100UL
#define REGISTER_COUNT (sizeof(struct mb_registers) / sizeof(uint64_t))

static time_t seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

static void scramble(void *bytes, size_t size, uint64_t *state)
{
	for (size_t at = 0; at < size; at += sizeof(*state)) {
		*state = mix(*state, MB_MIX_MULTIPLIER);
		memcpy((uint8_t *)bytes + at, state, sizeof(*state));
	}
}

static struct target_call prepare(const struct mb_wire_call *wire)
{
	struct target_call call = { .process = wire->process,
				    .cpu = wire->cpu,
				    .seed = wire->seed,
				    .persist = wire->persist };
	struct target_context *context = &call.context;
	struct mb_registers *registers = &context->registers;
	uint64_t state = wire->seed;

	scramble(registers, sizeof(*registers), &state);
	scramble(context->vector, sizeof(context->vector), &state);
	context->fs = MB_WINDOW_END + (state & 0xfffff);
	context->gs = MB_WINDOW_END + (state >> 44);
	registers->rip &= MB_ADDRESS_MASK;
	registers->rflags = (registers->rflags & MB_FLAGS_USER & ~FLAG_TRAP) | MB_FLAGS_FIXED;
	registers->rax = wire->number;
	registers->rdi = wire->arguments[0];
	registers->rsi = wire->arguments[1];
	registers->rdx = wire->arguments[2];
	registers->r10 = wire->arguments[3];
	registers->r8 = wire->arguments[4];
	registers->r9 = wire->arguments[5];
	return call;
}

static struct mb_wire_outcome outcome_of(const struct mb_wire_call *wire,
					 const struct target_context *after)
{
	struct target_context before = prepare(wire).context;
	const struct mb_registers *got = &after->registers;
	struct mb_wire_outcome outcome = {
		got->rax, { got->rdi, got->rsi, got->rdx, got->r10 }, after->changed, 0
	};
	uint64_t old[REGISTER_COUNT];
	uint64_t new[REGISTER_COUNT];

	before.registers.rax = got->rax;
	before.registers.rdi = got->rdi;
	before.registers.rsi = got->rsi;
	before.registers.rdx = got->rdx;
	before.registers.r10 = got->r10;
	memcpy(old, &before.registers, sizeof(old));
	memcpy(new, got, sizeof(new));
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		outcome.changed |= (uint32_t)(old[i] != new[i]) << i;
	if (before.fs != after->fs || before.gs != after->gs)
		outcome.changed |= MB_WIRE_CHANGE_SEGMENTS;
	if (memcmp(before.vector, after->vector, sizeof(before.vector)) != 0)
		outcome.changed |= MB_WIRE_CHANGE_VECTOR;
	return outcome;
}

static struct mb_wire_outcome make_once(const struct target *target,
					const struct mb_wire_call *wire)
{
	struct target_call call = prepare(wire);

	target->hypercall(&call);
	return outcome_of(wire, &call.context);
}

/* A stop that differs from a plain preemption in any register is left for the suite to see. */
static bool only_preempted(const struct mb_wire_call *wire, const struct mb_wire_outcome *outcome)
{
	bool enters = wire->number == MB_HYPERCALL_START || wire->number == MB_HYPERCALL_RESUME ||
		      wire->number == MB_HYPERCALL_REPLY;

	return enters && outcome->status == MB_STATUS_OK && !outcome->changed &&
	       outcome->results[0] == MB_STOP_PREEMPTED && outcome->results[1] == 0 &&
	       outcome->results[2] == wire->arguments[2] &&
	       outcome->results[3] == wire->arguments[3];
}

/* `began_ns` is the exact time before the call that gave `outcome`, or zero. */
static struct mb_wire_outcome persist(const struct target *target, const struct mb_wire_call *call,
				      struct mb_wire_outcome outcome, uint64_t began_ns)
{
	struct mb_wire_call next = *call;
	time_t deadline = 0;

	/* Where time is exact, a run in which none has passed did not use its slice. */
	while ((call->persist || (began_ns && target->clock_ns() == began_ns)) &&
	       only_preempted(&next, &outcome)) {
		if (!deadline)
			deadline = seconds() + PATIENCE_SECONDS;
		else if (seconds() > deadline)
			break;
		next.number = MB_HYPERCALL_RESUME;
		next.seed++;
		outcome = make_once(target, &next);
	}
	return outcome;
}

struct mb_wire_outcome calls_make(const struct target *target, const struct mb_wire_call *call)
{
	const bool is_exact = target->capabilities & MB_CAPABILITY_EXACT_TIME;
	const uint64_t began_ns = is_exact ? target->clock_ns() : 0;

	return persist(target, call, make_once(target, call), began_ns);
}

struct mb_wire_outcome calls_plain(const struct target *target, const struct mb_wire_call *wire)
{
	struct target_call call = prepare(wire);
	const struct mb_registers *got = &call.context.registers;

	call.plain = true;
	target->hypercall(&call);
	return (struct mb_wire_outcome){ .status = got->rax,
					 .results = { got->rdi, got->rsi, got->rdx, got->r10 } };
}

void agent_meet(_Atomic unsigned *arrivals, const struct target_call *call)
{
	const unsigned both = (atomic_fetch_add(arrivals, 1) | 1) + 1;

	for (unsigned spins = 1; *arrivals != both; spins++) {
		if (spins % SPINS_BEFORE_YIELDING == 0)
			sched_yield();
	}
	for (volatile unsigned left = (call->seed >> 8) % (1U << call->seed % LONGEST_LAG_BITS);
	     left > 0; left--)
		continue;
}

void calls_race(const struct target *target, const struct mb_wire_call wires[MB_CPUS],
		struct mb_wire_outcome outcomes[MB_CPUS])
{
	struct target_call calls[MB_CPUS] = { prepare(&wires[0]), prepare(&wires[1]) };

	calls[0].races = calls[1].races = true;
	if (target->race) {
		target->race(calls);
	} else {
		target->begin(&calls[1]);
		target->hypercall(&calls[0]);
		target->finish();
	}
	for (unsigned cpu = 0; cpu < MB_CPUS; cpu++)
		outcomes[cpu] = persist(target, &wires[cpu],
					outcome_of(&wires[cpu], &calls[cpu].context), 0);
}

uint32_t calls_probe(const struct target *target, const struct mb_wire_probe *probe)
{
	struct mb_wire_call call = {
		.process = probe->process,
		.number = probe->number,
		.arguments = { probe->handle[0], probe->handle[1] },
	};

	return calls_plain(target, &call).status;
}

static bool is_running(const struct target *target, const struct mb_wire_call *resume)
{
	struct mb_wire_probe probe = { resume->process,
				       MB_HYPERCALL_RESUME,
				       { resume->arguments[0], resume->arguments[1] } };

	return calls_probe(target, &probe) == MB_STATUS_BUSY;
}

static bool await_running(const struct target *target, const struct mb_wire_call *resume,
			  time_t deadline)
{
	while (!is_running(target, resume)) {
		if (target->returned() || seconds() > deadline)
			return false;
		sched_yield();
	}
	return true;
}

struct mb_wire_outcome calls_during(const struct target *target, const struct mb_wire_call *resume,
				    bool (*other)(void *), void *argument)
{
	time_t deadline = seconds() + PATIENCE_SECONDS;

	do {
		struct target_call call = prepare(resume);
		bool repeatable = true;
		bool overlapped = false;

		target->begin(&call);
		bool began = await_running(target, resume, deadline);

		if (began) {
			repeatable = other(argument);
			overlapped = is_running(target, resume);
		}
		target->finish();
		struct mb_wire_outcome outcome = outcome_of(resume, &call.context);

		if (overlapped || !only_preempted(resume, &outcome))
			return outcome;
		if (!repeatable) {
			outcome.raced = 1;
			return outcome;
		}
	} while (seconds() <= deadline);
	agent_fail("no probe from CPU 0 was refused as BUSY while the MIEE ran on CPU 1");
}
