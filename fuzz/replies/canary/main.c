/* The arguments are a seed, the steps to take, the kind of run and two ports. */
#include "canary.h"

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#define FINDING 77
#define LAST_ERRNO 133
#define DESCRIPTORS 64
#define STEPS_PER_CHECK 64

bool may_fault;
int tcp_port, udp_port;

static uint64_t state;
static bool in_use[DESCRIPTORS];
static volatile sig_atomic_t signals_handled, copying;
static sigjmp_buf before_copy;

_Noreturn void fail(const char *line)
{
	signal(SIGSEGV, SIG_DFL);
	syscall(SYS_write, STDERR_FILENO, line, strlen(line));
	_exit(FINDING);
}

long sys(const char *complaint, long number, long a, long b, long c, long d, long e, long f)
{
	const int signals_before = signals_handled;
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	if (result < -LAST_ERRNO || (result == -EFAULT && !may_fault) ||
	    (result == -EINTR && signals_handled == signals_before))
		fail(complaint);
	return result;
}

/* Knuth's generator for MMIX. */
long below(long limit)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (long)(state >> 33) % limit;
}

size_t some_size(void)
{
	return below(50) ? below(ONE_OF(2, 40, 40, 300, 5000)) : below(300000);
}

int descriptor_made(long result)
{
	long lowest = 0;

	if (result < 0)
		return -1;
	while (lowest < DESCRIPTORS - 1 && in_use[lowest])
		lowest++;
	CHECK(result == lowest);
	in_use[lowest] = true;
	return (int)lowest;
}

void descriptor_close(int *descriptor)
{
	if (*descriptor < 0)
		return;
	CHECK(SYS(close, INT(*descriptor)) <= 0);
	CHECK(SYS(fcntl, INT(*descriptor), F_GETFD) == -EBADF);
	in_use[*descriptor] = false;
	*descriptor = -1;
}

bool try_copy(void *target, const void *source, size_t size)
{
	if (sigsetjmp(before_copy, true))
		return false;
	copying = true;
	__asm__ volatile("" ::: "memory");
	memcpy(target, source, size);
	__asm__ volatile("" ::: "memory");
	copying = false;
	return true;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	signals_handled++;
	/* The second is for a page of a shared mapping that could not be written back. */
	if (number == SIGBUS && info->si_code == BUS_OBJERR)
		return;
	if (number == SIGBUS && copying) {
		copying = false;
		siglongjmp(before_copy, 1);
	}
	CHECK(number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGUSR1 ||
	      number == SIGUSR2 || number == SIGTERM || number == SIGCONT || number == SIGWINCH ||
	      number == SIGPIPE);
}

/* What a call leaves unset on the stack is then the marker. */
static __attribute__((noinline)) void mark_stack(void)
{
	char bytes[1024];

	memset(bytes, MARKER, sizeof(bytes));
	__asm__ volatile("" : : "r"(bytes) : "memory");
}

/* The same for the runtime's stack, to which it copies both paths before it refuses the second. */
static void mark_runtime_stack(void)
{
	static char path[PAGE + 1];

	if (!*path)
		memset(path, MARKER, PAGE);
	CHECK(SYS(symlink, path + 1, path) == -ENAMETOOLONG);
}

static void step(const struct action *actions)
{
	int total = 0;

	for (const struct action *action = actions; action->weight; action++)
		total += action->weight;
	CHECK(total > 0);
	for (long left = below(total); left >= actions->weight; actions++)
		left -= actions->weight;
	mark_stack();
	mark_runtime_stack();
	actions->act();
	guards_check();
}

int main(int count, char **words)
{
	const struct action *lists[] = { file_actions,	 file_actions,	 name_actions,
					 socket_actions, socket_actions, memory_actions,
					 inside_actions };
	const struct action *special = NULL;

	CHECK(count == 6);
	for (int number = 1; number <= SIGSYS; number++)
		sigaction(number,
			  &(struct sigaction){ .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO },
			  NULL);
	state = strtoull(words[1], NULL, 10);
	tcp_port = (int)strtol(words[4], NULL, 10);
	udp_port = (int)strtol(words[5], NULL, 10);
	/* The OS says which standard streams are open, and the C library may open stand-ins. */
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		in_use[fd] = SYS(fcntl, fd, F_GETFD) >= 0;
	memory_begin();
	inside_begin();
	if (!strcmp(words[3], "protected")) {
		protected_begin();
		special = protected_actions;
	} else if (!strcmp(words[3], "trusted")) {
		special = trusted_actions;
	}

	for (long left = strtol(words[2], NULL, 10); left > 0; left--) {
		step(special && !below(3) ? special : lists[below(COUNT_OF(lists))]);
		if (left % STEPS_PER_CHECK == 1)
			memory_check();
	}
	inside_end();
	return 0;
}
