/*
 * There is one buffer. A socket gets it after a few receives in a row that were filled, and keeps
 * it while any byte is left.
 *
 * The OS cannot say that those bytes are ready, so the file does. A thread that is already asleep
 * would not hear of that, so nothing is taken ahead while one waits for the OS.
 */
#include "net/receive_ahead.h"

#include "memory/heap.h"
#include "threads/block.h"

#define FILLED_BEFORE_AHEAD 4
#define AS_GOOD_AS_FILLED 16384

static struct {
	const struct socket *socket;
	unsigned int filled;
	size_t start, size;
	char *bytes;
} ahead;

size_t receive_ahead_held(const struct socket *socket)
{
	return ahead.socket == socket ? ahead.size : 0;
}

void receive_ahead_drop(const struct socket *socket)
{
	if (ahead.socket != socket)
		return;
	socket->file->outside.holds_input = false;
	ahead.socket = NULL;
	ahead.size = 0;
}

static bool is_filled(size_t size, int64_t count)
{
	return count >= (int64_t)min(size, AS_GOOD_AS_FILLED);
}

static size_t take(char *bytes, size_t size)
{
	size = min(size, ahead.size);
	memcpy(bytes, ahead.bytes + ahead.start, size);
	ahead.start += size;
	ahead.size -= size;
	ahead.socket->file->outside.holds_input = ahead.size > 0;
	return size;
}

/*
 * A program may peek again and again until more has come, so the OS is asked for the rest. Only if
 * it has any: it would tell of a reset once, and that must come after the bytes that are held.
 */
static int64_t peek(struct socket *socket, char *bytes, size_t size, struct envelope *envelope,
		    receive_function *from_os)
{
	const size_t held = min(size, ahead.size);
	struct mb_option_value unread = { 0 };
	const bool has_more =
		held < size &&
		!socket->operations->control(socket, MB_SOCKET_OPERATION_UNREAD, 0, &unread) &&
		unread.words[0] > held;
	const int64_t more = has_more ? from_os(socket, bytes + held, size - held, envelope) : 0;

	if (more < 0 && more != -EAGAIN)
		return more;
	memcpy(bytes, ahead.bytes + ahead.start, held);
	return held + (more < 0 ? 0 : more);
}

static int64_t refill(struct socket *socket, char *bytes, size_t size, struct envelope *envelope,
		      receive_function *from_os)
{
	if (!ahead.bytes)
		ahead.bytes = heap_allocate(MB_SOCKET_IO_SIZE);

	const int64_t count = from_os(socket, ahead.bytes, MB_SOCKET_IO_SIZE, envelope);

	if (!is_filled(size, count))
		ahead.filled = 0;
	/* A policy's refusal may concern bytes that the program did not ask for. */
	if (count <= 0)
		return count == -EACCES ? from_os(socket, bytes, size, envelope) : count;
	ahead.start = 0;
	ahead.size = count;
	return take(bytes, size);
}

int64_t receive_ahead(struct socket *socket, char *bytes, size_t size, struct envelope *envelope,
		      receive_function *from_os)
{
	const bool peeks = envelope->flags & MSG_PEEK;

	if (receive_ahead_held(socket) > 0 && !(envelope->flags & MSG_OOB))
		return peeks ? peek(socket, bytes, size, envelope, from_os)
			     : (int64_t)take(bytes, size);
	if (peeks || envelope->flags & MSG_OOB || size == 0 || ahead.size > 0)
		return from_os(socket, bytes, size, envelope);

	if (ahead.socket != socket)
		ahead.filled = 0;
	ahead.socket = socket;
	if (ahead.filled == FILLED_BEFORE_AHEAD && size < MB_SOCKET_IO_SIZE &&
	    !block_has_outside_waiters())
		return refill(socket, bytes, size, envelope, from_os);

	const int64_t count = from_os(socket, bytes, size, envelope);

	ahead.filled = is_filled(size, count) ? min(ahead.filled + 1, FILLED_BEFORE_AHEAD) : 0;
	return count;
}
