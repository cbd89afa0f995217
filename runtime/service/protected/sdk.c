/*
 * The secure-file calls of the MiniBox paper. They are the ordinary calls, but refuse whatever is
 * not protected, so a missing --protect cannot leave data in plain. A key's id is a descriptor of a
 * folder under that key.
 */
#include "attest/sdk.h"
#include "files/descriptors.h"
#include "handlers/memory.h"
#include "protected/protected.h"

syscall_handler sys_openat, sys_mkdirat, sys_read, sys_write, sys_close, sys_fsync;

static int64_t check(const struct place *place)
{
	return place->file_system == &protected_file_system && !memory_holds(place) ? 0 : -ENOKEY;
}

static int64_t check_place(int folder, uint64_t path, int flags)
{
	struct path_buffer buffer;
	struct place place;
	const int64_t error = place_find(&place, &buffer, folder, path, flags);

	return error ?: check(&place);
}

static int64_t check_descriptor(int fd)
{
	struct file *file = descriptor_file_or_path(fd);

	if (!file)
		return -EBADF;
	const struct place place = place_of(file);

	return check(&place);
}

SYSCALL(minibox_read_siokey, uint64_t path)
{
	const int64_t error = check_place(AT_FDCWD, path, 0);

	return error ? error
		     : sys_openat((const uint64_t[]){ AT_FDCWD, path, O_PATH | O_DIRECTORY, 0 });
}

SYSCALL(minibox_create_siokey, uint64_t path)
{
	int64_t error = check_place(AT_FDCWD, path, 0);

	if (!error)
		error = sys_mkdirat((const uint64_t[]){ AT_FDCWD, path, S_IRWXU });
	return error && error != -EEXIST ? error : serve_minibox_read_siokey(path);
}

SYSCALL(minibox_secure_open, int key, uint64_t path, uint32_t flags, uint32_t mode)
{
	int64_t error = check_descriptor(key);

	if (error || (error = check_place(key, path, 0)))
		return error;
	return sys_openat((const uint64_t[]){ key, path, flags, mode });
}

SYSCALL(minibox_secure_read, int fd, uint64_t buffer, size_t size)
{
	const int64_t error = check_descriptor(fd);

	return error ? error : sys_read((const uint64_t[]){ fd, buffer, size });
}

SYSCALL(minibox_secure_write, int fd, uint64_t buffer, size_t size)
{
	const int64_t error = check_descriptor(fd);

	return error ? error : sys_write((const uint64_t[]){ fd, buffer, size });
}

/* As in the paper, closing makes the file fresh. */
SYSCALL(minibox_secure_close, int fd)
{
	const uint64_t arguments[] = { fd };
	const int64_t error = check_descriptor(fd);

	if (error)
		return error;
	const int64_t synced = descriptor_file(fd) ? sys_fsync(arguments) : 0;
	const int64_t closed = sys_close(arguments);

	return synced ? synced : closed;
}
