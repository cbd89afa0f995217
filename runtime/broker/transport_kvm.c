/* The transport to a monitor in this very process, which runs its MIEE with KVM. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "hosted/anchor_file.h"
#include "kvm/process.h"
#include "transport.h"

#define CHUNK_SIZE (MB_BATCH_PAGES * MB_PAGE_SIZE)

const int transport_system_calls[] = {
	SYS_ioctl,
	SYS_mmap,
	SYS_munmap,
	SYS_mprotect,
	SYS_madvise,
	SYS_mincore,
	SYS_close,
	SYS_write,
	SYS_clock_gettime,
	SYS_timer_settime,
	SYS_timer_delete,
	SYS_rt_sigtimedwait,
	-1,
};

static struct kvm_cpu *cpu;

/* The broker has one MIEE, which has the first slot. */
static void patch(uint64_t address, uint8_t byte)
{
	kvm_patch(0, (struct miee_address){ address }, byte);
}

const char *transport_open(const struct transport_request *request, struct transport *transport)
{
	uint64_t chunks = (request->arena_pages + MB_BATCH_PAGES - 1) / MB_BATCH_PAGES;
	const char *failure = kvm_process_open(chunks * MB_BATCH_PAGES, request->root,
					       anchor_file_open(request->anchors_fd));

	if (failure)
		return failure;
	failure = kvm_cpu_open(&cpu);
	if (failure) {
		kvm_close();
		return failure;
	}
	*transport = (struct transport){ .arena = kvm_process_arena(), .patch = patch };
	/* The image is read into the arena, which is quicker with one fault for each chunk. */
	madvise(transport->arena, chunks * CHUNK_SIZE, MADV_HUGEPAGE);
	return mb_claim_token(transport->token) == MB_STATUS_OK ? NULL
								: "the new monitor gave no token";
}

/* The monitor knows pages by their place in the arena, so Linux may move them as it likes. */
const char *transport_pin(uint64_t chunk)
{
	(void)chunk;
	return NULL;
}

void transport_unpin(uint64_t chunk)
{
	madvise(kvm_process_arena() + chunk * CHUNK_SIZE, CHUNK_SIZE, MADV_DONTNEED);
}

void transport_close(void)
{
	kvm_cpu_close(cpu);
	kvm_close();
}

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	return kvm_process_hypercall(cpu, number, arguments, results);
}
