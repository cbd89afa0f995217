/* The target `kvm`: the KVM port in this process, with a thread for each CPU. */
#include "kvm/kvm.h"
#include "hosted/anchor_file.h"
#include "simulated_os.h"

#include <bearssl/bearssl_hash.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sysexits.h>
#include <unistd.h>

static struct target kvm_target;
static struct kvm_cpu *cpus[MB_CPUS];

/* CPU 1's thread makes `call` each time `start` is posted, or ends if that is NULL. */
static struct {
	pthread_t thread;
	sem_t start;
	sem_t done;
	struct target_call *call;
	atomic_bool returned;
	const char *problem;
} second;

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

static void make(struct target_call *call)
{
	static atomic_uint arrivals;

	if (call->races)
		agent_meet(&arrivals, call);
	kvm_hypercall(cpus[call->cpu], os_caller(call), &call->context.registers);
}

static void *serve_second(void *unused)
{
	second.problem = kvm_cpu_open(&cpus[1]);
	sem_post(&second.done);
	if (second.problem)
		return unused;
	for (await(&second.start); second.call; await(&second.start)) {
		make(second.call);
		second.returned = true;
		sem_post(&second.done);
	}
	kvm_cpu_close(cpus[1]);
	return unused;
}

static void begin(struct target_call *call)
{
	second.call = call;
	second.returned = false;
	sem_post(&second.start);
}

static bool returned(void)
{
	return second.returned;
}

static void finish(void)
{
	kvm_interrupt(cpus[1]);
	await(&second.done);
}

static void hypercall(struct target_call *call)
{
	if (call->cpu == 0) {
		make(call);
	} else {
		begin(call);
		await(&second.done);
	}
}

/* The monitor reaches `table` through `slot`, which can be made to lead elsewhere. */
static struct {
	int table;
	int slot;
	int unreadable;
} anchors;

static void write_table(const void *bytes, size_t size)
{
	if (pwrite(anchors.table, bytes, size, 0) != (ssize_t)size)
		agent_fail("cannot write the table of anchors");
}

static void set_storage(const struct mb_wire_storage *state, const struct mb_anchor_change *unused)
{
	(void)unused;
	write_table(&(uint32_t){ state->damaged ? 0 : MB_ANCHOR_FILE_MAGIC }, sizeof(uint32_t));
	dup2(state->failing ? anchors.unreadable : anchors.table, anchors.slot);
}

static void empty_table(void)
{
	struct mb_anchor_block header = { .magic = MB_ANCHOR_FILE_MAGIC,
					  .version = MB_ANCHOR_VERSION };
	br_sha256_context hash;

	br_sha256_init(&hash);
	br_sha256_update(&hash, &header, offsetof(struct mb_anchor_block, checksum));
	br_sha256_out(&hash, header.checksum);
	write_table(&header, sizeof(header));
}

static const char *power_on(const uint8_t *root)
{
	const char *problem =
		kvm_open(&(struct kvm_config){ .pages = OS_PAGES,
					       .ram = os_ram,
					       .ram_count = OS_RAM_RANGES,
					       .root = root,
					       .anchor_store = anchor_file_open(anchors.slot) });

	if (problem || (problem = kvm_cpu_open(&cpus[0]), problem))
		return problem;
	if (pthread_create(&second.thread, NULL, serve_second, NULL) != 0)
		return "cannot start a thread for CPU 1";
	await(&second.done);
	os_boot(&kvm_target);
	return second.problem;
}

static void power_off(void)
{
	begin(NULL);
	pthread_join(second.thread, NULL);
	kvm_cpu_close(cpus[0]);
	kvm_close();
}

static void boot(const struct mb_wire_boot *wire)
{
	set_storage(&(struct mb_wire_storage){ 0 }, NULL);
	power_off();
	empty_table();
	const char *problem = power_on(wire->has_root ? wire->root : NULL);

	if (problem) {
		fprintf(stderr, "%s\n", problem);
		_exit(EX_OSERR);
	}
}

/* Nothing traps this process's accesses, so it reports each one as a hypervisor's port would. */
static uint8_t *touch(const struct mb_wire_access *access)
{
	uint64_t physical = access->page * MB_PAGE_SIZE + access->offset;

	return core_touch((struct paddr){ physical }) ? kvm_memory() + physical : NULL;
}

static void read_bytes(const struct mb_wire_access *access, void *bytes)
{
	const uint8_t *memory = touch(access);

	if (memory)
		memcpy(bytes, memory, access->size);
}

static void write_bytes(const struct mb_wire_access *access, const void *bytes)
{
	uint8_t *memory = touch(access);

	if (memory)
		memcpy(memory, bytes, access->size);
}

/* KVM answers the hypercall instruction of its own vendor with -1, so VMCALL_TRAPS is missing. */
static struct target kvm_target = {
	.capabilities = MB_CAPABILITY_REBOOT | MB_CAPABILITY_ROOT | MB_CAPABILITY_NO_ROOT |
			MB_CAPABILITY_SECOND_CPU | MB_CAPABILITY_DEVICE_MEMORY |
			MB_CAPABILITY_MONITOR_MEMORY | MB_CAPABILITY_PAGE_TABLES |
			MB_CAPABILITY_TRAPS | MB_CAPABILITY_ANCHORS | MB_CAPABILITY_DISK,
	.description = "The C core on KVM, under a simulated OS that reports its own accesses. "
		       "This port hides nothing from the host.",
	.unmap_all = os_unmap_all,
	.map = os_map,
	.read = read_bytes,
	.write = write_bytes,
	.hypercall = hypercall,
	.begin = begin,
	.returned = returned,
	.finish = finish,
	.boot = boot,
	.set_entry = os_set_entry,
	.set_storage = set_storage,
};

int main(void)
{
	anchors.table = memfd_create("anchors", MFD_CLOEXEC);
	anchors.slot = dup(anchors.table);
	anchors.unreadable = open("/dev/null", O_WRONLY | O_CLOEXEC);
	sem_init(&second.start, 0, 0);
	sem_init(&second.done, 0, 0);
	const char *problem = power_on(NULL);

	if (problem) {
		fprintf(stderr, "%s\n", problem);
		return EX_UNAVAILABLE;
	}
	if (__builtin_cpu_supports("avx"))
		kvm_target.capabilities |= MB_CAPABILITY_AVX;
	agent_serve(&kvm_target, STDIN_FILENO, STDOUT_FILENO);
	power_off();
	return 0;
}
