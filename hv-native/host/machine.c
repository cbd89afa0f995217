/* Power, time, and the services of the platform that concern neither memory nor a CPU. */
#include "machine.h"

#include <minibox/utpm.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct machine machine;
pthread_mutex_t hardware = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t core_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t root[MB_ROOT_SIZE];
static struct core_range *ram;
static bool in_crypto;

void (*host_pause)(bool blocked);

void machine_pause(void)
{
	if (host_pause)
		host_pause(false);
}

void platform_lock(void)
{
	machine_pause();
	if (!host_pause)
		pthread_mutex_lock(&core_lock);
	while (host_pause && pthread_mutex_trylock(&core_lock) != 0)
		host_pause(true);
}

void platform_unlock(void)
{
	machine_audit(!in_crypto, "the core left BearSSL's registers in place");
	pthread_mutex_unlock(&core_lock);
	machine_pause();
}

void platform_panic(const char *reason)
{
	fprintf(stderr, "monitor panic: %s\n", reason);
	abort();
}

uint64_t platform_clock_ns(void)
{
	return machine.clock_ns;
}

void platform_crypto_begin(void)
{
	machine_audit(!in_crypto, "the core nested two uses of BearSSL");
	in_crypto = true;
}

void platform_crypto_end(void)
{
	in_crypto = false;
	machine_pause();
}

void machine_audit(bool holds, const char *rule)
{
	const char *none = NULL;

	if (!holds)
		atomic_compare_exchange_strong(&machine.violation, &none, rule);
}

const char *host_violation(void)
{
	return machine.violation;
}

void host_advance(uint64_t nanoseconds)
{
	machine.clock_ns += nanoseconds;
}

uint64_t host_clock_ns(void)
{
	return machine.clock_ns;
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		platform_panic("the simulated machine does not fit in memory");
	return memory;
}

/* Mapped, not allocated, so that a large machine boots quickly under a sanitizer. */
static uint8_t *map_memory(void)
{
	void *memory = mmap(NULL, machine.config.pages * MB_PAGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		platform_panic("the simulated machine does not fit in memory");
	return memory;
}

struct host_index host_index;

static bool read_index(struct mb_anchor_change *change)
{
	*change = host_index.change;
	return !host_index.unreadable;
}

static bool write_index(const struct mb_anchor_change *change)
{
	if (!host_index.unwritable)
		host_index.change = *change;
	return !host_index.unwritable;
}

static void reset(void)
{
	static const struct core_anchor_index index = { read_index, write_index };
	uint64_t seed[CORE_SEED_SIZE / sizeof(uint64_t)] = { machine.config.seed++ };
	struct core_boot boot = {
		.frames = machine.core_frames,
		.frame_count = machine.config.pages,
		.ram = ram,
		.ram_count = machine.config.ram_count,
		.shared_window = { SHARED_WINDOW },
		.seed = (const uint8_t *)seed,
		.root = machine.config.root,
		.anchor_index = &index,
		.features = MB_FEATURE_HIDES_FROM_OS | MB_FEATURE_HIDES_FROM_DMA |
			    (machine.config.has_console ? MB_FEATURE_CONSOLE : 0),
	};

	memset(machine.core_frames, 0, machine.config.pages * sizeof(*machine.core_frames));
	memset(machine.cpus, 0, sizeof(machine.cpus));
	for (unsigned cpu = 0; cpu < HOST_CPUS; cpu++)
		machine.cpus[cpu].world = HOST_OWNER_OS;
	core_boot(&boot);
}

void host_boot(const struct host_config *config)
{
	host_shutdown();
	machine.config = *config;
	machine.clock_ns = 1;
	host_index = (struct host_index){ 0 };
	host_console = (struct host_console){ 0 };
	if (config->root)
		machine.config.root = memcpy(root, config->root, sizeof(root));
	ram = allocate(config->ram_count, sizeof(*ram));
	memcpy(ram, config->ram, config->ram_count * sizeof(*ram));

	machine.memory[DOMAIN_OS] = map_memory();
	for (unsigned slot = 0; slot < MB_SLOTS; slot++)
		machine.memory[slot] =
			config->moves_contents ? map_memory() : machine.memory[DOMAIN_OS];
	machine.core_frames = allocate(config->pages, sizeof(*machine.core_frames));
	machine.frames = allocate(config->pages, sizeof(*machine.frames));
	reset();

	for (uint64_t number = 0; number < config->pages; number++)
		machine.frames[number] = (struct machine_frame){ .owner = HOST_OWNER_NONE,
								 .unflushed = HOST_OWNER_NONE };
	for (size_t i = 0; i < config->ram_count; i++) {
		for (uint64_t page = 0; page < ram[i].pages; page++)
			machine.frames[ram[i].start.value / MB_PAGE_SIZE + page].owner =
				HOST_OWNER_OS;
	}
}

void host_restart(void)
{
	core_wipe();
	for (uint64_t number = 0; number < machine.config.pages; number++)
		machine_audit(!machine.frames[number].secret, "an MIEE's page outlived a restart");
	reset();
}

void host_shutdown(void)
{
	if (!machine.frames)
		return;
	core_wipe();
	for (unsigned domain = 0; domain <= DOMAIN_OS; domain++) {
		if (domain == DOMAIN_OS || machine.config.moves_contents)
			munmap(machine.memory[domain], machine.config.pages * MB_PAGE_SIZE);
	}
	free(machine.core_frames);
	free(machine.frames);
	free(ram);
	memset(&machine, 0, sizeof(machine));
}
