/* Moving bytes between the program and a file, with as much waiting as that takes. */
#ifndef SERVICE_TRANSFER_H
#define SERVICE_TRANSFER_H

#include "files/file.h"

struct transfer {
	struct file *file;
	bool writes;
	/* Give EAGAIN rather than wait, whatever the file's flags. */
	bool never_waits;
	/* MB_NO_OFFSET for the file's own position. */
	uint64_t offset;
	/* In the program's memory. They are used up as the transfer goes on. */
	struct iovec *vectors;
	/* Their total, or less. */
	size_t size;
};

/* Returns the count, or an error if no byte moved. The caller holds the file. */
int64_t transfer_run(struct transfer *transfer);

/* Copies vectors in from the program. Returns their total size, or an error. */
int64_t transfer_read_vectors(struct iovec *vectors, uint64_t address, size_t count);

/* The next bytes of a transfer as one buffer, which does not survive blocking. */
struct span {
	char *bytes;
	/* Less than was wanted if the program's mappings allow no more. */
	size_t size;
};

struct span transfer_span(struct transfer *transfer, size_t wanted);
/* Takes the count of the span's bytes that moved, or an error, and returns that or -EFAULT. */
int64_t transfer_advance(struct transfer *transfer, struct span span, int64_t count);
/* Tells edge-triggered epoll what a read or a write of a file that the OS serves came to. */
void transfer_note(struct file *file, bool writes, size_t size, int64_t count);

/* Answers -EAGAIN: waits until the file is worth another try (0), if its flags allow that. */
int64_t transfer_wait(struct file *file, uint32_t events);
/* As the file's `read` and `write`, with transfer_note. The second raises SIGPIPE. */
int64_t transfer_read(struct file *file, void *buffer, size_t size, uint64_t offset);
int64_t transfer_write(struct file *file, const void *buffer, size_t size, uint64_t offset);
/* MB_IO_SIZE bytes, which do not survive blocking. */
char *transfer_buffer(void);

#endif
