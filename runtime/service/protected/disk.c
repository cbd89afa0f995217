/* The files in a protected folder, as the OS stores them. Nothing here trusts what they hold. */
#include "core/os.h"
#include "files/outside.h"
#include "files/read_ahead.h"
#include "protected/volume.h"

#define NUMBER_DIGITS 10

static struct place place_in(const struct volume *volume, const char *name)
{
	return (struct place){ &outside_file_system, volume->directory, name, strlen(name),
			       .is_storage = true };
}

int64_t disk_open(const struct volume *volume, const char *name, uint32_t flags, struct file **file)
{
	const struct place place = place_in(volume, name);
	int64_t error = outside_file_system.open(&place, flags | O_NOFOLLOW | O_NONBLOCK,
						 flags & O_CREAT ? 0600 : 0, file);

	/* A folder on a read-only disk can still be read. */
	if (error == -EROFS && flags == O_RDWR)
		error = outside_file_system.open(&place, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0,
						 file);
	/* A link, a folder or a FIFO has taken the name. */
	if (error == -ELOOP || error == -EISDIR || error == -ENXIO ||
	    (!error && !outside_is_regular(*file)))
		volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
	return error;
}

static void close_object(struct volume *volume, uint32_t number)
{
	struct file **file = &volume->open_objects[number % OPEN_OBJECTS].file;

	if (*file)
		file_release(*file);
	*file = NULL;
}

int64_t disk_open_object(struct volume *volume, uint32_t number, bool creates, struct file **file)
{
	const __auto_type kept = &volume->open_objects[number % OPEN_OBJECTS];
	char name[NUMBER_DIGITS + 1] = { 0 };
	int64_t error = 0;

	if (!kept->file || kept->number != number) {
		close_object(volume, number);
		text_put_number(name, number);
		kept->number = number;
		error = disk_open(volume, name, O_RDWR | (creates ? O_CREAT : 0), &kept->file);
	}
	*file = kept->file;
	return error;
}

int64_t disk_remove(const struct volume *volume, const char *name)
{
	const struct place place = place_in(volume, name);
	const int64_t error = outside_file_system.remove(&place, false);

	return error == -ENOENT ? 0 : error;
}

int64_t disk_remove_object(struct volume *volume, uint32_t number)
{
	char name[NUMBER_DIGITS + 1] = { 0 };

	close_object(volume, number);
	text_put_number(name, number);
	return disk_remove(volume, name);
}

size_t disk_read(const struct volume *volume, struct file *file, void *bytes, size_t size,
		 uint64_t offset)
{
	size_t done = 0;

	for (int64_t count = 1; count > 0 && done < size; done += count) {
		count = read_ahead_read(file, (char *)bytes + done, size - done, offset + done);
		volume_require(volume, count);
	}
	return done;
}

/* Not by the file's own operation, since the program's RLIMIT_FSIZE does not concern these. */
int64_t disk_write(struct file *file, const void *bytes, size_t size, uint64_t offset)
{
	read_ahead_forget(file->inode);
	for (size_t done = 0; done < size;) {
		const int64_t count = os_write(file->outside.handle, (const char *)bytes + done,
					       size - done, offset + done);

		if (count <= 0)
			return count ? count : -EIO;
		done += count;
	}
	return 0;
}

int64_t disk_truncate(struct file *file, uint64_t size)
{
	return os_truncate(file->outside.handle, "", 0, size);
}

int64_t disk_sync(struct volume *volume, struct file *file)
{
	if (!volume->lasting_error && os_sync(file->outside.handle, file != volume->directory))
		volume->lasting_error = -EIO;
	return volume->lasting_error;
}

int64_t disk_load(const struct volume *volume, const char *name, void *bytes, size_t size)
{
	struct file *file;
	const int64_t error = disk_open(volume, name, O_RDONLY, &file);
	char extra;

	if (error == -ENOENT)
		return error;
	volume_require(volume, error);
	const size_t count = disk_read(volume, file, bytes, size, 0);
	const size_t more = count == size ? disk_read(volume, file, &extra, 1, size) : 0;

	file_release(file);
	return count + more;
}

int64_t disk_save(struct volume *volume, const char *name, const void *bytes, size_t size)
{
	struct file *file;
	int64_t error = disk_open(volume, name, O_WRONLY | O_CREAT | O_TRUNC, &file);

	if (error)
		return error;
	error = disk_write(file, bytes, size, 0);
	if (!error)
		error = disk_sync(volume, file);
	file_release(file);
	return error;
}
