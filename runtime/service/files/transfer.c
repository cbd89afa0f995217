/*
 * A transfer goes in steps of one OS call's size. A step within one vector uses the program's
 * memory directly; one that spans several is gathered, so that a writev stays one write. So is one
 * in a mapping of a file, whose pages the step itself could take away.
 */
#include "files/transfer.h"

#include "attest/evidence.h"
#include "events/waiting.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "process/limits.h"
#include "process/time.h"
#include "signals/signals.h"

char *transfer_buffer(void)
{
	static char *buffer;

	if (!buffer)
		buffer = heap_allocate(MB_IO_SIZE);
	return buffer;
}

int64_t transfer_read_vectors(struct iovec *vectors, uint64_t address, size_t count)
{
	size_t total = 0;

	if (user_read(vectors, address, count * sizeof(*vectors)))
		return -EFAULT;
	for (size_t i = 0; i < count; i++)
		if (vectors[i].iov_len > INT64_MAX)
			return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (!user_range_possible((uintptr_t)vectors[i].iov_base, vectors[i].iov_len))
			return -EFAULT;
		total += vectors[i].iov_len;
	}
	return min(total, MAX_RW_COUNT);
}

int64_t transfer_wait(struct file *file, uint32_t events)
{
	if (file->flags & O_NONBLOCK || !file_can_block(file))
		return -EAGAIN;

	const int64_t error = wait_for_change(file, events, NEVER);

	return error == -EINTR ? -ERESTARTSYS : error;
}

void transfer_note(struct file *file, bool writes, size_t size, int64_t count)
{
	const uint32_t used = writes ? WRITABLE : READABLE | POLLPRI;

	if (!file->operations->watch || count == 0 || (writes && count == (int64_t)size))
		return;
	/* A call that fails has taken the pending error, and no bytes. */
	file_notify(file, count > 0 || count == -EAGAIN ? used | POLLERR : POLLERR);
}

int64_t transfer_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	const int64_t count = file->operations->read(file, buffer, size, offset);

	transfer_note(file, false, size, count);
	return count;
}

int64_t transfer_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	const int64_t count = file->operations->write(file, buffer, size, offset);

	transfer_note(file, true, size, count);
	if (count > 0)
		evidence_note_written(file, buffer, count);
	else if (size > 0 && (count != -EAGAIN || file->flags & O_NONBLOCK))
		evidence_note_refused(file);
	if (count == -EPIPE)
		signal_raise(SIGPIPE);
	return count;
}

/* How many of the next bytes the program's mappings allow. They are copied if there is a buffer. */
static size_t visit(const struct iovec *vector, size_t size, int access, char *buffer)
{
	size_t done = 0;

	for (; done < size; vector++) {
		const size_t wanted = min(vector->iov_len, size - done);
		const size_t ready = user_prepare((uintptr_t)vector->iov_base, wanted, access);

		if (buffer && access == PROT_READ)
			memcpy(buffer + done, vector->iov_base, ready);
		else if (buffer)
			memcpy(vector->iov_base, buffer + done, ready);
		done += ready;
		if (ready < wanted)
			break;
	}
	return done;
}

static void advance(struct transfer *transfer, size_t count)
{
	transfer->size -= count;
	if (transfer->offset != MB_NO_OFFSET)
		transfer->offset += count;
	while (transfer->size > 0 && count >= transfer->vectors->iov_len)
		count -= transfer->vectors++->iov_len;
	transfer->vectors->iov_base = (char *)transfer->vectors->iov_base + count;
	transfer->vectors->iov_len -= count;
}

struct span transfer_span(struct transfer *transfer, size_t wanted)
{
	advance(transfer, 0);

	const struct iovec *vectors = transfer->vectors;
	const int access = transfer->writes ? PROT_READ : PROT_WRITE;

	if (vectors->iov_len >= wanted && !user_shows_file((uintptr_t)vectors->iov_base, wanted))
		return (struct span){ vectors->iov_base, visit(vectors, wanted, access, NULL) };

	char *buffer = transfer_buffer();

	return (struct span){ buffer,
			      visit(vectors, wanted, access, transfer->writes ? buffer : NULL) };
}

int64_t transfer_advance(struct transfer *transfer, struct span span, int64_t count)
{
	if (count <= 0)
		return count;
	if (!transfer->writes && span.bytes != transfer->vectors->iov_base &&
	    visit(transfer->vectors, count, PROT_WRITE, span.bytes) < (size_t)count)
		return -EFAULT;
	advance(transfer, count);
	return count;
}

/* Linux looks at the buffer only once it has a byte for it. */
static int64_t read_into_nothing(const struct transfer *transfer)
{
	struct file *file = transfer->file;
	const int64_t offset =
		transfer->offset == MB_NO_OFFSET ? file_position(file) : (int64_t)transfer->offset;
	struct awaited awaited = { .file = file, .events = POLLIN };
	char byte;

	if (offset >= 0 && !file->operations->poll) {
		const int64_t count = file->operations->read(file, &byte, 1, offset);

		return count > 0 ? -EFAULT : count;
	}
	if (wait_for_files(&awaited, 1, 0) <= 0)
		return -EAGAIN;
	return awaited.ready & POLLIN ? -EFAULT : 0;
}

static int64_t step(struct transfer *transfer, size_t wanted)
{
	const struct span span = transfer_span(transfer, wanted);
	int64_t count;

	if (span.size == 0 && wanted > 0)
		return transfer->writes ? -EFAULT : read_into_nothing(transfer);
	if (transfer->writes)
		count = transfer_write(transfer->file, span.bytes, span.size, transfer->offset);
	else
		count = transfer_read(transfer->file, span.bytes, span.size, transfer->offset);
	return transfer_advance(transfer, span, count);
}

static int64_t run_steps(struct transfer *transfer)
{
	size_t done = 0;

	if (transfer->writes && transfer->file->operations->discards_writes)
		return transfer->size;
	for (;;) {
		const size_t wanted = min(transfer->size, MB_IO_SIZE);
		int64_t count = step(transfer, wanted);

		/* A read waits only for its first byte, a write until its last is taken. */
		if (count == -EAGAIN && !transfer->never_waits && (transfer->writes || done == 0)) {
			count = transfer_wait(transfer->file, transfer->writes ? POLLOUT : POLLIN);
			if (count == 0)
				continue;
		}
		if (count <= 0)
			return done > 0 ? (int64_t)done : count;
		done += count;
		if (transfer->size == 0 || (!transfer->writes && (size_t)count < wanted))
			return done;
		/* Linux cuts a write short at RLIMIT_FSIZE, and signals only the next one. */
		if ((size_t)count < wanted && !file_can_block(transfer->file) &&
		    limit_of(RLIMIT_FSIZE) != RLIM_INFINITY)
			return done;
	}
}

int64_t transfer_run(struct transfer *transfer)
{
	const int64_t result = run_steps(transfer);

	if (transfer->writes && transfer->size > 0)
		evidence_note_refused(transfer->file);
	return result;
}
