/*
 * Signals between being sent and being taken. One for the process is queued once, and one thread
 * that can take it is marked `signalled`. If that thread blocks it or exits first, another is.
 */
#include "signals/pending.h"

#include "debug/debugger.h"
#include "memory/heap.h"
#include "process/limits.h"
#include "process/process.h"
#include "threads/scheduler.h"

/* The box has no parent that could continue it, so it does not stop either. */
#define HARMLESS \
	(signal_bit(SIGCHLD) | signal_bit(SIGURG) | signal_bit(SIGWINCH) | signal_bit(SIGCONT) | \
	 signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU))
#define FAULTS \
	(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGTRAP) | \
	 signal_bit(SIGFPE) | signal_bit(SIGSYS))

struct queued_signal {
	struct link link;
	siginfo_t info;
};

struct sigaction signal_actions[SIGNALS + 1];

static struct signal_queue process_queue;
static size_t queued_count;

bool signal_is_ignored(int number)
{
	__sighandler_t handler = signal_actions[number].sa_handler;

	return handler == SIG_IGN || (handler == SIG_DFL && signal_bit(number) & HARMLESS);
}

static struct queued_signal *find(const struct signal_queue *queue, int number)
{
	if (queue->set & signal_bit(number))
		FOR_EACH (struct queued_signal, queued, &queue->signals, link)
			if (queued->info.si_signo == number)
				return queued;
	return NULL;
}

static void enqueue(struct signal_queue *queue, const siginfo_t *info)
{
	struct queued_signal *queued = heap_allocate(sizeof(*queued));

	queued->info = *info;
	list_append(&queue->signals, &queued->link);
	queue->set |= signal_bit(info->si_signo);
	queued_count++;
}

static void dequeue(struct signal_queue *queue, struct queued_signal *queued)
{
	const int number = queued->info.si_signo;

	list_remove(&queued->link);
	heap_free(queued, sizeof(*queued));
	queued_count--;
	if (!find(queue, number))
		queue->set &= ~signal_bit(number);
}

static void discard(struct signal_queue *queue, uint64_t set)
{
	FOR_EACH (struct queued_signal, queued, &queue->signals, link)
		if (signal_bit(queued->info.si_signo) & set)
			dequeue(queue, queued);
}

static uint64_t wanted_by(const struct thread *thread)
{
	return ~thread->blocked | thread->awaited;
}

static void alert(struct thread *thread)
{
	thread->signalled = true;
	scheduler_rouse(thread);
}

/* As on Linux, the first thread is preferred. */
static void alert_takers(uint64_t set)
{
	FOR_EACH (struct thread, thread, &threads, link) {
		if (!set)
			return;
		if (set & wanted_by(thread))
			alert(thread);
		set &= ~wanted_by(thread);
	}
}

int64_t signal_send(struct thread *thread, const siginfo_t *info)
{
	const int number = info->si_signo;
	const uint64_t bit = signal_bit(number);
	const struct thread *addressee =
		thread ? thread : OWNER(threads.first, struct thread, link);
	struct signal_queue *queue = thread ? &thread->pending : &process_queue;
	const bool blocked = addressee->blocked & bit;

	if (!blocked && signal_is_ignored(number))
		return 0;
	if (!blocked && signal_actions[number].sa_handler == SIG_DFL && !debugger_is_attached())
		process_end(MB_ENDING_SIGNAL, number);
	if (number < SIGRTMIN && queue->set & bit && info->si_code != SI_TIMER)
		return 0;
	if (number >= SIGRTMIN && queued_count >= limit_of(RLIMIT_SIGPENDING) &&
	    info->si_code != SI_TIMER) {
		if (info->si_code != SI_USER)
			return -EAGAIN;
		if (queue->set & bit)
			return 0;
	}
	enqueue(queue, info);
	if (!thread)
		alert_takers(bit);
	else if (wanted_by(thread) & bit)
		alert(thread);
	return 0;
}

void signal_raise(int number)
{
	signal_send(current, &(siginfo_t){ .si_signo = number,
					   .si_code = SI_USER,
					   .si_pid = PROCESS_ID,
					   .si_uid = inherited.uid });
}

siginfo_t *signal_pending_for_timer(struct thread *thread, int number, int timer_id)
{
	const struct signal_queue *queue = thread ? &thread->pending : &process_queue;

	FOR_EACH (struct queued_signal, queued, &queue->signals, link)
		if (queued->info.si_signo == number && queued->info.si_code == SI_TIMER &&
		    queued->info.si_tid == timer_id)
			return &queued->info;
	return NULL;
}

void pending_force(const siginfo_t *info)
{
	const uint64_t bit = signal_bit(info->si_signo);
	struct sigaction *action = &signal_actions[info->si_signo];

	if (current->blocked & bit || action->sa_handler == SIG_IGN)
		action->sa_handler = SIG_DFL;
	current->blocked &= ~bit;
	signal_send(current, info);
}

uint64_t pending_set(void)
{
	return current->pending.set | process_queue.set;
}

/* The thread's own come first, and among those the faults. Zero if there is none. */
static int most_urgent(uint64_t set)
{
	set &= current->pending.set & set ? current->pending.set : process_queue.set;
	return __builtin_ffsl(set & FAULTS ? set & FAULTS : set);
}

int pending_take(uint64_t set, siginfo_t *info)
{
	const int number = most_urgent(set);

	if (!number)
		return 0;
	struct signal_queue *queue =
		current->pending.set & signal_bit(number) ? &current->pending : &process_queue;
	struct queued_signal *queued = find(queue, number);

	*info = queued->info;
	dequeue(queue, queued);
	return number;
}

void pending_discard(int number)
{
	discard(&process_queue, signal_bit(number));
	FOR_EACH (struct thread, thread, &threads, link)
		discard(&thread->pending, signal_bit(number));
}

void pending_set_mask(uint64_t blocked)
{
	const uint64_t given_up = blocked & ~current->blocked & process_queue.set;

	current->blocked = blocked & ~UNBLOCKABLE;
	current->signalled = pending_set() & ~current->blocked;
	alert_takers(given_up);
}

void signals_leave_thread(void)
{
	pending_set_mask(UINT64_MAX);
	discard(&current->pending, UINT64_MAX);
}

bool signals_interrupt(void)
{
	siginfo_t dropped;

	if (pending_set() & current->awaited)
		return true;
	while (current->signalled) {
		const int number = most_urgent(~current->blocked);

		if (number && !signal_is_ignored(number))
			return true;
		current->signalled = number && pending_take(signal_bit(number), &dropped);
	}
	return false;
}

bool signals_allow_restart(void)
{
	const int number = signals_interrupt() ? most_urgent(~current->blocked) : 0;

	/* A signal with no handler either ends the program or is dropped by a debugger. */
	return !number || signal_actions[number].sa_flags & SA_RESTART ||
	       signal_actions[number].sa_handler == SIG_DFL;
}
