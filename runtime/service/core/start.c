/* From the first instruction to the program's: its memory, descriptors and initial stack. */
#include <cpuid.h>
#include <linux/auxvec.h>
#include <linux/elf.h>

#include "attest/arguments.h"
#include "attest/evidence.h"
#include "core/os.h"
#include "debug/debugger.h"
#include "files/descriptors.h"
#include "handlers/memory.h"
#include "memory/image.h"
#include "memory/user.h"
#include "process/time.h"
#include "protected/protected.h"
#include "routes/routes.h"
#include "threads/thread.h"
#include "trusted/trusted.h"

#define RANDOM_BYTES 16
#define PLATFORM "x86_64"

static uint64_t push(const void *bytes, size_t size)
{
	current->registers.rsp -= size;
	require(user_write(current->registers.rsp, bytes, size) == 0);
	return current->registers.rsp;
}

static uint64_t push_text(const char *text, size_t size)
{
	push("", 1);
	return push(text, size);
}

static uint64_t push_random(void)
{
	char bytes[RANDOM_BYTES];

	must(mb_random((uintptr_t)bytes, sizeof(bytes)));
	return push(bytes, sizeof(bytes));
}

static uint64_t cpu_features(void)
{
	uint32_t eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	return edx;
}

/* Points to `count` strings from `*text` on, ends the list, and returns what follows it. */
static uint64_t *list_strings(uint64_t *list, uint64_t *text, uint64_t count)
{
	while (count--) {
		*list++ = *text;
		*text += strlen((const char *)*text) + 1;
	}
	*list++ = 0;
	return list;
}

/* As the System V ABI for x86-64 lays it out, in "Initial Stack and Register State". */
static void build_stack(void)
{
	current->registers.rsp = MB_PROGRAM_END - sizeof(uint64_t);

	const uint64_t path =
		push_text((const char *)BOOT->executable.address, BOOT->executable.count);
	const struct arguments given = arguments_place(path);
	uint64_t text = current->registers.rsp = given.strings;
	const uint64_t platform = push(PLATFORM, sizeof(PLATFORM));
	const uint64_t random = push_random();
	const uint64_t auxiliary[][2] = {
		{ AT_HWCAP, cpu_features() },
		{ AT_PAGESZ, PAGE },
		{ AT_CLKTCK, TICKS_PER_SECOND },
		{ AT_PHDR, BOOT->program_headers },
		{ AT_PHENT, sizeof(Elf64_Phdr) },
		{ AT_PHNUM, BOOT->program_header_count },
		{ AT_BASE, BOOT->interpreter_base },
		{ AT_FLAGS, 0 },
		{ AT_ENTRY, BOOT->entry },
		{ AT_UID, inherited.uid },
		{ AT_EUID, inherited.euid },
		{ AT_GID, inherited.gid },
		{ AT_EGID, inherited.egid },
		{ AT_SECURE, 0 },
		{ AT_RANDOM, random },
		{ AT_HWCAP2, 0 },
		{ AT_EXECFN, path },
		{ AT_PLATFORM, platform },
		{ AT_NULL, 0 },
	};
	const size_t words = 1 + given.argument_count + 1 + given.environment_count + 1;
	const size_t size = words * sizeof(uint64_t) + sizeof(auxiliary);
	const uint64_t bottom = (current->registers.rsp - size) & -16UL;
	uint64_t *list = (uint64_t *)bottom;

	require(user_prepare(bottom, size, PROT_WRITE) == size);
	*list++ = given.argument_count;
	list = list_strings(list, &text, given.argument_count);
	list = list_strings(list, &text, given.environment_count);
	memcpy(list, auxiliary, sizeof(auxiliary));
	current->registers.rsp = bottom;
}

static void name_thread(void)
{
	const char *path = (const char *)BOOT->executable.address;
	size_t start = BOOT->executable.count;

	while (start > 0 && path[start - 1] != '/')
		start--;
	memcpy(current->name, path + start,
	       min(BOOT->executable.count - start, sizeof(current->name) - 1));
}

_Noreturn void start_program(uint64_t stack_top)
{
	os_begin();
	thread_adopt_first(stack_top);
	name_thread();
	vector_begin();
	time_begin();
	image_adopt();
	descriptors_begin();
	evidence_begin();
	memory_begin();
	trusted_begin();
	protected_begin();
	routes_begin();
	build_stack();

	current->registers.rip = BOOT->interpreter_entry ? BOOT->interpreter_entry : BOOT->entry;
	current->registers.rflags = MB_FLAGS_FIXED;
	debugger_begin();
	entry_leave();
}
