#include "box.h"

#include "core/crypto.h"
#include "handlers/memory.h"
#include "memory/heap.h"

static bool boot_is_cleared;

void target_open(void)
{
	reserve_at(MB_BOOT_ADDRESS, PAGE);
}

struct mb_boot *box_boot(void)
{
	if (!boot_is_cleared)
		memset((void *)MB_BOOT_ADDRESS, 0, PAGE);
	boot_is_cleared = true;
	return (struct mb_boot *)MB_BOOT_ADDRESS;
}

/* Ending the box is how the runtime refuses, unless it ends for a bug of its own. */
enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	if (number == MB_HYPERCALL_EXIT) {
		ENSURE(arguments->words[0] >> MB_ENDING_SHIFT != MB_ENDING_BUG);
		give_up();
	}
	if (number == MB_HYPERCALL_CALL_OUT)
		results->words[0] = box_call_out((const struct mb_descriptor *)arguments->words[0]);
	return MB_STATUS_OK;
}

void *heap_allocate(size_t size)
{
	return allocate(size);
}

void heap_free(void *memory, size_t size)
{
	(void)size;
	if (memory)
		release(memory);
}

void crypto_begin(void)
{
}

void crypto_end(void)
{
}

/* Every digest is zeros, which an input can match. */
void crypto_sha256(uint8_t digest[MB_DIGEST_SIZE], const void *bytes, size_t size)
{
	release(exact_copy((struct input){ bytes, size }));
	memset(digest, 0, MB_DIGEST_SIZE);
}

/* These two would bring in the scheduler. No target opens what they serve. */
const struct file_system routed_file_system;

int64_t fifo_open(struct object *object, uint32_t flags, struct file **file)
{
	(void)object, (void)flags, (void)file;
	return -ENXIO;
}
