#include "confine.h"

#include "errors.h"
#include "marks.h"
#include "network.h"
#include "sockets.h"
#include "tree.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Newer than some systems' headers. */
#define RIGHT_REFER (1ULL << 13)
#define RIGHT_TRUNCATE (1ULL << 14)
#define RIGHT_BIND_TCP (1ULL << 0)
#define RIGHT_CONNECT_TCP (1ULL << 1)
#define SCOPE_ABSTRACT_SOCKETS (1ULL << 0)
#define RULE_PORT 2

struct ruleset_attributes {
	uint64_t files, ports, scopes;
};

#define READ_RIGHTS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FILE_RIGHTS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TRUNCATE)
#define LISTEN_RIGHTS (LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_REMOVE_FILE)
#define NEVER_GRANTED \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

#define FILTER_LINES 1024
#define DENY (SECCOMP_RET_ERRNO | EPERM)
#define IOCTL_TYPE_MASK 0xff00
#define IOCTL_TYPE_TERMINAL (TCGETS & IOCTL_TYPE_MASK)

/* clang-format off */
static const int own_calls[] = {
	/* What serves the program. */
	SYS_chmod, SYS_clock_gettime, SYS_close, SYS_faccessat2, SYS_fallocate, SYS_fchownat,
	SYS_fcntl, SYS_fdatasync, SYS_flock, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_ftruncate,
	SYS_getdents64, SYS_geteuid, SYS_linkat, SYS_lseek, SYS_mkdirat, SYS_mknodat,
	SYS_newfstatat, SYS_openat, SYS_openat2, SYS_poll, SYS_ppoll, SYS_pread64, SYS_pwrite64,
	SYS_read, SYS_readlinkat, SYS_renameat, SYS_renameat2, SYS_symlinkat, SYS_truncate,
	SYS_unlinkat, SYS_utimensat, SYS_write, SYS_writev,
	SYS_accept4, SYS_getpeername, SYS_getsockname, SYS_getsockopt, SYS_recvfrom, SYS_shutdown,
	/* What the C library needs. */
	SYS_brk, SYS_exit_group, SYS_futex, SYS_getrandom, SYS_mmap, SYS_mremap, SYS_munmap,
	SYS_restart_syscall, SYS_rt_sigreturn,
	-1,
};
/* clang-format on */

/* Without these, no socket can get an address. */
static const int networking_calls[] = { SYS_bind, SYS_connect, SYS_listen, SYS_sendto, -1 };

struct filter {
	struct sock_filter lines[FILTER_LINES];
	size_t count;
};

/* Landlock knows files, not names: making a name is a right on its folder. */
static int allow_path(int ruleset, const struct mark *mark, bool as_name, uint64_t rights)
{
	const size_t size = as_name ? parent_size(mark->path, mark->size) : mark->size;
	struct landlock_path_beneath_attr rule = { rights, tree_open(mark->path, size) };
	struct stat status;
	int64_t result;

	TRY(rule.parent_fd);
	if (fstat(rule.parent_fd, &status) || !S_ISDIR(status.st_mode))
		rule.allowed_access &= FILE_RIGHTS;
	result = checked(
		syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
	close(rule.parent_fd);
	return (int)result;
}

static int allow_paths(int ruleset, uint64_t handled)
{
	for (const struct mark *mark = marks_first(); mark; mark = mark->next) {
		const uint64_t rights =
			mark->bits & MARK_WRITABLE ? handled & ~NEVER_GRANTED : READ_RIGHTS;

		if (mark->bits & MARK_READABLE)
			TRY(allow_path(ruleset, mark, mark->bits & MARK_LOOSE, rights));
		if (mark->bits & MARK_LISTENED)
			TRY(allow_path(ruleset, mark, true, LISTEN_RIGHTS));
	}
	return 0;
}

/* The right, unless it is granted on any port. */
static uint64_t if_limited(uint64_t right, const struct endpoint_list *list)
{
	for (size_t at = 0; at < list->count; at++) {
		if (list->endpoints[at].port == ANY_PORT)
			return 0;
	}
	return right;
}

static int allow_port(int ruleset, uint64_t right, uint64_t port)
{
	const uint64_t rule[] = { right, port };

	return right ? (int)checked(syscall(SYS_landlock_add_rule, ruleset, RULE_PORT, rule, 0))
		     : 0;
}

static int allow_ports(int ruleset, uint64_t handled)
{
	const struct network *network = network_granted();

	for (size_t at = 0; at < network->listen.count; at++)
		TRY(allow_port(ruleset, handled & RIGHT_BIND_TCP,
			       network->listen.endpoints[at].port));
	for (size_t at = 0; at < network->connect.count; at++)
		TRY(allow_port(ruleset, handled & RIGHT_CONNECT_TCP,
			       network->connect.endpoints[at].port));
	/* A client may have Linux pick its own port. */
	return network->connect.count ? allow_port(ruleset, handled & RIGHT_BIND_TCP, 0) : 0;
}

static int restrict_access(void)
{
	const long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	const uint64_t port_rights = if_limited(RIGHT_BIND_TCP, &network_granted()->listen) |
				     if_limited(RIGHT_CONNECT_TCP, &network_granted()->connect);
	const struct ruleset_attributes handled = {
		.files = ((version >= 3 ? RIGHT_TRUNCATE : RIGHT_REFER) << 1) - 1,
		.ports = version >= 4 ? port_rights : 0,
		.scopes = version >= 6 ? SCOPE_ABSTRACT_SOCKETS : 0,
	};
	int result;
	int ruleset;

	/* The first version forbids every move between folders. */
	if (version < 2)
		return 0;
	ruleset = (int)checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));
	TRY(ruleset);
	result = allow_paths(ruleset, handled.files) ?: allow_ports(ruleset, handled.ports);
	if (result == 0)
		result = (int)checked(syscall(SYS_landlock_restrict_self, ruleset, 0));
	close(ruleset);
	return result;
}

static void emit(struct filter *filter, uint16_t code, uint32_t value, uint8_t yes, uint8_t no)
{
	if (filter->count < FILTER_LINES)
		filter->lines[filter->count] = (struct sock_filter){ code, yes, no, value };
	filter->count++;
}

static void load(struct filter *filter, uint32_t offset)
{
	emit(filter, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void finish(struct filter *filter, uint32_t verdict)
{
	emit(filter, BPF_RET | BPF_K, verdict, 0, 0);
}

static void finish_if(struct filter *filter, uint32_t value, uint32_t verdict)
{
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
	finish(filter, verdict);
}

static void deny_unless(struct filter *filter, uint32_t value)
{
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0);
	finish(filter, DENY);
}

/* Returns whether the list has ioctl, which is left to a rule of its own. */
static bool allow_each(struct filter *filter, const int *calls)
{
	bool has_ioctl = false;

	for (; *calls >= 0; calls++) {
		if (*calls == SYS_ioctl)
			has_ioctl = true;
		else
			finish_if(filter, (uint32_t)*calls, SECCOMP_RET_ALLOW);
	}
	return has_ioctl;
}

/* Allows a call whose arguments, from `first` to the third, are these. */
static void allow_with(struct filter *filter, uint32_t call, size_t first, const uint32_t *values)
{
	const size_t end = 3;

	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 0, (uint8_t)(2 * (end - first) + 1));
	for (size_t at = first; at < end; at++) {
		load(filter, offsetof(struct seccomp_data, args) + at * sizeof(uint64_t));
		emit(filter, BPF_JMP | BPF_JEQ | BPF_K, *values++, 0,
		     (uint8_t)(2 * (end - at) - 1));
	}
	finish(filter, SECCOMP_RET_ALLOW);
	load(filter, offsetof(struct seccomp_data, nr));
}

static void allow_sockets(struct filter *filter)
{
	if (network_granted()->grants_any)
		allow_each(filter, networking_calls);
	for (const struct socket_kind *kind = network_kinds; kind->family; kind++)
		allow_with(filter, SYS_socket, 0,
			   (uint32_t[]){ kind->family, kind->type | SOCKET_FLAGS, 0 });
	for (const struct socket_option *option = socket_options; option->name; option++)
		allow_with(filter, SYS_setsockopt, 1, (uint32_t[]){ option->level, option->name });
}

static int restrict_calls(const int *more_calls)
{
	struct filter filter = { .count = 0 };
	struct sock_fprog program = { .filter = filter.lines };
	bool more_ioctls;

	/* A kernel with filters finds fault with the null pointer, and one without with the mode.
	 */
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) && errno != EFAULT)
		return 0;
	load(&filter, offsetof(struct seccomp_data, arch));
	deny_unless(&filter, AUDIT_ARCH_X86_64);
	load(&filter, offsetof(struct seccomp_data, nr));
	more_ioctls = allow_each(&filter, more_calls);
	allow_each(&filter, own_calls);
	allow_sockets(&filter);
	deny_unless(&filter, SYS_ioctl);
	load(&filter, offsetof(struct seccomp_data, args[1]));
	finish_if(&filter, TCGETS, SECCOMP_RET_ALLOW);
	finish_if(&filter, TIOCGWINSZ, SECCOMP_RET_ALLOW);
	finish_if(&filter, FIONREAD, SECCOMP_RET_ALLOW);
	/* No transport needs a terminal's requests, and one of them types into the caller's shell.
	 */
	emit(&filter, BPF_ALU | BPF_AND | BPF_K, IOCTL_TYPE_MASK, 0, 0);
	finish_if(&filter, IOCTL_TYPE_TERMINAL, DENY);
	finish(&filter, more_ioctls ? SECCOMP_RET_ALLOW : DENY);
	if (filter.count > FILTER_LINES)
		return -E2BIG;
	program.len = (unsigned short)filter.count;
	return (int)checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));
}

const char *confine(const int *more_calls)
{
	int result = (int)checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));

	if (result == 0)
		result = restrict_access();
	if (result == 0)
		result = restrict_calls(more_calls);
	return result ? failure("the broker cannot confine itself: %s", strerror(-result)) : NULL;
}
