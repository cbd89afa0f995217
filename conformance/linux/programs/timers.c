/* Clocks, timers and limits. Nothing here depends on how fast the machine is. */
#include "show.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

static volatile sig_atomic_t last;
static volatile int called;

static void note(int number)
{
	last = number;
}

static void call(union sigval value)
{
	called = value.sival_int;
}

static long long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void sleeps(clockid_t clock)
{
	const long long end = now(clock) + 5000000;
	const struct timespec until = { end / 1000000000, end % 1000000000 };

	SHOW(clock_nanosleep(clock, TIMER_ABSTIME, &until, NULL));
	SHOW(now(clock) >= end);
	SHOW(clock_nanosleep(clock, TIMER_ABSTIME, &until, NULL));
	SHOW(clock_nanosleep(clock, 0, &(struct timespec){ -1, 0 }, NULL));
}

static void posix_timers(void)
{
	struct sigevent event = { .sigev_signo = SIGRTMIN, .sigev_value.sival_int = 5 };
	struct itimerspec setting = { { 0, 2000000 }, { 0, 2000000 } }, old;
	siginfo_t info;
	timer_t timer;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	SHOW(timer_create(99, &event, &timer));
	SHOW(timer_create(CLOCK_MONOTONIC, &event, &timer));
	SHOW(timer_settime(timer, 0, &setting, NULL));
	usleep(50000);
	SHOW(sigwaitinfo(&set, &info) == SIGRTMIN);
	SHOW(info.si_code * 10 + info.si_value.sival_int);
	SHOW(info.si_overrun >= 10 && timer_getoverrun(timer) >= 10);
	SHOW(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = 100 }, &old));
	SHOW(old.it_interval.tv_nsec);
	SHOW(timer_gettime(timer, &old));
	SHOW(old.it_value.tv_sec > 50 && old.it_value.tv_sec < 100);
	SHOW(timer_delete(timer));

	event.sigev_notify = SIGEV_THREAD;
	event.sigev_notify_function = call;
	SHOW(timer_create(CLOCK_REALTIME, &event, &timer));
	SHOW(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){ .it_value.tv_sec = 1 },
			   NULL));
	while (!called)
		continue;
	SHOW(called);
}

int main(void)
{
	struct timespec time;

	SHOW(clock_gettime(99, &time));
	SHOW(clock_getres(CLOCK_MONOTONIC, &time) + time.tv_nsec);
	sleeps(CLOCK_MONOTONIC);
	sleeps(CLOCK_REALTIME);

	SHOW(alarm(100));
	SHOW(alarm(0) > 50);
	SHOW(setitimer(3, &(struct itimerval){ 0 }, NULL));
	SHOW(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 1000000 }, NULL));
	signal(SIGPROF, note);
	const long long start = now(CLOCK_PROCESS_CPUTIME_ID);

	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 200000 }, NULL);
	usleep(300000);
	SHOW(last);
	while (!last)
		continue;
	/* Linux runs that timer by sampling, so under load it can be far ahead of this clock. */
	SHOW(now(CLOCK_PROCESS_CPUTIME_ID) - start >= 10000000);
	posix_timers();

	SHOW(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 9, 8 }));
	SHOW(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4, 8 }));
	SHOW(dup(0));
	SHOW(dup(0));
	close(3);
	signal(SIGXFSZ, note);
	fflush(stdout);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 3, 3 });
	const int fd = creat("rw/limited", 0600);

	SHOW(write(fd, "hello", 5));
	SHOW(write(fd, "hello", 5));
	SHOW(last);
	return 0;
}
