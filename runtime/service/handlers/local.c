/* The life of a socket that starts inside, and the choice of who serves it. */
#include "handlers/local.h"

#include "files/inside.h"
#include "memory/heap.h"

static bool is_for_datagrams(const struct local *local)
{
	return local->end.socket.type == SOCK_DGRAM;
}

static uint32_t local_poll(struct file *file)
{
	struct local *local = file->object;

	return (is_for_datagrams(local) ? local_datagram_poll : local_stream_poll)(local);
}

static int64_t local_close(struct file *file)
{
	struct local *local = file->object;

	local_unbind(local);
	(is_for_datagrams(local) ? local_datagram_close : local_stream_close)(local);
	heap_free(local, sizeof(*local));
	return 0;
}

static const struct file_operations file_operations = {
	SOCKET_FILE_OPERATIONS,
	.poll = local_poll,
	.close = local_close,
};

struct local *local_create(uint32_t family, uint32_t type)
{
	struct local *local = heap_allocate(sizeof(*local));

	local->end = pair_end((struct socket){
		.operations =
			type == SOCK_DGRAM ? &local_datagram_operations : &local_stream_operations,
		.file = inside_create(INSIDE_SOCKET, inside_new_inode(), &file_operations, local),
		.family = family,
		.type = type,
	});
	return local;
}

static int64_t move_outside(struct local *local)
{
	const struct local_options options = local->options;
	struct socket *socket = &local->end.socket;
	const int64_t error = outside_socket_take_over(socket, sizeof(*local));

	if (error)
		return error;
	local_repeat_options(socket, &options);
	return LOCAL_MOVED;
}

int64_t local_route(struct local *local, const struct socket_name *name, enum purpose purpose,
		    struct destination *destination)
{
	const int64_t error = destination_of(&local->end.socket, name, purpose, destination);

	if (error)
		return error;
	if (destination->handler == MB_HANDLER_OS && !local->stays)
		return move_outside(local);
	if (destination->handler != MB_HANDLER_MEMORY)
		return destination_refusal(destination, purpose);
	local->stays = true;
	return 0;
}
