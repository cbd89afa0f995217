/* Sockets: what all of them share, and what each kind does in its own way. */
#ifndef SERVICE_SOCKET_H
#define SERVICE_SOCKET_H

#include <minibox/sockets.h>

#include "files/transfer.h"
#include "net/linux_sockets.h"

/* Open files on their way through a socket pair. */
struct rights {
	size_t count;
	struct file *files[SCM_MAX_FD];
};

/* What goes with the bytes of one send or receive. */
struct envelope {
	/* The call's MSG_ flags. */
	uint32_t flags;
	/* The destination, or the source. */
	struct socket_name name;
	/* Whoever takes them sets this to NULL. */
	struct rights *rights;
	/* Of a message that was received, before it was cut to fit. */
	size_t whole_size;
};

/* The start of each kind's own record. */
struct socket {
	const struct socket_operations *operations;
	struct file *file;
	uint32_t family, type;
	bool listens;
	/* Of a datagram socket that is shut down: a receive that would wait gives 0 instead. */
	bool expects_no_more;
	/* SO_RCVTIMEO and SO_SNDTIMEO. Zero means none. */
	uint64_t receive_timeout, send_timeout;
	/* Only kept for the program: closing never waits. */
	struct mb_option_value linger;
};

/* As with files, no operation blocks, and a buffer holds at most MB_SOCKET_IO_SIZE. */
struct socket_operations {
	int64_t (*bind)(struct socket *socket, const struct socket_name *name);
	int64_t (*listen)(struct socket *socket, int backlog);
	int64_t (*accept)(struct socket *socket, struct file **accepted, struct socket_name *peer);
	/* Once it has given -EINPROGRESS, calling it again tells how that went. */
	int64_t (*connect)(struct socket *socket, const struct socket_name *name);
	int64_t (*send)(struct socket *socket, const void *bytes, size_t size,
			struct envelope *envelope);
	int64_t (*receive)(struct socket *socket, void *bytes, size_t size,
			   struct envelope *envelope);
	int64_t (*name)(struct socket *socket, bool of_peer, struct socket_name *name);
	/* Any operation but those on names. */
	int64_t (*control)(struct socket *socket, enum mb_socket_operation operation,
			   uint64_t argument, struct mb_option_value *value);
};

/* The operations that the file of every socket has. */
#define SOCKET_FILE_OPERATIONS \
	.file_system = &inside_file_system, .read = socket_file_read, .write = socket_file_write, \
	.transfer = socket_file_transfer, .seek = file_seek_refused, \
	.control = socket_file_control

int64_t socket_file_read(struct file *file, void *buffer, size_t size, uint64_t offset);
int64_t socket_file_write(struct file *file, const void *buffer, size_t size, uint64_t offset);
int64_t socket_file_transfer(struct transfer *transfer);
int64_t socket_file_control(struct file *file, enum mb_control_operation operation,
			    uint64_t argument, void *answer, size_t size);

/* The caller gets the first reference of each file. */
int64_t outside_socket_create(uint32_t family, uint32_t type, struct file **file);
void socket_pair_create(uint32_t type, struct file *files[2]);
/* Makes a socket, whose record has this size and holds nothing else, one that the OS serves. */
int64_t outside_socket_take_over(struct socket *socket, size_t record_size);
/* Whether it is a socket in which open files can wait. */
bool socket_can_hold_rights(const struct file *file);

/* For a socket that has all the names and peers that it can have. */
int64_t socket_bind_refused(struct socket *socket, const struct socket_name *name);
int64_t socket_listen_refused(struct socket *socket, int backlog);
int64_t socket_accept_refused(struct socket *socket, struct file **accepted,
			      struct socket_name *peer);
int64_t socket_connect_refused(struct socket *socket, const struct socket_name *name);

/* Gives 0, -EBADF or -ENOTSOCK. */
int64_t socket_find(int fd, struct socket **socket);

/* When a call that starts now must give up, by that time-out. */
uint64_t socket_deadline(uint64_t timeout);
/*
 * Waits until a call is worth another try (0), or gives what it must return. With no events it only
 * pauses, for what no wait can tell. The caller holds the file.
 */
int64_t socket_wait(struct socket *socket, uint32_t events, uint64_t deadline);

/* These wait as the flags say, and return the count. The caller holds the transfer's file. */
int64_t socket_send(struct transfer *transfer, struct envelope *envelope);
int64_t socket_receive(struct transfer *transfer, struct envelope *envelope);

/* Closes the files. NULL is ignored. */
void rights_free(struct rights *rights);

/* Names in the program's memory. `size_address` holds the room, and gets the whole size. */
int64_t socket_name_read(struct socket_name *name, uint64_t address, int size);
int64_t socket_name_write(const struct socket_name *name, uint64_t address, uint64_t size_address);

#endif
