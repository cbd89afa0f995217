/*
 * Serving one request, which may come from a program that has taken over its runtime.
 *
 * The order is the same for every call: copy the record, check its shape against the table, copy
 * its paths, resolve handles and paths, ask the policy, run the handler, tell the launcher.
 */
#include "calls.h"
#include "channel.h"
#include "errors.h"
#include "grants.h"
#include "proxy.h"
#include "session.h"
#include "sockets.h"

#include <minibox/os_contracts.h>
#include <string.h>

/* Where a call has the parameters that mean the same in every call: their index plus one. */
struct roles {
	uint8_t handle, path, new_path, target, flags, mode, size, address;
	/* The handle must be a socket's. */
	bool on_socket;
};

#define AT(call, parameter) (MB_AT_##call##_##parameter + 1)
#define ON_HANDLE(call) .handle = AT(call, HANDLE)
#define ON_PATH(call) .path = AT(call, PATH)
#define ON_SOCKET(call) ON_HANDLE(call), .on_socket = true
#define WITH_ADDRESS(call) .address = AT(call, ADDRESS)
#define WITH_FLAGS(call) .flags = AT(call, FLAGS)
#define WITH_MODE(call) .mode = AT(call, MODE)

static const struct roles roles_of[MB_OS_CALLS] = {
	[MB_OS_OPEN] = { ON_PATH(OPEN), WITH_FLAGS(OPEN), WITH_MODE(OPEN) },
	[MB_OS_CLOSE] = { ON_HANDLE(CLOSE) },
	[MB_OS_READ] = { ON_HANDLE(READ), .size = AT(READ, DATA) },
	[MB_OS_WRITE] = { ON_HANDLE(WRITE), .size = AT(WRITE, DATA) },
	[MB_OS_SEEK] = { ON_HANDLE(SEEK) },
	[MB_OS_STAT] = { ON_PATH(STAT), WITH_FLAGS(STAT) },
	[MB_OS_STATFS] = { ON_PATH(STATFS) },
	[MB_OS_ACCESS] = { ON_PATH(ACCESS), WITH_FLAGS(ACCESS), WITH_MODE(ACCESS) },
	[MB_OS_READDIR] = { ON_HANDLE(READDIR) },
	[MB_OS_READLINK] = { ON_PATH(READLINK) },
	[MB_OS_LOCATE] = { ON_HANDLE(LOCATE) },
	[MB_OS_MKDIR] = { ON_PATH(MKDIR), WITH_MODE(MKDIR) },
	[MB_OS_MKFIFO] = { ON_PATH(MKFIFO), WITH_MODE(MKFIFO) },
	[MB_OS_UNLINK] = { ON_PATH(UNLINK) },
	[MB_OS_RMDIR] = { ON_PATH(RMDIR) },
	[MB_OS_RENAME] = { ON_PATH(RENAME), WITH_FLAGS(RENAME), .new_path = AT(RENAME, NEW_PATH) },
	[MB_OS_LINK] = { ON_PATH(LINK), WITH_FLAGS(LINK), .new_path = AT(LINK, NEW_PATH) },
	[MB_OS_SYMLINK] = { ON_PATH(SYMLINK), .target = AT(SYMLINK, TARGET) },
	[MB_OS_CHMOD] = { ON_PATH(CHMOD), WITH_FLAGS(CHMOD), WITH_MODE(CHMOD) },
	[MB_OS_CHOWN] = { ON_PATH(CHOWN), WITH_FLAGS(CHOWN) },
	[MB_OS_UTIMES] = { ON_PATH(UTIMES), WITH_FLAGS(UTIMES) },
	[MB_OS_TRUNCATE] = { ON_PATH(TRUNCATE), .size = AT(TRUNCATE, SIZE) },
	[MB_OS_ALLOCATE] = { ON_HANDLE(ALLOCATE), WITH_FLAGS(ALLOCATE),
			     .size = AT(ALLOCATE, SIZE) },
	[MB_OS_SYNC] = { ON_HANDLE(SYNC) },
	[MB_OS_LOCK] = { ON_HANDLE(LOCK) },
	[MB_OS_CONTROL] = { ON_HANDLE(CONTROL) },
	[MB_OS_BIND] = { ON_SOCKET(BIND), WITH_ADDRESS(BIND), WITH_MODE(BIND) },
	[MB_OS_LISTEN] = { ON_SOCKET(LISTEN) },
	[MB_OS_ACCEPT] = { ON_SOCKET(ACCEPT) },
	[MB_OS_CONNECT] = { ON_SOCKET(CONNECT), WITH_ADDRESS(CONNECT) },
	[MB_OS_SEND] = { ON_SOCKET(SEND), WITH_ADDRESS(SEND), WITH_FLAGS(SEND),
			 .size = AT(SEND, DATA) },
	[MB_OS_RECEIVE] = { ON_SOCKET(RECEIVE), WITH_FLAGS(RECEIVE), .size = AT(RECEIVE, DATA) },
	[MB_OS_SOCKET_CONTROL] = { ON_SOCKET(SOCKET_CONTROL) },
};

#define HANDLER(name, NAME) [MB_OS_##NAME] = serve_##name,
static int64_t (*const handlers[MB_OS_CALLS])(const struct call *) = { MB_EACH_OS_CALL(HANDLER) };

/* A call as the launcher is told of it. */
struct event {
	struct mb_call_event head;
	char texts[2 * ADDRESS_TEXT_SIZE];
};

static bool take_parameters(const struct mb_call_record *record, uint8_t *buffer, size_t size,
			    struct call *call)
{
	uint64_t end = sizeof(*record);

	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter_contract *contract =
			&mb_os_contracts[record->number].parameters[at];
		const struct mb_parameter *given = &record->parameters[at];

		if (given->kind != contract->kind || (given->kind == MB_KIND_NONE && given->value))
			return false;
		if (given->size < contract->least || given->size > contract->most)
			return false;
		if (given->size) {
			if (given->size % contract->unit || given->value % MB_PARAMETER_ALIGNMENT ||
			    given->value < end || given->value > size ||
			    given->size > size - given->value)
				return false;
			end = given->value + given->size;
		}
		call->integers[at] = given->kind == MB_KIND_INTEGER ? given->value : 0;
		call->bytes[at].data = buffer + end - given->size;
		call->bytes[at].size = given->size;
	}
	return true;
}

/* Copies a text, terminates the copy, and checks the copy. A text that is absent is empty. */
static bool take_text(const struct call *call, uint8_t role, char text[MB_PATH_SIZE + 1])
{
	const size_t size = role ? call->bytes[role - 1].size : 0;

	if (role)
		memcpy(text, call->bytes[role - 1].data, size);
	text[size] = '\0';
	return strlen(text) == size;
}

static uint64_t integer(const struct call *call, uint8_t role)
{
	return role ? call->integers[role - 1] : 0;
}

/* What a call does with a link at the end of its first path. */
static enum follow follow_of(uint64_t number, uint32_t flags)
{
	switch (number) {
	case MB_OS_MKDIR:
	case MB_OS_MKFIFO:
	case MB_OS_UNLINK:
	case MB_OS_RMDIR:
	case MB_OS_RENAME:
	case MB_OS_SYMLINK:
		return FOLLOW_NEVER;
	case MB_OS_OPEN:
		if (open_flags(flags) & O_CREAT)
			return flags & (O_EXCL | O_NOFOLLOW) ? FOLLOW_NEVER : FOLLOW_UNLESS_SLASH;
		return flags & O_NOFOLLOW ? FOLLOW_BEFORE_SLASH : FOLLOW_ALWAYS;
	case MB_OS_LINK:
		return flags & AT_SYMLINK_FOLLOW ? FOLLOW_ALWAYS : FOLLOW_BEFORE_SLASH;
	case MB_OS_READLINK:
		return FOLLOW_BEFORE_SLASH;
	default:
		return flags & AT_SYMLINK_NOFOLLOW ? FOLLOW_BEFORE_SLASH : FOLLOW_ALWAYS;
	}
}

static struct handle *handle_of(uint64_t number, const struct call *call)
{
	const struct roles *roles = &roles_of[number];

	if (!roles->handle)
		return NULL;
	if (roles->on_socket || number == MB_OS_CLOSE)
		return handles_get(integer(call, roles->handle));
	return handles_get_file(integer(call, roles->handle));
}

/* An address's path is the parameter after it. */
static bool resolve_address(uint8_t role, struct call *call)
{
	char path[MB_PATH_SIZE + 1];

	call->to.text[0] = '\0';
	if (!role)
		return true;
	call->to.address = *(const volatile struct mb_address *)call->bytes[role - 1].data;
	return take_text(call, role + 1, path) && network_resolve(path, &call->to);
}

/* A path's directory is the parameter before it. */
static bool resolve(uint64_t number, struct call *call)
{
	const struct roles *roles = &roles_of[number];
	char path[MB_PATH_SIZE + 1];
	char new_path[MB_PATH_SIZE + 1];

	if (!take_text(call, roles->path, path) || !take_text(call, roles->new_path, new_path) ||
	    !take_text(call, roles->target, call->target))
		return false;
	call->flags = (uint32_t)integer(call, roles->flags);
	call->mode = (uint32_t)integer(call, roles->mode);
	if (roles->path)
		grants_resolve(handles_get_file(integer(call, roles->path - 1)), path,
			       follow_of(number, call->flags), &call->place);
	if (roles->new_path)
		grants_resolve(handles_get_file(integer(call, roles->new_path - 1)), new_path,
			       FOLLOW_NEVER, &call->new_place);
	return resolve_address(roles->address, call);
}

/* Done before the handler runs, which may close the handle. Returns the event's size. */
static size_t describe(uint64_t number, const struct call *call, struct event *event)
{
	const struct roles *roles = &roles_of[number];
	const char *path = roles->path ? call->place.path : "";
	const char *new_path = roles->new_path ? call->new_place.path : "";
	const char *address = call->to.text;
	struct mb_call_event *head = &event->head;
	char *end = event->texts;

	if (call->handle)
		path = call->handle->path;
	if (!address[0] && call->handle && call->handle->socket)
		address = call->handle->socket->peer ?: call->handle->socket->local ?: "";
	*head = (struct mb_call_event){
		.number = (uint32_t)number,
		.present = roles->flags ? MB_PRESENT_FLAGS : 0,
		.flags = call->flags,
		.path_size = (uint32_t)strlen(path),
		.new_path_size = (uint32_t)strlen(new_path),
		.address_size = strlen(address),
	};
	if (roles->size) {
		head->present |= MB_PRESENT_SIZE;
		head->size = call->bytes[roles->size - 1].size ?: integer(call, roles->size);
	}
	if (roles->mode && (number != MB_OS_OPEN || open_flags(call->flags) & O_CREATING)) {
		head->present |= MB_PRESENT_MODE;
		head->mode = call->mode;
	}
	end = mempcpy(end, path, head->path_size);
	end = mempcpy(end, new_path, head->new_path_size);
	end = mempcpy(end, address, head->address_size);
	return (size_t)(end - (char *)event);
}

static bool is_watched(uint64_t number, const struct call *call)
{
	const bool only_takes_signals = number == MB_OS_WAIT &&
					!call->bytes[MB_AT_WAIT_ITEMS].size &&
					!call->integers[MB_AT_WAIT_NANOSECONDS];

	return mb_os_contracts[number].seen_by_policy && !only_takes_signals;
}

static bool are_held_writes(uint64_t number, const struct call *call)
{
	return number == MB_OS_WRITE && call->integers[MB_AT_WRITE_HANDLE] == MB_HELD_WRITES &&
	       session_start()->takes_held_writes;
}

static int64_t perform(const struct options *options, uint64_t number, const struct call *call)
{
	const struct mb_os_contract *contract = &mb_os_contracts[number];
	const bool watched = is_watched(number, call);
	const bool asks = watched && options->ask && !(options->unasked >> number & 1);
	struct event event;
	const size_t size = describe(number, call, &event);
	int64_t result;

	if (asks && !channel_ask(&event, size))
		result = refused(MB_REFUSAL_POLICY);
	else if (are_held_writes(number, call))
		result = serve_held_writes(call);
	else if (roles_of[number].handle && !call->handle)
		result = -EBADF;
	else if (roles_of[number].on_socket && !call->handle->socket)
		result = -ENOTSOCK;
	else
		result = handlers[number](call);

	event.head.refusal = refusal_in(result);
	if (event.head.refusal)
		result = -EACCES;
	else if (result < 0 && !mb_errno_listed(contract, (uint64_t)-result))
		result = -EIO;
	event.head.result = result;
	if (watched && (event.head.refusal || options->trace))
		channel_send(MB_MESSAGE_KIND_CALL, &event, size);
	return result;
}

static int64_t route(const struct options *options, const struct mb_call_record *record,
		     struct call *call)
{
	const uint64_t number = record->number;

	call->handle = NULL;
	if (proxy_holds_all() &&
	    (number == MB_OS_SOCKET || roles_of[number].handle || roles_of[number].path))
		return proxy_pass(record, call);
	call->handle = handle_of(number, call);
	if (proxy_fd() >= 0 && (number == MB_OS_SOCKET || (call->handle && call->handle->socket)))
		return proxy_serve(record, call);
	return resolve(number, call) ? perform(options, number, call) : -EINVAL;
}

void session_serve(const struct options *options, uint8_t *buffer, size_t size)
{
	struct mb_call_record record;
	struct call call;
	int64_t result;

	memcpy(&record, buffer, sizeof(record));
	/* The compiler must not read the buffer again in place of the copy. */
	__asm__ volatile("" : : "r"(&record) : "memory");
	if (record.number >= MB_OS_CALLS)
		result = -ENOSYS;
	else if (!take_parameters(&record, buffer, size, &call))
		result = -EINVAL;
	else
		result = route(options, &record, &call);
	memcpy(buffer + offsetof(struct mb_call_record, result), &result, sizeof(result));
}
