/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Switches a vCPU between the OS and an MIEE.
 *
 * Everything that a CPU reset would clear is exchanged as one block, so no register can be
 * forgotten. An MIEE's block starts as zeros: it has no IDT, no TSS and no MSR, and never leaves
 * ring 3. Both worlds share the vCPU's TLB, which each switch empties.
 */
#include "port.h"

#include "exec/cputlb.h"
#include "hw/boards.h"
#include "qemu/timer.h"
#include "tcg/helper-tcg.h"

#define STATE_SIZE offsetof(CPUX86State, end_reset_fields)

_Static_assert(offsetof(struct mb_registers, rip) == sizeof(((CPUX86State *)NULL)->regs),
	       "QEMU and the core both keep registers in the order of their numbers");

static struct slot {
	struct paddr root;
	/* Whether the MIEE has run, and so has a state. */
	bool saved;
	CPUX86State state;
} slots[MB_SLOTS];

/* By the index of the vCPU, with room for those that may be plugged in later. */
static struct world *worlds;
static unsigned world_count;

struct world *world_of(CPUState *cpu)
{
	return &worlds[cpu->cpu_index];
}

static CPUState *cpu_of(struct world *world)
{
	return qemu_get_cpu((int)(world - worlds));
}

static void report_timer(void *opaque)
{
	struct world *world = opaque;

	if (world->in_miee)
		cpu_interrupt(cpu_of(world), CPU_INTERRUPT_MINIBOX);
}

void world_create(void)
{
	world_count = MACHINE(qdev_get_machine())->smp.max_cpus;
	worlds = g_new0(struct world, world_count);
	for (unsigned i = 0; i < world_count; i++)
		worlds[i].timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, report_timer, &worlds[i]);
}

void world_reset(void)
{
	for (unsigned i = 0; i < world_count; i++)
		worlds[i] = (struct world){ .timer = worlds[i].timer };
}

void world_store(CPUState *cpu)
{
	struct world *world = world_of(cpu);
	struct mb_registers *registers = world->in_miee ? &world->core.miee : &world->core.os;
	CPUX86State *env = cpu_env(cpu);

	memcpy(registers, env->regs, sizeof(env->regs));
	registers->rip = env->eip;
	registers->rflags = cpu_compute_eflags(env);
}

void world_load(CPUState *cpu, enum core_next next)
{
	struct world *world = world_of(cpu);
	CPUX86State *env = cpu_env(cpu);

	if (next == CORE_RUN_OS) {
		memcpy(env->regs, &world->core.os, sizeof(env->regs));
		return;
	}
	memcpy(env->regs, &world->core.miee, sizeof(env->regs));
	env->eip = world->core.miee.rip;
	cpu_load_eflags(env, (int)((world->core.miee.rflags & MB_FLAGS_USER) | MB_FLAGS_FIXED),
			TF_MASK | IF_MASK | NT_MASK | RF_MASK | AC_MASK | ID_MASK);
	/* Moving a timer wakes QEMU's main thread, so one that is too early is left to fire. */
	timer_mod_anticipate_ns(world->timer, (int64_t)MIN(world->core.deadline_ns, INT64_MAX));
}

/* A reset comes from the main thread, with every vCPU paused. */
static void require_still(CPUState *cpu)
{
	if (current_cpu && current_cpu != cpu && !cpu_in_exclusive_context(current_cpu))
		platform_panic("a vCPU lost pages while it was running");
}

void world_flush(unsigned domain)
{
	CPUState *cpu;

	CPU_FOREACH(cpu)
	{
		struct world *world = world_of(cpu);

		if (domain == (world->in_miee ? world->slot : DOMAIN_OS)) {
			require_still(cpu);
			tlb_flush(cpu);
		}
	}
}

bool platform_miee_create(unsigned slot G_GNUC_UNUSED)
{
	return true;
}

uint64_t platform_miee_prepare(unsigned slot, struct paddr root, struct miee_address syscall_entry)
{
	slots[slot].root = root;
	paging_write_port_page(slot, syscall_entry);
	return 0;
}

void platform_miee_destroy(unsigned slot)
{
	memset(&slots[slot], 0, sizeof(slots[slot]));
	paging_forget_shared(slot);
}

static void reset_vector_state(CPUX86State *env)
{
	cpu_init_fp_statuses(env);
	memset(env->fptags, 1, sizeof(env->fptags));
	cpu_set_fpuc(env, 0x37f);
	cpu_set_mxcsr(env, 0x1f80);
	env->xcr0 = XSTATE_FP_MASK | XSTATE_SSE_MASK;
	if (env->features[FEAT_1_ECX] & CPUID_EXT_AVX)
		env->xcr0 |= XSTATE_YMM_MASK;
}

static void load_first_state(CPUX86State *env, struct paddr root)
{
	const uint32_t segment =
		DESC_G_MASK | DESC_P_MASK | DESC_S_MASK | DESC_A_MASK | 3 << DESC_DPL_SHIFT;
	uint32_t cr4 = CR4_PAE_MASK | CR4_OSFXSR_MASK | CR4_OSXMMEXCPT_MASK;

	if (env->features[FEAT_1_ECX] & CPUID_EXT_XSAVE)
		cr4 |= CR4_OSXSAVE_MASK;
	if (env->features[FEAT_7_0_EBX] & CPUID_7_0_EBX_FSGSBASE)
		cr4 |= CR4_FSGSBASE_MASK;

	memset(env, 0, STATE_SIZE);
	reset_vector_state(env);
	env->old_exception = -1;
	env->dr[6] = DR6_FIXED_1;
	env->dr[7] = DR7_FIXED_1;
	env->cr[3] = root.value;
	cpu_load_efer(env, MSR_EFER_LME | MSR_EFER_NXE);
	cpu_x86_update_cr4(env, cr4);
	cpu_x86_update_cr0(env,
			   CR0_PE_MASK | CR0_MP_MASK | CR0_NE_MASK | CR0_WP_MASK | CR0_PG_MASK);
	env->gdt.base = PAGING_GDT_ADDRESS;
	env->gdt.limit = PAGING_CODE_SELECTOR | 7;
	cpu_x86_load_seg_cache(env, R_CS, PAGING_CODE_SELECTOR, 0, UINT32_MAX,
			       segment | DESC_CS_MASK | DESC_R_MASK | DESC_L_MASK);
	cpu_x86_load_seg_cache(env, R_SS, PAGING_DATA_SELECTOR, 0, UINT32_MAX,
			       segment | DESC_B_MASK | DESC_W_MASK);
}

void platform_enter(struct core_cpu *core, unsigned slot)
{
	struct world *world = container_of(core, struct world, core);
	CPUState *cpu = cpu_of(world);
	CPUX86State *env = cpu_env(cpu);

	/* TCG keeps breakpoints and watchpoints in lists, outside the block. */
	world->os_dr7 = env->dr[7];
	cpu_x86_update_dr7(env, 0);
	memcpy(&world->os, env, STATE_SIZE);
	if (slots[slot].saved)
		memcpy(env, &slots[slot].state, STATE_SIZE);
	else
		load_first_state(env, slots[slot].root);
	env->a20_mask = world->os.a20_mask;
	world->slot = slot;
	world->in_miee = true;
	tlb_flush(cpu);
}

void platform_leave(struct core_cpu *core, bool keep)
{
	struct world *world = container_of(core, struct world, core);
	CPUState *cpu = cpu_of(world);
	CPUX86State *env = cpu_env(cpu);

	if (keep) {
		memcpy(&slots[world->slot].state, env, STATE_SIZE);
		slots[world->slot].saved = true;
	}
	/* The chipset drives this line, at any time. */
	world->os.a20_mask = env->a20_mask;
	memcpy(env, &world->os, STATE_SIZE);
	cpu_x86_update_dr7(env, world->os_dr7);
	world->in_miee = false;
	world->stopped = false;
	tlb_flush(cpu);
}

void platform_set_tls(struct core_cpu *core, uint64_t fs, uint64_t gs)
{
	CPUX86State *env = cpu_env(cpu_of(container_of(core, struct world, core)));

	env->segs[R_FS].base = fs;
	env->segs[R_GS].base = gs;
}

void platform_stop(struct core_cpu *core)
{
	struct world *world = container_of(core, struct world, core);
	CPUState *cpu = cpu_of(world);

	require_still(cpu);
	/* TCG may yet try an atomic instruction before it sees the request. That finds no memory.
	 */
	world->stopped = true;
	tlb_flush(cpu);
	cpu_interrupt(cpu, CPU_INTERRUPT_MINIBOX);
}
