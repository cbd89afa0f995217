/*
 * Makes and unmakes virtual machines, and proves at the start that one runs.
 *
 * A VM's physical addresses are the core's. They lead to memory of the VM's own, which holds the
 * MIEE's frames and zeros; the port's pages and the shared ones lie above the last window.
 */
#include "vm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/platform.h"
#include "layout.h"

#define HUGE_PAGE_SIZE (2UL << 20)
/* A shadow MMU keeps data for every page of a slot, which takes 18 ms to set up for 4 GiB. */
#define SMALLEST_WINDOW_SIZE (128UL << 20)
#define FIRST_SHARED_SLOT (VM_WINDOWS + 1)
#define CPUID_ENTRIES 256
/* TF, IF, NT and AC, which ring 0's few instructions must run without. */
#define RING_0_CLEARED_FLAGS 0x44300

static struct {
	int fd;
	size_t run_size;
	uint64_t window_size;
	uint64_t memory_size;
	/* True on PVM. */
	bool syscall_stays_in_ring_3;
	/* The probe's VM, kept for the first MIEE because a new one takes a millisecond. */
	struct vm probed;
	union {
		struct kvm_cpuid2 list;
		uint8_t room[sizeof(struct kvm_cpuid2) +
			     CPUID_ENTRIES * sizeof(struct kvm_cpuid_entry2)];
	} cpuid;
} kvm;

const char *vm_failure(const char *what)
{
	static char line[160];

	snprintf(line, sizeof(line), "%s: %s", what, strerror(errno));
	return line;
}

void *vm_reserve(uint64_t size, uint64_t alignment)
{
	uint8_t *start = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint64_t skipped = -(uintptr_t)start % alignment;

	if (start == MAP_FAILED)
		return NULL;
	if (skipped > 0)
		munmap(start, skipped);
	munmap(start + skipped + size, alignment - skipped);
	/* A core file would hold the MIEE's secrets, and be as large as the reservation. */
	madvise(start + skipped, size, MADV_DONTDUMP);
	return start + skipped;
}

static bool add_slot(const struct vm *vm, uint32_t slot, uint64_t physical, uint64_t size,
		     const uint8_t *memory)
{
	struct kvm_userspace_memory_region region = { .slot = slot,
						      .guest_phys_addr = physical,
						      .memory_size = size,
						      .userspace_addr = (uintptr_t)memory };

	return ioctl(vm->machine_fd, KVM_SET_USER_MEMORY_REGION, &region) == 0;
}

void vm_open_window(struct vm *vm, struct paddr frame)
{
	uint64_t window = frame.value / kvm.window_size;
	uint64_t start = window * kvm.window_size;

	if (vm->window_open[window])
		return;
	if (!add_slot(vm, window + 1, start, kvm.window_size, vm->memory + start))
		platform_panic(vm_failure("KVM refused more memory"));
	vm->window_open[window] = true;
}

struct paddr vm_shared_window(void)
{
	return (struct paddr){ kvm.memory_size + PORT_SIZE };
}

/* A slot of no size is deleted, and KVM drops every translation that led through it. */
void vm_unshare(struct vm *vm)
{
	while (vm->shared_runs > 0) {
		if (!add_slot(vm, FIRST_SHARED_SLOT + --vm->shared_runs, 0, 0, NULL))
			platform_panic(vm_failure("KVM refused to give up the shared pages"));
	}
}

void vm_share(struct vm *vm, size_t first_page, size_t pages, const uint8_t *bytes)
{
	if (!add_slot(vm, FIRST_SHARED_SLOT + vm->shared_runs++,
		      vm_shared_window().value + first_page * MB_PAGE_SIZE, pages * MB_PAGE_SIZE,
		      bytes))
		platform_panic(vm_failure("KVM refused the shared pages"));
}

static bool create_memory(struct vm *vm)
{
	vm->port = vm_reserve(PORT_SIZE, MB_PAGE_SIZE);
	vm->memory = vm_reserve(kvm.memory_size, HUGE_PAGE_SIZE);
	if (!vm->port || !vm->memory)
		return false;
	/* One host fault for 512 pages, and a shadow MMU can then fill several entries at once. */
	madvise(vm->memory, kvm.memory_size, MADV_HUGEPAGE);
	pages_write_tables(vm);
	return mprotect(vm->port + PORT_DOORBELL, MB_PAGE_SIZE, PROT_NONE) == 0;
}

static bool create_cpu(struct vm *vm)
{
	/* Only the kick ends a run. A signal that the thread handles later would end each at once.
	 */
	const uint64_t blocked = ~(1UL << (KICK_SIGNAL - 1));
	union {
		struct kvm_signal_mask header;
		uint8_t room[sizeof(struct kvm_signal_mask) + sizeof(blocked)];
	} mask = { .header.len = sizeof(blocked) };
	void *run;

	memcpy(mask.room + sizeof(mask.header), &blocked, sizeof(blocked));
	vm->cpu_fd = ioctl(vm->machine_fd, KVM_CREATE_VCPU, 0);
	if (vm->cpu_fd < 0)
		return false;
	run = mmap(NULL, kvm.run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vm->cpu_fd, 0);
	if (run == MAP_FAILED)
		return false;
	vm->run = run;
	return ioctl(vm->cpu_fd, KVM_SET_SIGNAL_MASK, &mask) == 0 &&
	       vcpu_configure(vm, &kvm.cpuid.list);
}

bool vm_create(struct vm *vm)
{
	int error;

	if (kvm.probed.run) {
		*vm = kvm.probed;
		kvm.probed.run = NULL;
		return true;
	}
	*vm = (struct vm){ .cpu_fd = -1, .port_address = kvm.memory_size };
	do
		vm->machine_fd = ioctl(kvm.fd, KVM_CREATE_VM, 0);
	while (vm->machine_fd < 0 && errno == EINTR);
	if (vm->machine_fd >= 0 && create_memory(vm) &&
	    add_slot(vm, 0, vm->port_address, PORT_SIZE, vm->port) && create_cpu(vm))
		return true;
	error = errno;
	vm_destroy(vm);
	errno = error;
	return false;
}

void vm_destroy(struct vm *vm)
{
	if (vm->run)
		munmap(vm->run, kvm.run_size);
	if (vm->cpu_fd >= 0)
		close(vm->cpu_fd);
	if (vm->machine_fd >= 0)
		close(vm->machine_fd);
	if (vm->memory)
		munmap(vm->memory, kvm.memory_size);
	if (vm->port)
		munmap(vm->port, PORT_SIZE);
	*vm = (struct vm){ .machine_fd = -1, .cpu_fd = -1 };
}

uint64_t vm_prepare(struct vm *vm, struct paddr root, struct miee_address syscall_entry)
{
	bool set = kvm.syscall_stays_in_ring_3
			   ? vcpu_set_syscall(vm, MB_TRAMPOLINE_ADDRESS, 0)
			   : vcpu_set_syscall(vm, MB_MIEE_END + PORT_SYSCALL, RING_0_CLEARED_FLAGS);

	if (!set)
		platform_panic(
			"KVM refused the registers of `syscall`, which it took in the probe");
	vm->root = root;
	vcpu_set_root(vm, root);
	return pages_write_for_miee(vm, syscall_entry);
}

static const char *probe(struct vm *vm)
{
	const uint64_t start = MB_MIEE_END + PORT_PROBE;
	struct mb_registers registers = { .rip = start, .rflags = MB_FLAGS_FIXED };
	uint64_t landing = start + ((uintptr_t)guest_probe_syscall - (uintptr_t)guest_probe);
	struct vcpu_exit exit;

	pages_write_probe(vm);
	if (!vcpu_set_syscall(vm, landing, 0))
		return "KVM does not offer the `syscall` instruction";
	vcpu_set_root(vm, (struct paddr){ vm->port_address + PORT_PROBE_ROOT });
	vcpu_load(vm, &registers);
	do
		exit = vcpu_run(vm, &registers);
	while (exit.reason == EXIT_SIGNAL || exit.reason == EXIT_UNSETTLED);
	if (exit.reason != EXIT_FAULT || exit.vector != MB_VECTOR_OPCODE ||
	    registers.rcx != landing)
		return "KVM made a virtual machine, but did not run its first instructions";
	kvm.syscall_stays_in_ring_3 = registers.rax % 4 == 3;
	return NULL;
}

static const char *open_and_probe(void)
{
	const int synchronized = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
	int run_size = ioctl(kvm.fd, KVM_GET_VCPU_MMAP_SIZE, 0);

	if (ioctl(kvm.fd, KVM_GET_API_VERSION, 0) != KVM_API_VERSION || run_size < 0)
		return "/dev/kvm is not a KVM device";
	if ((ioctl(kvm.fd, KVM_CHECK_EXTENSION, KVM_CAP_SYNC_REGS) & synchronized) != synchronized)
		return "KVM is too old: it lacks KVM_CAP_SYNC_REGS, which came with Linux 4.17";
	kvm.run_size = (size_t)run_size;
	kvm.cpuid.list.nent = CPUID_ENTRIES;
	if (ioctl(kvm.fd, KVM_GET_SUPPORTED_CPUID, &kvm.cpuid) != 0)
		return vm_failure("KVM does not list its CPU features");
	if (!vm_create(&kvm.probed))
		return vm_failure("KVM cannot make a virtual machine");
	return probe(&kvm.probed);
}

const char *vm_system_open(uint64_t memory_size)
{
	const char *failure;

	kvm.window_size = SMALLEST_WINDOW_SIZE;
	while (kvm.window_size * VM_WINDOWS < memory_size)
		kvm.window_size *= 2;
	kvm.memory_size = (memory_size + kvm.window_size - 1) / kvm.window_size * kvm.window_size;
	kvm.fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
	if (kvm.fd < 0)
		return vm_failure("cannot open /dev/kvm");
	failure = open_and_probe();
	if (failure)
		vm_system_close();
	return failure;
}

void vm_system_close(void)
{
	if (kvm.probed.run)
		vm_destroy(&kvm.probed);
	close(kvm.fd);
}
