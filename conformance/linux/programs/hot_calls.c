/*
 * System calls that are made often, from both kinds of site that the runtime rewrites, behave as
 * before. With an argument it also says whether its code has changed, which Linux never does.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "show.h"

#define PAGE 4096
#define HOT 1000
#define STUB_DISTANCE 0x70000000UL

/* Each gives zero unless the registers after `syscall` are wrong. The carry flag is set for it. */
long by_move(void), by_padding(void), read_byte(long fd, char *byte, long one);
extern char sites[], sites_end[];
__asm__(".macro checked\n"
	"syscall; 1: setc %dl; lea 1b(%rip), %rax; sub %rcx, %rax\n"
	"and %r11b, %dl; xor $1, %dl; or %dl, %al; ret\n"
	".endm\n"
	".text; .p2align 12; sites: .fill 400, 1, 0x90\n"
	"by_move: stc; mov $39, %eax; checked\n"
	".p2align 4; by_padding: push $39; pop %rax; stc; checked\n"
	".p2align 5; read_byte: xor %eax, %eax; syscall; ret\n"
	".p2align 12; sites_end:");

static char original[PAGE];
static volatile sig_atomic_t handled, strays, stop;
static int ends[2], tells;

static long heat(void)
{
	long wrong = 0;

	for (int i = 0; i < HOT; i++)
		wrong |= by_move() | by_padding();
	return wrong;
}

static void tell(const char *when)
{
	if (tells)
		printf("%s: %s\n", when, memcmp(sites, original, PAGE) ? "rewritten" : "original");
}

static void note(int number, siginfo_t *info, void *context)
{
	extern char __executable_start[], etext[];
	const char *rip = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	(void)number;
	(void)info;
	strays += rip < __executable_start || rip >= etext;
	if (++handled == 3)
		(void)!write(ends[1], "x", 1);
}

static void *keep_calling(void *wrong)
{
	while (!stop)
		*(long *)wrong |= heat();
	return NULL;
}

static void under_signals(void)
{
	const struct itimerval often = { { 0, 1000 }, { 0, 1000 } }, never = { 0 };
	const struct sigaction action = { .sa_sigaction = note,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	long wrong = 0;
	pthread_t thread;
	char byte;

	(void)!pipe(ends);
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	SHOW(read_byte(ends[0], &byte, 1));
	/* The other thread is stopped at any instruction, and then its page is restored. */
	pthread_create(&thread, NULL, keep_calling, &wrong);
	while (handled < 100) {
		mprotect(sites, PAGE, PROT_READ | PROT_EXEC);
		madvise(sites, PAGE, MADV_DONTNEED);
		close(open("/proc/self/exe", O_RDONLY));
		munmap(mmap(sites + STUB_DISTANCE, PAGE, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       PAGE);
		sched_yield();
	}
	stop = 1;
	pthread_join(thread, NULL);
	setitimer(ITIMER_REAL, &never, NULL);
	SHOW(wrong);
}

static void stepping(void)
{
	const struct sigaction action = { .sa_sigaction = note, .sa_flags = SA_SIGINFO };
	long flags;

	sigaction(SIGTRAP, &action, NULL);
	__asm__ volatile("pushf; orq $0x100, (%%rsp); popf" : : : "memory");
	by_move();
	by_padding();
	__asm__ volatile("pushf; mov (%%rsp), %0; andq $~0x100, (%%rsp); popf" : "=r"(flags));
	SHOW(flags & 0x100);
}

static sigjmp_buf back;

static void come_back(int number)
{
	siglongjmp(back, number);
}

static int a_wild_jump_faults(const char *target)
{
	signal(SIGSEGV, come_back);
	if (sigsetjmp(back, 1))
		return 1;
	__asm__ volatile("xor %%eax, %%eax; call *%0" : : "r"(target) : "rax", "memory");
	return 0;
}

static int file_has_the_original(void)
{
	extern char __executable_start[];
	char page[PAGE];

	return pread(open("/proc/self/exe", O_RDONLY), page, PAGE, sites - __executable_start) ==
		       PAGE &&
	       !memcmp(page, original, PAGE);
}

static int clock_is_sound(void)
{
	struct timespec start, last, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (last = start; handled; last = now) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		if (now.tv_sec < last.tv_sec ||
		    (now.tv_sec == last.tv_sec && now.tv_nsec < last.tv_nsec))
			return 0;
		if ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec >
		    50000000)
			break;
	}
	return 1;
}

int main(int count, char **words)
{
	char *const stubs = sites + STUB_DISTANCE;

	tells = count > 1 && words[1];
	memcpy(original, sites, PAGE);
	SHOW(heat());
	tell("hot");
	SHOW(file_has_the_original());
	SHOW(heat());
	SHOW(mprotect(sites, PAGE, PROT_READ));
	tell("as data");
	SHOW(mprotect(sites, PAGE, PROT_READ | PROT_EXEC));
	SHOW(heat());
	SHOW(mmap(stubs, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == stubs);
	SHOW(*stubs);
	SHOW(heat());
	tell("with no room for stubs");
	SHOW(munmap(stubs, PAGE));
	SHOW(heat());
	SHOW(a_wild_jump_faults(stubs + PAGE / 2));
	stepping();
	handled = 0;
	under_signals();
	SHOW(strays);
	SHOW(clock_is_sound());
	return 0;
}
