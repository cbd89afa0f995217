/* The KVM port with real guest code: what its CPU does, which no simulation shows. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "host/test_rig.h"
#include "kvm.h"
#include "layout.h"

/* Where a case's own instructions go in the code page. */
#define SNIPPET 0x800
#define FLAG_CARRY 0x1
#define FLAG_DIRECTION 0x400

extern const uint8_t test_code[], test_code_end[], test_write_after_protect[],
	test_read_after_unmap[], test_read_after_move[], test_remap[], test_system_call[],
	test_thread_pointer[], test_vectors[], test_ticks[], test_spin[];

static const struct core_range ram = { .pages = RIG_PAGES };
static const struct kvm_config config = { .pages = RIG_PAGES, .ram = &ram, .ram_count = 1 };
static _Thread_local struct kvm_cpu *cpu;

uint64_t rig_read_word(uint64_t physical)
{
	return *(uint64_t *)(kvm_memory() + physical);
}

void rig_write_word(uint64_t physical, uint64_t value)
{
	*(uint64_t *)(kvm_memory() + physical) = value;
}

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	struct mb_registers registers = { 0 };

	rig_load_call(&registers, number, arguments);
	kvm_hypercall(cpu, rig_caller, &registers);
	return rig_take_results(&registers, results);
}

static void boot(void)
{
	EXPECT(kvm_open(&config), NULL);
	EXPECT(kvm_cpu_open(&cpu), NULL);
	rig_begin();
}

static uint64_t offset_of(const uint8_t *routine)
{
	return (uintptr_t)routine - (uintptr_t)test_code;
}

static struct rig_box build(unsigned number, uint64_t start, const void *snippet, size_t size)
{
	struct rig_box box = rig_place(number);

	memcpy(kvm_memory() + box.code, test_code, offset_of(test_code_end));
	memcpy(kvm_memory() + box.code + SNIPPET, snippet, size);
	rig_write_word(box.data, start);
	rig_build(&box, 1);
	return box;
}

/* Run a new box, or reply to its last frame, until it sends a frame. */
static struct mb_frame next_frame(const struct rig_box *box)
{
	struct mb_frame frame;
	uint64_t stop;
	uint64_t value;

	if (mb_start(box->handle, box->buffer, 1, 0, &stop, &value) != MB_STATUS_OK)
		OK(mb_reply(box->handle, box->buffer, 1, &stop, &value));
	while (stop == MB_STOP_PREEMPTED)
		OK(mb_resume(box->handle, box->buffer, 1, &stop, &value));
	EXPECT(stop, MB_STOP_CALLED);
	memcpy(&frame, kvm_memory() + box->buffer + sizeof(struct mb_call_record), sizeof(frame));
	return frame;
}

static struct mb_frame first_frame(uint64_t start, const void *snippet, size_t size)
{
	struct rig_box box = build(0, start, snippet, size);
	struct mb_frame frame = next_frame(&box);

	rig_destroy(&box);
	return frame;
}

static struct mb_frame run(const uint8_t *routine)
{
	return first_frame(offset_of(routine), "", 0);
}

#define FAULT(code, vector, past) \
	{ \
		code, sizeof(code) - 1, MB_VECTOR_##vector, past \
	}

static void forbidden_instructions_fault_as_under_linux(void)
{
	static const struct {
		const char *code;
		size_t size;
		uint32_t vector;
		/* How far RIP has moved. */
		uint64_t past;
	} faults[] = {
		FAULT("\x0f\x0b", OPCODE, 0),		  /* ud2 */
		FAULT("\xf4", PROTECTION, 0),		  /* hlt */
		FAULT("\xfa", PROTECTION, 0),		  /* cli */
		FAULT("\xe4\x10", PROTECTION, 0),	  /* in */
		FAULT("\xe6\x10", PROTECTION, 0),	  /* out */
		FAULT("\x6e", PROTECTION, 0),		  /* outsb */
		FAULT("\x0f\x32", PROTECTION, 0),	  /* rdmsr */
		FAULT("\xcd\x80", PROTECTION, 0),	  /* int 0x80 */
		FAULT("\x66\x48\xcd\x21", PROTECTION, 0), /* int 0x21, with prefixes */
		FAULT("\xcc", BREAKPOINT, 1),		  /* int3 */
		FAULT("\xcd\x03", BREAKPOINT, 2),	  /* int 3 */
		FAULT("\xcd\x04", OVERFLOW, 2),		  /* int 4 */
		FAULT("\xf1", DEBUG, 1),		  /* int1 */
		FAULT("\xf7\xf1", DIVIDE, 0),		  /* div %ecx */
		FAULT("\x88\x01", PAGE, 0),		  /* mov %al, (%rcx) */
		FAULT("\xcd\x0e", PROTECTION, 0), /* int 14, which must not pass for a page fault */
	};

	boot();
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++) {
		struct mb_frame frame = first_frame(SNIPPET, faults[i].code, faults[i].size);

		fprintf(stderr, "row %zu\n", i);
		EXPECT(frame.vector, faults[i].vector);
		EXPECT(frame.registers.rip, RIG_CODE + SNIPPET + faults[i].past);
	}
}

/* KVM itself refuses this vendor's instruction in ring 3, as it does for Linux's processes. */
static void hypercall_instructions_reach_nothing(void)
{
	static const char *const codes[] = { "\x0f\x01\xc1\xcc", "\x0f\x01\xd9\xcc" };

	boot();
	for (size_t i = 0; i < 2; i++) {
		struct mb_frame frame = first_frame(SNIPPET, codes[i], strlen(codes[i]));
		bool refused = frame.vector == MB_VECTOR_BREAKPOINT;

		EXPECT(frame.vector, refused ? MB_VECTOR_BREAKPOINT : MB_VECTOR_OPCODE);
		EXPECT(frame.registers.rax, refused ? UINT64_MAX : RIG_CODE + SNIPPET);
	}
}

static void the_ports_pages_look_unmapped(void)
{
	static const uint64_t offsets[] = { 0x80,	   PORT_PROBE,	   PORT_SYSCALL_ENTRY,
					    PORT_DOORBELL, PORT_HALTS + 6, PORT_SYSCALL,
					    PORT_IDT,	   PORT_TABLES };

	boot();
	for (size_t i = 0; i < sizeof(offsets) / sizeof(offsets[0]); i++) {
		uint64_t address = MB_MIEE_END + offsets[i];
		/* movabs %al, address */
		uint8_t store[1 + sizeof(address)] = { 0xa2 };
		struct mb_frame frame = first_frame(address - RIG_CODE, "", 0);

		EXPECT(frame.vector, MB_VECTOR_PAGE);
		EXPECT(frame.address, address);
		EXPECT(frame.registers.rip, address);

		memcpy(store + 1, &address, sizeof(address));
		frame = first_frame(SNIPPET, store, sizeof(store));
		EXPECT(frame.vector, MB_VECTOR_PAGE);
		EXPECT(frame.address, address);
		EXPECT(frame.registers.rip, RIG_CODE + SNIPPET);
	}
}

static void changed_mappings_take_effect_at_once(void)
{
	const uint8_t *const routines[] = { test_write_after_protect, test_read_after_move,
					    test_read_after_unmap };
	struct mb_frame frame;

	boot();
	for (size_t i = 0; i < 3; i++) {
		frame = run(routines[i]);
		EXPECT(frame.vector, MB_VECTOR_PAGE);
		EXPECT(frame.address, RIG_FREE);
		EXPECT(frame.registers.rbx, routines[i] == test_read_after_unmap ? 0 : 77);
	}
	frame = run(test_remap);
	EXPECT(frame.vector, MB_VECTOR_OPCODE);
	EXPECT(frame.registers.rbx, 0);
}

static void syscall_reaches_its_entry_with_the_flags(void)
{
	const uint64_t flags = MB_FLAGS_FIXED | FLAG_CARRY | FLAG_DIRECTION;
	struct mb_frame frame;

	boot();
	frame = run(test_system_call);
	EXPECT(frame.vector, MB_VECTOR_OPCODE);
	EXPECT(frame.registers.rcx, frame.registers.rip);
	EXPECT(frame.registers.rsp, RIG_FRAME);
	EXPECT(frame.registers.r11 & flags, flags);
	EXPECT(frame.registers.rbx, frame.registers.r11);
}

/* Reply to a breakpoint, run another box meanwhile, and return the next frame. */
static struct mb_frame run_around_another(const uint8_t *routine)
{
	struct rig_box box = build(1, offset_of(routine), "", 0);

	EXPECT(next_frame(&box).vector, MB_VECTOR_BREAKPOINT);
	run(test_system_call);
	return next_frame(&box);
}

static void segment_bases_outlast_exits(void)
{
	boot();
	EXPECT(run_around_another(test_thread_pointer).registers.rbx, 5 * 6);
}

static void vector_state_starts_clean_and_outlasts_exits(void)
{
	struct mb_frame frame;

	if (!__builtin_cpu_supports("avx2")) {
		puts("skip: this CPU has no AVX2");
		return;
	}
	boot();
	for (int round = 0; round < 2; round++) {
		frame = run_around_another(test_vectors);
		EXPECT(frame.registers.rbx, 0x37f00001f80);
		EXPECT(frame.registers.rbp, 0);
		EXPECT(frame.registers.rsi, 0xffffffff);
		kvm_cpu_close(cpu);
		kvm_close();
		boot();
	}
}

static void ticks_and_slices_disturb_nothing(void)
{
	struct mb_frame frame;

	boot();
	frame = run(test_ticks);
	EXPECT(frame.vector, MB_VECTOR_OPCODE);
	EXPECT(frame.registers.rbp, frame.registers.r12);
	EXPECT(frame.registers.rsp, RIG_FRAME - 0x200);
}

static void *touch_when_running(void *argument)
{
	const struct rig_box *box = argument;
	uint64_t ignored;

	EXPECT(kvm_cpu_open(&cpu), NULL);
	while (mb_start(box->handle, box->buffer, 1, 0, &ignored, &ignored) != MB_STATUS_BUSY)
		;
	EXPECT(core_touch((struct paddr){ box->code }), true);
	EXPECT(rig_read_word(box->code), 0);
	kvm_cpu_close(cpu);
	return NULL;
}

static void an_endless_loop_is_preempted_and_can_be_killed(void)
{
	uint64_t stop = 0;
	uint64_t value;

	boot();
	/* A touch can fall between two slices, so try until one finds the MIEE running. */
	while (stop != MB_STOP_KILLED) {
		struct rig_box box = build(0, offset_of(test_spin), "", 0);
		pthread_t toucher;

		next_frame(&box);
		OK(mb_reply(box.handle, box.buffer, 1, &stop, &value));
		EXPECT(stop, MB_STOP_PREEMPTED);
		EXPECT(pthread_create(&toucher, NULL, touch_when_running, &box), 0);
		while (stop == MB_STOP_PREEMPTED)
			mb_resume(box.handle, box.buffer, 1, &stop, &value);
		pthread_join(toucher, NULL);
		rig_destroy(&box);
	}
}

static void a_failure_to_open_is_one_line(void)
{
	struct rlimit few = { 3, 3 };

	EXPECT(setrlimit(RLIMIT_NOFILE, &few), 0);
	EXPECT(strcmp(kvm_open(&config), "cannot open /dev/kvm: Too many open files"), 0);
}

int main(int argc, char **argv)
{
	static const struct rig_case cases[] = {
		RIG_CASE(forbidden_instructions_fault_as_under_linux),
		RIG_CASE(hypercall_instructions_reach_nothing),
		RIG_CASE(the_ports_pages_look_unmapped),
		RIG_CASE(changed_mappings_take_effect_at_once),
		RIG_CASE(syscall_reaches_its_entry_with_the_flags),
		RIG_CASE(segment_bases_outlast_exits),
		RIG_CASE(vector_state_starts_clean_and_outlasts_exits),
		RIG_CASE(ticks_and_slices_disturb_nothing),
		RIG_CASE(an_endless_loop_is_preempted_and_can_be_killed),
		RIG_CASE(a_failure_to_open_is_one_line),
		{ 0 },
	};

	return rig_main(argc, argv, cases);
}
