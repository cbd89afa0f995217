/* The one place where a path is routed to a file system. */
#include "files/place.h"

#include "files/descriptors.h"
#include "files/inside.h"
#include "memory/user.h"
#include "trusted/trusted.h"

int64_t path_read(struct path_buffer *buffer, uint64_t address, bool may_be_empty)
{
	const int64_t size = user_read_string(buffer->text, address, sizeof(buffer->text));

	if (size == sizeof(buffer->text))
		return -ENAMETOOLONG;
	return size == 0 && !may_be_empty ? -ENOENT : size;
}

int64_t place_route(struct place *place, struct path_buffer *buffer, size_t size, int directory_fd,
		    int flags)
{
	struct file *origin = working_directory;

	if (buffer->text[0] == '/')
		origin = first_directory;
	else if (directory_fd != AT_FDCWD)
		origin = descriptor_file_or_path(directory_fd);
	if (!origin)
		return -EBADF;

	*place = place_of(origin);
	if (size == 0)
		return 0;
	place->path = buffer->text;
	place->size = size;
	place->follows = !(flags & AT_SYMLINK_NOFOLLOW);

	for (int tries = 0; tries <= LINK_LIMIT; tries++) {
		int64_t error = inside_route(place, flags & PLACE_QUERY);

		if (error || place->node || place->size == 0 ||
		    (error = trusted_route(place, buffer)) != ROUTE_AGAIN)
			return error;
	}
	return -ELOOP;
}

int64_t place_find(struct place *place, struct path_buffer *buffer, int directory_fd,
		   uint64_t address, int flags)
{
	const int64_t size = path_read(buffer, address, flags & AT_EMPTY_PATH);

	return size < 0 ? size : place_route(place, buffer, size, directory_fd, flags);
}
