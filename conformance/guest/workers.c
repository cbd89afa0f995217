/* Every thread stays on its CPU, so work on CPU 0 never interrupts CPU 1. */
#include "agent.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

struct worker {
	struct order order;
	sem_t begun;
	sem_t ended;
	atomic_bool done;
	int result;
};

static struct worker (*workers)[MB_CPUS];

_Atomic unsigned *workers_arrivals;

static void *shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return memory;
}

static void stay_on(unsigned cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only))
		err(EXIT_FAILURE, "the agent needs CPU %u", cpu);
}

static void work(struct worker *worker)
{
	worker->result = worker->order.work(&worker->order);
	worker->done = true;
	sem_post(&worker->ended);
}

static _Noreturn void serve(struct worker *worker)
{
	for (;;) {
		if (sem_wait(&worker->begun) == 0)
			work(worker);
	}
}

static void *serve_on_cpu1(void *worker)
{
	stay_on(1);
	serve(worker);
}

static void start_thread(unsigned process)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, serve_on_cpu1, &workers[process][1]))
		errx(EXIT_FAILURE, "cannot start a thread");
}

void workers_start(void)
{
	workers = shared(MB_PROCESSES * sizeof(*workers));
	workers_arrivals = shared(sizeof(*workers_arrivals));
	stay_on(0);
	for (unsigned process = MB_PROCESSES; process-- > 0;) {
		for (unsigned cpu = 0; cpu < MB_CPUS; cpu++) {
			sem_init(&workers[process][cpu].begun, true, 0);
			sem_init(&workers[process][cpu].ended, true, 0);
		}
		const pid_t child = process ? fork() : 0;

		if (child < 0)
			err(EXIT_FAILURE, "fork");
		if (child)
			continue;
		start_thread(process);
		if (process) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			serve(&workers[process][0]);
		}
	}
}

struct order *workers_order(unsigned process, unsigned cpu)
{
	return &workers[process][cpu].order;
}

void workers_begin(unsigned process, unsigned cpu)
{
	struct worker *worker = &workers[process][cpu];

	worker->done = false;
	if (process || cpu)
		sem_post(&worker->begun);
	else
		work(worker);
}

bool workers_done(unsigned process, unsigned cpu)
{
	return workers[process][cpu].done;
}

int workers_wait(unsigned process, unsigned cpu)
{
	while (sem_wait(&workers[process][cpu].ended))
		continue;
	return workers[process][cpu].result;
}
