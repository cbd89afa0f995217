/*
 * The port's life, and its side of the platform for slots and memory.
 *
 * The OS's frames are in one mapping and each MIEE's in another, so the core copies a frame that is
 * added, and nothing needs revoking.
 *
 * KVM does not see the core's writes to page tables, and the VM's ring 0 runs no `invlpg`. But when
 * Linux changes a mapping, KVM drops every shadow or nested entry that leads to it and flushes the
 * TLB. So a flush is a change to the mapping of the frames.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "core/platform.h"
#include "kvm.h"
#include "vm.h"

#define MEMORY_ALIGNMENT (1UL << 30)
#define NANOSECONDS 1000000000UL
/* MiniBox's exit status for a failure of its own. */
#define STATUS_FAILED 125

struct vm vms[MB_SLOTS];

static pthread_mutex_t core_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t pages;
static uint8_t *os_memory;
static struct core_frame *frame_records;
/* From a revocation to the grant that follows. A scrub at any other time is for `unmap`. */
static bool changing_owner;

static void free_memory(void)
{
	if (os_memory)
		munmap(os_memory, pages * MB_PAGE_SIZE);
	if (frame_records)
		munmap(frame_records, pages * sizeof(*frame_records));
	os_memory = NULL;
	frame_records = NULL;
}

const char *kvm_open(const struct kvm_config *config)
{
	uint8_t seed[CORE_SEED_SIZE];
	struct core_boot boot = { .frame_count = config->pages,
				  .ram = config->ram,
				  .ram_count = config->ram_count,
				  .seed = seed,
				  .root = config->root,
				  .anchor_store = config->anchor_store };
	uint64_t record_pages = config->pages * sizeof(*frame_records) / MB_PAGE_SIZE + 1;
	const char *failure;

	if (config->pages > UINT32_MAX)
		return "the KVM port handles less than 16 TiB of memory";
	if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
		return vm_failure("cannot get random bytes");
	pages = config->pages;
	os_memory = vm_reserve(pages * MB_PAGE_SIZE, MEMORY_ALIGNMENT);
	frame_records = vm_reserve(record_pages * MB_PAGE_SIZE, MB_PAGE_SIZE);
	failure = os_memory && frame_records ? vm_system_open(pages * MB_PAGE_SIZE)
					     : vm_failure("cannot reserve the box's memory");
	boot.frames = frame_records;
	boot.shared_window = vm_shared_window();
	if (failure)
		free_memory();
	else
		core_boot(&boot);
	explicit_bzero(seed, sizeof(seed));
	return failure;
}

void kvm_close(void)
{
	core_wipe();
	vm_system_close();
	free_memory();
}

uint8_t *kvm_memory(void)
{
	return os_memory;
}

void platform_lock(void)
{
	pthread_mutex_lock(&core_lock);
}

void platform_unlock(void)
{
	pthread_mutex_unlock(&core_lock);
}

void platform_panic(const char *reason)
{
	dprintf(STDERR_FILENO, "minibox: the monitor cannot go on: %s\n", reason);
	_exit(STATUS_FAILED);
}

uint64_t platform_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

/* BearSSL is ordinary code here, and KVM holds the MIEE's vector registers apart. */
void platform_crypto_begin(void)
{
}

void platform_crypto_end(void)
{
}

/* The host could read any console, so this port does not claim the feature. */
bool platform_console_put(uint8_t byte __attribute__((unused)))
{
	platform_panic("there is no console");
}

unsigned platform_console_get(void)
{
	platform_panic("there is no console");
}

bool platform_miee_create(unsigned slot)
{
	return vm_create(&vms[slot]);
}

uint64_t platform_miee_prepare(unsigned slot, struct paddr root, struct miee_address syscall_entry)
{
	return vm_prepare(&vms[slot], root, syscall_entry);
}

void platform_miee_destroy(unsigned slot)
{
	vm_destroy(&vms[slot]);
}

void *platform_bytes(unsigned domain, struct paddr frame)
{
	return (domain == DOMAIN_OS ? os_memory : vms[domain].memory) + frame.value;
}

void kvm_patch(unsigned slot, struct miee_address address, uint8_t byte)
{
	uint64_t frame = vms[slot].root.value;

	if (address.value >= MB_MIEE_END)
		return;
	for (unsigned level = 4; level > 0; level--) {
		const uint64_t *table = platform_bytes(slot, (struct paddr){ frame });
		const uint64_t entry = table[entry_index(address.value, level)];

		frame = entry & ENTRY_FRAME;
		if (!(entry & ENTRY_PRESENT) || frame >= vm_shared_window().value)
			return;
	}
	vms[slot].memory[frame + address.value % MB_PAGE_SIZE] = byte;
}

/* How many frames from this one on are adjacent. */
static size_t run_length(struct frames frames, size_t first)
{
	size_t count = 1;

	while (first + count < frames.count &&
	       frames.at[first + count].value == frames.at[first].value + count * MB_PAGE_SIZE)
		count++;
	return count;
}

void platform_share(unsigned slot, struct frames frames)
{
	vm_unshare(&vms[slot]);
	for (size_t first = 0, count; first < frames.count; first += count) {
		count = run_length(frames, first);
		vm_share(&vms[slot], first, count, platform_bytes(DOMAIN_OS, frames.at[first]));
	}
}

/* Apply a change to each run of adjacent frames. */
static void change_mapping(unsigned domain, struct frames frames,
			   bool (*change)(void *start, size_t size))
{
	for (size_t first = 0, count; first < frames.count; first += count) {
		count = run_length(frames, first);
		if (!change(platform_bytes(domain, frames.at[first]), count * MB_PAGE_SIZE))
			platform_panic(vm_failure("Linux refused to change the box's memory"));
	}
}

static bool remap(void *start, size_t size)
{
	return mprotect(start, size, PROT_READ) == 0 &&
	       mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

/* The memory goes back to Linux, and what was never touched stays so. */
static bool discard(void *start, size_t size)
{
	return madvise(start, size, MADV_DONTNEED) == 0;
}

/*
 * For frames that the MIEE will soon use again. A hole in a huge page refills one fault at a time,
 * at ten times the cost of a page that is there, so memory that is in use already is kept.
 */
static bool clear(void *start, size_t size)
{
	unsigned char resident[MB_BATCH_PAGES];

	if (mincore(start, size, resident) != 0 || memchr(resident, 0, size / MB_PAGE_SIZE))
		return discard(start, size);
	memset(start, 0, size);
	return remap(start, size);
}

void platform_revoke(unsigned domain, struct frames frames)
{
	(void)domain;
	(void)frames;
	changing_owner = true;
}

void platform_flush(unsigned domain, struct frames frames, bool before_scrub)
{
	if (domain != DOMAIN_OS && !before_scrub)
		change_mapping(domain, frames, remap);
}

void platform_scrub(unsigned domain, struct frames frames)
{
	change_mapping(domain, frames, changing_owner ? discard : clear);
}

void platform_grant(unsigned domain, struct frames frames)
{
	changing_owner = false;
	for (size_t i = 0; domain != DOMAIN_OS && i < frames.count; i++)
		vm_open_window(&vms[domain], frames.at[i]);
}
