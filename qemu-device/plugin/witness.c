/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Follows each vCPU from world to world.
 *
 * A block of code belongs to the world in which it was translated:
 *   - the monitor's, if it lies in the physical range that the user named;
 *   - an MIEE's, if the OS has asked to run one and the vCPU has other page tables than the asker;
 *   - else the OS's.
 * Each block compares that with the world of the block before, inline, so only a switch costs a
 * call. The first block of the OS after a hypercall shows the answer, even if it is an interrupt
 * handler's, for an interrupt changes no general register.
 */
#include "witness.h"
#include "probe.h"

#include <errno.h>
#include <stdio.h>

#define CR0_PAGING (1UL << 31)
/* An x86 physical address has 52 bits. A machine may use the others to choose among its views. */
#define FRAME_MASK 0x000ffffffffff000UL
/* The numbers from MB_HYPERCALL_BASE that are counted apart. All others count as OTHER_CALL. */
#define CALL_NUMBERS 0x200
#define OTHER_CALL 1

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

enum {
	RAX,
	ARGUMENTS,
	CR0 = ARGUMENTS + MB_ARGUMENT_WORDS,
	CR3,
	REGISTER_COUNT
};

static const char *const register_names[REGISTER_COUNT] = { "rax", "rdi", "rsi", "rdx", "r10",
							    "r8",  "r9",  "cr0", "cr3" };

struct vcpu {
	/* Translated code uses these two. After a hypercall, no world is expected. */
	uint64_t expected;
	uint64_t instructions;

	struct stay stay;
	/* The hypercall that was the last instruction, or zero. */
	uint32_t call;
	/* About the OS's last hypercall. */
	bool unanswered;
	bool entering;
	uint64_t caller_cr3;
	miee_id miee;

	uint64_t audited;
	struct qemu_plugin_register *registers[REGISTER_COUNT];
	GByteArray *scratch;
};

/* The part of a block that lies in one page. */
struct fetch {
	uint64_t address;
	uint64_t frame;
};

static struct qemu_plugin_scoreboard *vcpus;
static uint64_t monitor_start, monitor_end;
static bool auditing = true;
/* What the blocks of MIEEs point to, until QEMU drops all blocks. */
static GMutex fetches_lock;
static GPtrArray *fetches;

#define FIELD(name) qemu_plugin_scoreboard_u64_in_struct(vcpus, struct vcpu, name)

static struct vcpu *vcpu_at(unsigned index)
{
	return qemu_plugin_scoreboard_find(vcpus, index);
}

static uint64_t read_register(struct vcpu *vcpu, unsigned which)
{
	uint64_t value = 0;

	g_byte_array_set_size(vcpu->scratch, 0);
	qemu_plugin_read_register(vcpu->registers[which], vcpu->scratch);
	memcpy(&value, vcpu->scratch->data, MIN(vcpu->scratch->len, sizeof(value)));
	return value;
}

static struct words read_words(struct vcpu *vcpu)
{
	struct words words = { .rax = read_register(vcpu, RAX) };

	for (unsigned i = 0; i < MB_ARGUMENT_WORDS; i++)
		words.at[i] = read_register(vcpu, ARGUMENTS + i);
	return words;
}

/* After INIT or a reset the vCPU has other page tables too, but paging is off. */
static bool runs_miee(struct vcpu *vcpu)
{
	return vcpu->entering && read_register(vcpu, CR3) != vcpu->caller_cr3 &&
	       read_register(vcpu, CR0) & CR0_PAGING;
}

static void end_stay(struct vcpu *vcpu, enum world next)
{
	vcpu->stay.to = next;
	report_stay(vcpu->stay, vcpu->instructions);
	vcpu->stay = (struct stay){ .from = vcpu->stay.world, .world = next, .call = vcpu->call };
	vcpu->instructions = 0;
}

static void arrive(unsigned index, enum world world)
{
	struct vcpu *vcpu = vcpu_at(index);

	if (world != vcpu->stay.world)
		end_stay(vcpu, world);
	vcpu->expected = world;
	vcpu->call = 0;
}

static void on_monitor_block(unsigned index, void *address G_GNUC_UNUSED)
{
	arrive(index, WORLD_MONITOR);
}

static void on_miee_block(unsigned index, void *address G_GNUC_UNUSED)
{
	arrive(index, WORLD_MIEE);
}

static void on_os_block(unsigned index, void *address)
{
	struct vcpu *vcpu = vcpu_at(index);

	if (runs_miee(vcpu)) {
		uint64_t at = (uintptr_t)address;

		report_violation((struct violation){ index, vcpu->miee, ACCESS_FETCH, at, at,
						     minibox_probe_fetch(at) & FRAME_MASK });
	} else if (vcpu->unanswered) {
		struct words answer = read_words(vcpu);

		owners_see_answer(index, &answer);
		vcpu->unanswered = vcpu->entering = false;
		vcpu->miee = NO_MIEE;
	}
	arrive(index, WORLD_OS);
}

static void on_hypercall(unsigned index, void *data G_GNUC_UNUSED)
{
	struct vcpu *vcpu = vcpu_at(index);
	struct words call = read_words(vcpu);

	vcpu->call = call.rax - MB_HYPERCALL_BASE < CALL_NUMBERS ? call.rax : OTHER_CALL;
	vcpu->expected = WORLD_NONE;
	report_hypercall(vcpu->call);
	if (vcpu->stay.world != WORLD_OS)
		return;

	miee_id miee = owners_see_call(index, &call);

	vcpu->unanswered = true;
	vcpu->entering = call.rax == MB_HYPERCALL_START || call.rax == MB_HYPERCALL_RESUME ||
			 call.rax == MB_HYPERCALL_REPLY;
	vcpu->miee = vcpu->entering ? miee : NO_MIEE;
	vcpu->caller_cr3 = read_register(vcpu, CR3);
}

static void audit(unsigned index, enum access access, uint64_t instruction, uint64_t address,
		  uint64_t frame)
{
	struct vcpu *vcpu = vcpu_at(index);

	vcpu->audited++;
	/* Above MB_MIEE_END are the port's pages, which only the port's code may write. */
	if (address >= MB_MIEE_END && (access != ACCESS_WRITE || instruction >= MB_MIEE_END))
		return;
	if (!owners_allow(vcpu->miee, frame & FRAME_MASK) &&
	    (access == ACCESS_FETCH || !owners_share(index, frame & FRAME_MASK)))
		report_violation((struct violation){ index, vcpu->miee, access, instruction,
						     address, frame & FRAME_MASK });
}

static void on_fetch(unsigned index, void *data)
{
	const struct fetch *fetch = data;

	audit(index, ACCESS_FETCH, fetch->address, fetch->address, fetch->frame);
}

static void audit_byte(unsigned index, qemu_plugin_meminfo_t info, uint64_t address,
		       uint64_t instruction)
{
	audit(index, qemu_plugin_mem_is_store(info) ? ACCESS_WRITE : ACCESS_READ, instruction,
	      address, qemu_plugin_hwaddr_phys_addr(qemu_plugin_get_hwaddr(info, address)));
}

static void on_access(unsigned index, qemu_plugin_meminfo_t info, uint64_t address,
		      void *instruction)
{
	uint64_t last = address + (1U << qemu_plugin_mem_size_shift(info)) - 1;

	audit_byte(index, info, address, (uintptr_t)instruction);
	if (last / MB_PAGE_SIZE != address / MB_PAGE_SIZE)
		audit_byte(index, info, last, (uintptr_t)instruction);
}

static void audit_fetch(struct qemu_plugin_tb *block, uint64_t address)
{
	struct fetch *fetch = g_new(struct fetch, 1);

	*fetch = (struct fetch){ address, minibox_probe_fetch(address) };
	g_mutex_lock(&fetches_lock);
	g_ptr_array_add(fetches, fetch);
	g_mutex_unlock(&fetches_lock);
	qemu_plugin_register_vcpu_tb_exec_cb(block, on_fetch, QEMU_PLUGIN_CB_NO_REGS, fetch);
}

static void on_blocks_dropped(qemu_plugin_id_t id G_GNUC_UNUSED)
{
	g_ptr_array_set_size(fetches, 0);
}

static void audit_block(struct qemu_plugin_tb *block)
{
	uint64_t start = qemu_plugin_tb_vaddr(block);
	uint64_t last = start;

	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, i);
		uint64_t address = qemu_plugin_insn_vaddr(instruction);

		qemu_plugin_register_vcpu_mem_cb(instruction, on_access, QEMU_PLUGIN_CB_NO_REGS,
						 QEMU_PLUGIN_MEM_RW, (void *)address);
		last = address + qemu_plugin_insn_size(instruction) - 1;
	}
	audit_fetch(block, start);
	if (last / MB_PAGE_SIZE != start / MB_PAGE_SIZE)
		audit_fetch(block, last);
}

static bool is_hypercall(const struct qemu_plugin_insn *instruction)
{
	uint8_t code[3];

	return qemu_plugin_insn_data(instruction, code, sizeof(code)) == sizeof(code) &&
	       code[0] == 0x0f && code[1] == 0x01 && (code[2] == 0xc1 || code[2] == 0xd9);
}

static enum world world_of_block(uint64_t address)
{
	if (monitor_end) {
		uint64_t frame = minibox_probe_fetch(address);

		if (frame >= monitor_start && frame < monitor_end)
			return WORLD_MONITOR;
	}
	return runs_miee(vcpu_at(minibox_probe_vcpu())) ? WORLD_MIEE : WORLD_OS;
}

static void on_translation(qemu_plugin_id_t id G_GNUC_UNUSED, struct qemu_plugin_tb *block)
{
	static const qemu_plugin_vcpu_udata_cb_t on_arrival[] = {
		[WORLD_OS] = on_os_block,
		[WORLD_MIEE] = on_miee_block,
		[WORLD_MONITOR] = on_monitor_block,
	};
	uint64_t address = qemu_plugin_tb_vaddr(block);
	enum world world = world_of_block(address);

	qemu_plugin_register_vcpu_tb_exec_cond_cb(block, on_arrival[world], QEMU_PLUGIN_CB_R_REGS,
						  QEMU_PLUGIN_COND_NE, FIELD(expected), world,
						  (void *)address);
	if (world == WORLD_MIEE && auditing)
		audit_block(block);
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, i);

		/* One by one, since a fault can end a block early. */
		qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
			instruction, QEMU_PLUGIN_INLINE_ADD_U64, FIELD(instructions), 1);
		if (is_hypercall(instruction))
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_hypercall,
							       QEMU_PLUGIN_CB_R_REGS, NULL);
	}
}

static void on_vcpu(qemu_plugin_id_t id G_GNUC_UNUSED, unsigned index)
{
	g_autoptr(GArray) all = qemu_plugin_get_registers();
	struct vcpu *vcpu = vcpu_at(index);

	vcpu->stay.from = WORLD_NONE;
	if (!vcpu->scratch)
		vcpu->scratch = g_byte_array_new();
	for (guint i = 0; i < all->len; i++) {
		qemu_plugin_reg_descriptor *found =
			&g_array_index(all, qemu_plugin_reg_descriptor, i);

		for (unsigned which = 0; which < REGISTER_COUNT; which++) {
			if (g_str_equal(found->name, register_names[which]))
				vcpu->registers[which] = found->handle;
		}
	}
}

static void on_end(qemu_plugin_id_t id G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	for (int index = 0; index < qemu_plugin_num_vcpus(); index++)
		end_stay(vcpu_at(index), WORLD_NONE);
	report_write(qemu_plugin_u64_sum(FIELD(audited)));
}

static bool parse_monitor(const char *range)
{
	char *end;

	monitor_start = g_ascii_strtoull(range, &end, 0);
	if (*end != '-')
		return false;
	monitor_end = g_ascii_strtoull(end + 1, &end, 0);
	return !*end && monitor_start < monitor_end;
}

static int refuse(const char *reason, const char *detail)
{
	fprintf(stderr, "minibox witness: %s: %s\n", reason, detail);
	return -1;
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info, int argc,
					   char **argv)
{
	const char *path = NULL;

	for (int i = 0; i < argc; i++) {
		const char *value = strchr(argv[i], '=') + 1;
		bool valid = false;

		if (g_str_has_prefix(argv[i], "report="))
			valid = (path = value);
		else if (g_str_has_prefix(argv[i], "audit="))
			valid = qemu_plugin_bool_parse("audit", value, &auditing);
		else if (g_str_has_prefix(argv[i], "monitor="))
			valid = parse_monitor(value);
		if (!valid)
			return refuse("expected report=FILE, audit=off or monitor=START-END",
				      argv[i]);
	}
	if (!path)
		return refuse("an option is missing", "report=FILE");
	if (!report_open(path))
		return refuse(path, strerror(errno));
	if (!owners_create(info->system.max_vcpus))
		return refuse("cannot reserve the table of owners", strerror(errno));

	vcpus = qemu_plugin_scoreboard_new(sizeof(struct vcpu));
	fetches = g_ptr_array_new_with_free_func(g_free);
	qemu_plugin_register_vcpu_init_cb(id, on_vcpu);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	qemu_plugin_register_flush_cb(id, on_blocks_dropped);
	qemu_plugin_register_atexit_cb(id, on_end, NULL);
	return 0;
}
