/*
 * The gates of a module, as its generated tables describe them.
 *
 * - The monitor copies a message into `minibox_message`, which only this file reads. The module's
 *   own code sees no part of one until all of it has passed the validator.
 * - The monitor goes on from `call_out` only at the instruction after it. That is the back gate.
 * - Whoever breaks the declaration, host or module, ends the module.
 */
#include "message.h"
#include "module.h"

#include <minibox_module.h>

#define STACK_GUARD_SIZE (64 << 10)
#define CANARY_WORD 5

extern const char minibox_code_end[];
extern void (*const minibox_constructors[])(void);
extern void (*const minibox_constructors_end[])(void);

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	uint64_t rdi = arguments->words[0];
	uint64_t rsi = arguments->words[1];
	uint64_t rdx = arguments->words[2];
	register uint64_t r10 __asm__("r10") = arguments->words[3];

	/* No call of an MIEE has more than four arguments. */
	__asm__ volatile("lea 1f(%%rip), %%rcx; jmp *%[gate]; 1:"
			 : "+a"(number), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+r"(r10)
			 : [gate] "r"(MB_GATE_ADDRESS)
			 : "rcx", "cc", "memory");
	*results = (union mb_results){ { rdi, rsi, rdx, r10 } };
	return (enum mb_status)number;
}

/* The gates' own memory is sound, so only the host's buffer can be at fault. */
static void require_room(enum mb_status status)
{
	if (status != MB_STATUS_OK)
		module_end(MB_MODULE_ENDING_BAD_BUFFER, 0);
}

static void require_valid(const struct minibox_value *invalid, enum mb_module_ending ending,
			  unsigned function)
{
	if (invalid)
		module_end(ending, function << 8 | (invalid -
						    minibox_interface.functions[function].values));
}

uint64_t module_call_out(const struct mb_descriptor *descriptor)
{
	uint64_t result;

	require_room(mb_call_out((uintptr_t)descriptor, &result));
	return result;
}

static struct mb_parameter in_message(enum mb_kind kind, size_t size)
{
	return size ? (struct mb_parameter){ kind, size, (uintptr_t)minibox_message }
		    : (struct mb_parameter){ 0 };
}

bool minibox_super_call(unsigned function, struct minibox_slot *slots)
{
	static struct mb_descriptor call;
	const struct minibox_function *declared = &minibox_interface.functions[function];
	size_t size;

	require_valid(message_pack(declared, MINIBOX_REQUEST, slots, minibox_message, &size),
		      MB_MODULE_ENDING_OWN_ARGUMENT, function);
	call.number = function - minibox_interface.entry_count + 1;
	call.parameters[0] = in_message(MB_KIND_OUT, size);
	size = message_room(declared, MINIBOX_REPLY, slots);
	call.parameters[1] = in_message(MB_KIND_IN, size);
	if (module_call_out(&call) != 0)
		return false;
	require_valid(message_unpack(declared, MINIBOX_REPLY, minibox_message, size, slots),
		      MB_MODULE_ENDING_BAD_REPLY, function);
	return true;
}

/* Compiled code looks for its stack's canary at %fs:0x28. */
static void prepare(void)
{
	static uint64_t thread_block[CANARY_WORD + 1];

	minibox_random(&thread_block[CANARY_WORD], sizeof(uint64_t));
	mb_set_tls((uintptr_t)thread_block, 0);
	for (__auto_type each = minibox_constructors; each < minibox_constructors_end; each++)
		(*each)();
}

void module_enter(unsigned entry)
{
	static bool prepared;
	const struct minibox_function *declared = &minibox_interface.functions[entry];
	size_t size = message_room(declared, MINIBOX_REQUEST, NULL);
	struct minibox_slot slots[MINIBOX_SLOTS];

	if (size)
		require_room(mb_receive((uintptr_t)minibox_message, size));
	message_furnish(declared, slots, minibox_rooms);
	require_valid(message_unpack(declared, MINIBOX_REQUEST, minibox_message, size, slots),
		      MB_MODULE_ENDING_BAD_ARGUMENT, entry);
	/* Only now, since a constructor's SuperCall would overwrite the request. */
	if (!prepared)
		prepare();
	prepared = true;
	minibox_serve(entry, slots);
	require_valid(message_pack(declared, MINIBOX_REPLY, slots, minibox_message, &size),
		      MB_MODULE_ENDING_OWN_RESULT, entry);
	mb_finish((uintptr_t)minibox_message, size);
	module_end(MB_MODULE_ENDING_BAD_BUFFER, 0);
}

/* The host learns no address but that of an instruction in the measured code. */
void module_fault(const struct mb_frame *frame)
{
	const uint64_t rip = frame->registers.rip;
	const bool in_code = rip >= MB_MODULE_CODE && rip < (uintptr_t)minibox_code_end;
	const bool overflowed = MB_MODULE_STACK - 1 - frame->address < STACK_GUARD_SIZE;

	if (frame->vector == MB_VECTOR_PAGE && overflowed)
		module_end(MB_MODULE_ENDING_STACK, 0);
	module_end(frame->vector << 8 | MB_MODULE_ENDING_FAULT, in_code ? rip : 0);
}

void module_system_call(uint32_t number)
{
	module_end(MB_MODULE_ENDING_SYSTEM_CALL, number);
}
