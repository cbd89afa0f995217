/* fcntl, ioctl and locks. */
#include <asm/ioctls.h>
#include <asm/termios.h>

#include "core/syscall.h"
#include "events/pipe.h"
#include "files/descriptors.h"
#include "handlers/console.h"
#include "memory/shared.h"
#include "memory/user.h"
#include "process/limits.h"
#include "threads/block.h"

/* What F_SETFL changes besides O_APPEND. None of them concerns the OS. */
#define STATUS_FLAGS (O_NONBLOCK | O_DIRECT | O_NOATIME)

/* The OS never waits for a lock, so waiting is trying again. */
static int64_t apply_lock(struct file *file, enum mb_lock_operation operation, struct mb_lock *lock,
			  bool waits)
{
	int64_t error;

	if (!file->operations->lock) {
		lock->type = F_UNLCK;
		return 0;
	}
	file_hold(file);
	shared_settle_whole(file->inode);
	for (unsigned int tries = 0;; tries++) {
		error = file->operations->lock(file, operation, lock);
		if (error != -EAGAIN || !waits || (error = block_before_retry(tries)))
			break;
	}
	if (!error && operation == MB_LOCK_OPERATION_SET)
		file->inode->has_record_locks = true;
	file_release(file);
	return error;
}

SYSCALL(flock, int fd, unsigned int operation)
{
	const unsigned int kind = operation & ~LOCK_NB;
	struct mb_lock lock = { .type = kind == LOCK_SH ? F_RDLCK : F_WRLCK };
	struct file *file = descriptor_file(fd);

	if (kind == LOCK_UN)
		lock.type = F_UNLCK;
	else if (kind != LOCK_SH && kind != LOCK_EX)
		return -EINVAL;
	if (!file)
		return -EBADF;
	return apply_lock(file, MB_LOCK_OPERATION_WHOLE, &lock, !(operation & LOCK_NB));
}

static int64_t convert_lock(struct file *file, const struct flock *given, struct mb_lock *lock)
{
	*lock = (struct mb_lock){ given->l_type, given->l_whence, given->l_start, given->l_len, 0 };
	if (lock->type > F_UNLCK || lock->whence > SEEK_END)
		return -EINVAL;
	if (lock->whence != SEEK_CUR)
		return 0;

	/* The OS may not know the position. A pipe has none. */
	const int64_t position = file_position(file);

	lock->whence = SEEK_SET;
	if (position > 0 && __builtin_add_overflow(lock->start, position, &lock->start))
		return -EOVERFLOW;
	return 0;
}

static int64_t lock_record(struct file *file, enum mb_lock_operation operation, uint64_t address,
			   bool waits)
{
	const bool tests =
		operation == MB_LOCK_OPERATION_TEST || operation == MB_LOCK_OPERATION_TEST_OWN;
	const bool own =
		operation == MB_LOCK_OPERATION_SET_OWN || operation == MB_LOCK_OPERATION_TEST_OWN;
	struct flock given;
	struct mb_lock lock;
	int64_t error = user_read(&given, address, sizeof(given));

	if (error || (error = convert_lock(file, &given, &lock)))
		return error;
	if (own && given.l_pid)
		return -EINVAL;
	error = apply_lock(file, operation, &lock, waits);
	if (error || !tests)
		return error;

	given.l_type = (short)lock.type;
	if (lock.type != F_UNLCK) {
		given.l_whence = (short)lock.whence;
		given.l_start = lock.start;
		given.l_len = lock.length;
		given.l_pid = (int)lock.pid;
	}
	return user_write(address, &given, sizeof(given));
}

static int64_t duplicate(struct file *file, unsigned int lowest, bool close_on_exec)
{
	const int fd = lowest < limit_of(RLIMIT_NOFILE) ? descriptor_find_free(lowest) : -EINVAL;

	return fd < 0 ? fd : descriptor_install(fd, file_hold(file), close_on_exec);
}

static int64_t set_flags(struct file *file, uint32_t flags)
{
	const int64_t error = file_set_append(file, flags & O_APPEND);

	if (!error)
		file->flags = (file->flags & ~STATUS_FLAGS) | (flags & STATUS_FLAGS);
	return error;
}

/* The commands that O_PATH does not allow. */
static int64_t control_open_file(struct file *file, unsigned int command, uint64_t argument)
{
	switch (command) {
	case F_SETFL:
		return set_flags(file, argument);
	case F_GETLK:
		return lock_record(file, MB_LOCK_OPERATION_TEST, argument, false);
	case F_SETLK:
	case F_SETLKW:
		return lock_record(file, MB_LOCK_OPERATION_SET, argument, command == F_SETLKW);
	case F_OFD_GETLK:
		return lock_record(file, MB_LOCK_OPERATION_TEST_OWN, argument, false);
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return lock_record(file, MB_LOCK_OPERATION_SET_OWN, argument,
				   command == F_OFD_SETLKW);
	case F_GETPIPE_SZ:
	case F_SETPIPE_SZ:
		return pipe_control_size(file, command == F_SETPIPE_SZ, argument);
	/* No owner, signal or lease can be set. */
	case F_GETOWN:
	case F_GETSIG:
		return 0;
	case F_GETLEASE:
		return F_UNLCK;
	default:
		return -EINVAL;
	}
}

SYSCALL(fcntl, int fd, unsigned int command, uint64_t argument)
{
	struct descriptor *descriptor = descriptor_at(fd);

	if (!descriptor)
		return -EBADF;
	struct file *file = descriptor->file;

	switch (command) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return duplicate(file, argument, command == F_DUPFD_CLOEXEC);
	case F_GETFD:
		return descriptor->close_on_exec ? FD_CLOEXEC : 0;
	case F_SETFD:
		descriptor->close_on_exec = argument & FD_CLOEXEC;
		return 0;
	case F_GETFL:
		return file->flags;
	default:
		return file->flags & O_PATH ? -EBADF : control_open_file(file, command, argument);
	}
}

static int64_t query(struct file *file, enum mb_control_operation operation, uint64_t address,
		     size_t size)
{
	struct termios largest_answer;

	if (!file->operations->control)
		return -ENOTTY;
	const int64_t error = file->operations->control(file, operation, 0, &largest_answer, size);

	return error ? error : user_write(address, &largest_answer, size);
}

SYSCALL(ioctl, int fd, unsigned int request, uint64_t argument)
{
	struct file *file = descriptor_file(fd);
	int on;

	if (!file)
		return -EBADF;
	switch (request) {
	case FIOCLEX:
	case FIONCLEX:
		return serve_fcntl(fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0);
	case FIONBIO:
		if (user_read(&on, argument, sizeof(on)))
			return -EFAULT;
		return set_flags(file, on ? file->flags | O_NONBLOCK : file->flags & ~O_NONBLOCK);
	case TCGETS:
		return query(file, MB_CONTROL_OPERATION_TERMINAL, argument, sizeof(struct termios));
	case TIOCGWINSZ:
		return query(file, MB_CONTROL_OPERATION_WINDOW, argument, sizeof(struct winsize));
	case FIONREAD:
		return query(file, MB_CONTROL_OPERATION_UNREAD, argument, sizeof(int));
	default:
		return is_console(file) ? console_ioctl(file, request, argument) : -ENOTTY;
	}
}
