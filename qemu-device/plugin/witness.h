/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A TCG plugin that counts instructions by world and audits what MIEEs touch.
 *
 * It asks the monitor nothing, and shares only the interface tables with it. What it knows comes
 * from the instructions that the vCPUs execute, their registers, and QEMU's MMU.
 */
#ifndef QEMU_DEVICE_WITNESS_H
#define QEMU_DEVICE_WITNESS_H

#include <qemu/qemu-plugin.h>

#include <minibox/hypercalls.h>

enum world {
	WORLD_OS,
	WORLD_MIEE,
	/* A hypervisor that runs on the vCPUs. The device executes no guest instructions. */
	WORLD_MONITOR,
	WORLD_NONE,
};

enum access {
	ACCESS_READ,
	ACCESS_WRITE,
	ACCESS_FETCH,
};

/* The registers of a hypercall, before or after it. */
struct words {
	uint64_t rax;
	uint64_t at[MB_ARGUMENT_WORDS];
};

/* owners.c: which MIEE owns a page, as far as the OS's hypercalls and their answers show. */

/* An MIEE, numbered from 1 in the order of creation. */
typedef uint32_t miee_id;
#define NO_MIEE 0U

bool owners_create(unsigned vcpus);
/* The OS makes a hypercall. Returns the MIEE whose handle it gave. */
miee_id owners_see_call(unsigned vcpu, const struct words *call);
void owners_see_answer(unsigned vcpu, const struct words *answer);
bool owners_allow(miee_id miee, uint64_t frame);
/* Whether the frame is among the shared pages of the MIEE that this vCPU runs. */
bool owners_share(unsigned vcpu, uint64_t frame);

/* report.c: the findings. Any vCPU may add to them. */

/* A time that one vCPU spent in one world. */
struct stay {
	enum world from;
	enum world world;
	enum world to;
	/* The number of the hypercall that led there, or zero. */
	uint32_t call;
};

struct violation {
	unsigned vcpu;
	miee_id miee;
	enum access access;
	uint64_t instruction;
	uint64_t address;
	uint64_t frame;
};

bool report_open(const char *path);
void report_stay(struct stay stay, uint64_t instructions);
void report_hypercall(uint32_t number);
void report_violation(struct violation violation);
void report_write(uint64_t audited);

#endif
