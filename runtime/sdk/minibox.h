/*
 * What MiniBox offers a program beyond Linux. Build with: cc -I "$(minibox sdk)" ...
 *
 * There is nothing to link. Each function is a system call that the box serves itself, and returns
 * a size or zero, or else a negated errno:
 *
 *   ENOSYS  the program is not in a box
 *   ENOKEY  the platform has no root secret
 *   EFAULT  a pointer is bad
 *
 * The manual's page on attestation says what the results are worth on each backend.
 */
#ifndef MINIBOX_H
#define MINIBOX_H

#include <stddef.h>

#define MINIBOX_DIGEST_SIZE 32
#define MINIBOX_PCRS 8
/* Holds the program's identity. */
#define MINIBOX_PCR_IDENTITY 0
/* The first one that the program may extend. */
#define MINIBOX_PCR_PROGRAM 3
/* The most bytes that one blob holds, and how much larger than them it is. */
#define MINIBOX_SEAL_SIZE 4088
#define MINIBOX_SEAL_OVERHEAD 108
#define MINIBOX_QUOTE_DATA_SIZE 64
#define MINIBOX_QUOTE_SIZE 400

/* These numbers never change. */
enum minibox_call {
	MINIBOX_CALL_FIRST = 0x4d4200,
	MINIBOX_CALL_PCR_READ = MINIBOX_CALL_FIRST,
	MINIBOX_CALL_PCR_EXTEND,
	MINIBOX_CALL_SEAL,
	MINIBOX_CALL_UNSEAL,
	MINIBOX_CALL_QUOTE,
	MINIBOX_CALL_CREATE_SIOKEY,
	MINIBOX_CALL_READ_SIOKEY,
	MINIBOX_CALL_SECURE_OPEN,
	MINIBOX_CALL_SECURE_READ,
	MINIBOX_CALL_SECURE_WRITE,
	MINIBOX_CALL_SECURE_CLOSE,
	MINIBOX_CALL_SET_METHODS,
	MINIBOX_CALL_NOTIFY,
	MINIBOX_CALL_RETURN
};

#ifdef MINIBOX_IN_MODULE
long minibox_call(enum minibox_call call, size_t a, size_t b, size_t c, size_t d, size_t e);
#else
static __inline__ long minibox_call(enum minibox_call call, size_t a, size_t b, size_t c, size_t d,
				    size_t e)
{
	register size_t r10 __asm__("r10") = d;
	register size_t r8 __asm__("r8") = e;
	long result = call;

	__asm__ __volatile__("syscall"
			     : "+a"(result)
			     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
			     : "rcx", "r11", "memory");
	return result;
}
#endif

/* EINVAL: there is no such register. */
static __inline__ long minibox_pcr_read(unsigned index, unsigned char value[MINIBOX_DIGEST_SIZE])
{
	return minibox_call(MINIBOX_CALL_PCR_READ, index, (size_t)value, 0, 0, 0);
}

/*
 * Replaces a register by SHA-256 of its value and the digest.
 * EINVAL: there is no such register. EPERM: it is below MINIBOX_PCR_PROGRAM.
 */
static __inline__ long minibox_pcr_extend(unsigned index,
					  const unsigned char digest[MINIBOX_DIGEST_SIZE])
{
	return minibox_call(MINIBOX_CALL_PCR_EXTEND, index, (size_t)digest, 0, 0, 0);
}

/*
 * Encrypts data so that it opens only on this platform, and only for the identity that `recipient`
 * points to, or for this one if that is NULL. Returns the blob's size.
 * EMSGSIZE: more than MINIBOX_SEAL_SIZE bytes. ERANGE: the blob does not fit in `room`.
 */
static __inline__ long minibox_seal(const void *data, size_t size, void *blob, size_t room,
				    const unsigned char *recipient)
{
	return minibox_call(MINIBOX_CALL_SEAL, (size_t)data, size, (size_t)blob, room,
			    (size_t)recipient);
}

/*
 * Opens a blob, and returns the data's size. Any program can seal to this one. So with a NULL
 * `sealer` only this identity's own blobs open; otherwise the sealer's identity is written there,
 * and the caller must judge it; zeros mean that it was sealed from outside, by anyone.
 * A blob may be any that was ever made: it is not fresh.
 * EACCES: it is for, or from, another identity. ERANGE: the data does not fit in `room`.
 * EBADMSG: it is damaged, from another platform, or not a program's.
 */
static __inline__ long minibox_unseal(const void *blob, size_t size, void *data, size_t room,
				      unsigned char *sealer)
{
	return minibox_call(MINIBOX_CALL_UNSEAL, (size_t)blob, size, (size_t)data, room,
			    (size_t)sealer);
}

/*
 * Has the platform sign the data and every register. `minibox verify --program-quote` checks it.
 * EPERM: the data starts with the label by which the box vouches for a protected folder.
 */
static __inline__ long minibox_quote(const unsigned char data[MINIBOX_QUOTE_DATA_SIZE],
				     unsigned char quote[MINIBOX_QUOTE_SIZE])
{
	return minibox_call(MINIBOX_CALL_QUOTE, (size_t)data, (size_t)quote, 0, 0, 0);
}

/*
 * Secure files. These are open, read, write and close, with their errors, but give ENOKEY for
 * whatever is not under --protect. A key's id stands for a folder there, and is a descriptor.
 */

/* Returns the key's id for a protected folder, or one in it. It makes the latter if need be. */
static __inline__ long minibox_create_siokey(const char *folder)
{
	return minibox_call(MINIBOX_CALL_CREATE_SIOKEY, (size_t)folder, 0, 0, 0, 0);
}

/* The same for a folder that must exist. */
static __inline__ long minibox_read_siokey(const char *folder)
{
	return minibox_call(MINIBOX_CALL_READ_SIOKEY, (size_t)folder, 0, 0, 0, 0);
}

/* As openat. Returns a descriptor, which every other call takes too. */
static __inline__ long minibox_secure_open(int key, const char *path, int flags, unsigned mode)
{
	return minibox_call(MINIBOX_CALL_SECURE_OPEN, key, (size_t)path, flags, mode, 0);
}

static __inline__ long minibox_secure_read(int fd, void *buffer, size_t size)
{
	return minibox_call(MINIBOX_CALL_SECURE_READ, fd, (size_t)buffer, size, 0, 0);
}

static __inline__ long minibox_secure_write(int fd, const void *buffer, size_t size)
{
	return minibox_call(MINIBOX_CALL_SECURE_WRITE, fd, (size_t)buffer, size, 0, 0);
}

/* Syncs too: once it has returned zero, the OS cannot roll the file back. */
static __inline__ long minibox_secure_close(int fd)
{
	return minibox_call(MINIBOX_CALL_SECURE_CLOSE, fd, 0, 0, 0, 0);
}

/*
 * Methods. They serve the paths, addresses and streams that the manifest routes to "methods".
 *
 * Each runs on the thread that made the system call, and returns a count, zero or a negated errno.
 * It may make system calls and block, but must return: no longjmp, and no cancellation.
 */

/* One opening. The box owns the record, and the methods may change it at any time. */
struct minibox_file {
	void *state;
	/* How many bytes it has; or -1, as at first, for a stream, which has no offsets. */
	long size;
	/* For poll and epoll: POLLIN, POLLOUT and the like. It starts with those two. */
	unsigned ready;
};

struct minibox_methods {
	/*
	 * The name is an absolute path, an address such as "10.0.0.1:80" or "[0:0:0:0:0:0:0:1]:80",
	 * or "stdin", "stdout" or "stderr". The flags are those of open; stat and access use
	 * O_PATH.
	 */
	long (*open)(struct minibox_file *file, const char *name, int flags);
	/* The others may be NULL. After EAGAIN, a caller that blocks waits for minibox_notify. */
	long (*read)(struct minibox_file *file, void *buffer, size_t size, long offset);
	long (*write)(struct minibox_file *file, const void *buffer, size_t size, long offset);
	/* It follows each open that succeeded, unless the program ends first. */
	void (*close)(struct minibox_file *file);
};

/* The box enters a method here. It is not for programs to call. */
static __inline__ void minibox_dispatch(size_t a, size_t b, size_t c, size_t d,
					long (*method)(size_t, size_t, size_t, size_t))
{
	minibox_call(MINIBOX_CALL_RETURN, (size_t)method(a, b, c, d), 0, 0, 0, 0);
}

/* Copies the table. Until then, what it serves gives ENXIO. EBUSY: there is one. EINVAL: no open.
 */
static __inline__ long minibox_set_methods(const struct minibox_methods *methods)
{
	return minibox_call(MINIBOX_CALL_SET_METHODS, (size_t)methods, (size_t)minibox_dispatch, 0,
			    0, 0);
}

/* Wakes those who wait for the file, after a change of `ready`. EBADF: it is closed. */
static __inline__ long minibox_notify(struct minibox_file *file)
{
	return minibox_call(MINIBOX_CALL_NOTIFY, (size_t)file, 0, 0, 0, 0);
}

#endif
