#include "net/rights.h"

#include "files/descriptors.h"
#include "memory/heap.h"
#include "memory/user.h"

#define MOST_CONTROL_BYTES 0x20000

static uint64_t aligned(uint64_t size)
{
	return (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
}

static int64_t add_files(struct rights *rights, uint64_t address, size_t count)
{
	if (count > SCM_MAX_FD - rights->count)
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		int fd;

		if (user_read(&fd, address + i * sizeof(fd), sizeof(fd)))
			return -EFAULT;

		struct file *file = descriptor_file_or_path(fd);

		if (!file)
			return -EBADF;
		/* Pairs that held each other could never be freed. */
		if (socket_can_hold_rights(file))
			return -EOPNOTSUPP;
		rights->files[rights->count++] = file_hold(file);
	}
	return 0;
}

int64_t rights_read(const struct msghdr *header, struct rights **rights)
{
	struct cmsghdr control;

	if (header->control_size > MOST_CONTROL_BYTES)
		return -ENOBUFS;
	for (uint64_t at = 0; at + sizeof(control) <= header->control_size;
	     at += aligned(control.size)) {
		if (user_read(&control, header->control + at, sizeof(control)))
			return -EFAULT;
		if (control.size < sizeof(control) || control.size > header->control_size - at ||
		    control.level != SOL_SOCKET || control.type != SCM_RIGHTS)
			return -EINVAL;

		const size_t count = (control.size - sizeof(control)) / sizeof(int);

		if (count > 0 && !*rights)
			*rights = heap_allocate(sizeof(**rights));

		const int64_t error =
			count ? add_files(*rights, header->control + at + sizeof(control), count)
			      : 0;

		if (error)
			return error;
	}
	return 0;
}

void rights_deliver(const struct rights *rights, struct msghdr *header, bool close_on_exec)
{
	struct cmsghdr control = { sizeof(control), SOL_SOCKET, SCM_RIGHTS };
	const uint64_t room = header->control_size;
	size_t given = 0;

	header->control_size = 0;
	if (!rights)
		return;
	for (; given < rights->count && control.size + sizeof(int) <= room; given++) {
		const int fd = descriptor_find_free(0);

		if (fd < 0 || user_write(header->control + control.size, &fd, sizeof(fd)))
			break;
		descriptor_install(fd, file_hold(rights->files[given]), close_on_exec);
		control.size += sizeof(fd);
	}
	if (given < rights->count)
		header->flags |= MSG_CTRUNC;
	if (given > 0 && user_write(header->control, &control, sizeof(control)) == 0)
		header->control_size = min(aligned(control.size), room);
}
