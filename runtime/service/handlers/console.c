/*
 * The monitor neither waits nor interrupts, so a timer serves its console. The timer's pace does
 * not depend on which keys come, or when, except that an echo is output like any other.
 */
#include "handlers/console.h"

#include <asm/ioctls.h>
#include <minibox/console.h>

#include "core/os.h"
#include "events/waiting.h"
#include "files/write_behind.h"
#include "handlers/line.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "process/timers.h"
#include "routes/routes.h"
#include "signals/signals.h"

#define PERIOD (10 * MILLISECOND)
#define HURRIED_PERIOD MILLISECOND
/* A serial port is busy for a while with each byte. */
#define TRIES 32
#define SIGNALLED_PATIENCE SECOND
/* Linux's /dev/console. */
#define DEVICE_NUMBER (5 << 8 | 1)
#define ROWS 24
#define COLUMNS 80

struct opening {
	struct link link;
	struct file *file;
};

static struct line *line;
static struct list openings;

/* Returns whether any byte was shown. */
static bool show(void)
{
	const size_t before = line->output.count;
	uint64_t shown = 0;

	write_behind_flush();
	for (unsigned int refusals = 0; line->output.count > 0 && refusals < TRIES;) {
		must(mb_console_put(ring_first(&line->output), &shown));
		refusals = shown ? 0 : refusals + 1;
		if (shown)
			ring_drop_first(&line->output);
	}
	return line->output.count < before;
}

static void take_keys(void)
{
	uint64_t key = MB_CONSOLE_NO_KEY;

	for (size_t taken = 0; taken < LINE_SIZE && line_has_room_for_key(line); taken++) {
		must(mb_console_get(&key));
		if (key == MB_CONSOLE_NO_KEY)
			return;
		const int signal = line_take_key(line, key);

		if (signal)
			signal_send(NULL, &(siginfo_t){ .si_signo = signal, .si_code = SI_KERNEL });
	}
}

static void notify(uint32_t events)
{
	FOR_EACH (struct opening, opening, &openings, link)
		file_notify(opening->file, events);
}

static void serve(struct timer *timer)
{
	const size_t finished = line->finished;

	take_keys();

	const uint32_t events =
		(line->finished > finished ? READABLE : 0) | (show() ? WRITABLE : 0);

	if (events)
		notify(events);
	timer_start(timer, time_after(line->output.count ? HURRIED_PERIOD : PERIOD));
}

static struct timer timer = { .expire = serve };

void console_begin(void)
{
	uint64_t key;
	/* No key can come before the code, which this very call makes. */
	const enum mb_status status = mb_console_get(&key);

	if (status != MB_STATUS_OK)
		end_box(MB_ENDING_NO_CONSOLE, status);
	line = heap_allocate(sizeof(*line));
	line_begin(line);
	timer_start(&timer, time_after(PERIOD));
	timers_set_alarm();
}

void console_end(bool is_patient)
{
	if (!line)
		return;
	for (uint64_t deadline = time_after(SIGNALLED_PATIENCE);;) {
		if (show())
			deadline = time_after(SIGNALLED_PATIENCE);
		if (line->output.count == 0 || (!is_patient && time_until(deadline) == 0))
			return;
		os_wait(NULL, 0, HURRIED_PERIOD);
	}
}

static int64_t console_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	(void)file;
	return offset == MB_NO_OFFSET ? line_read(line, buffer, size) : -ESPIPE;
}

static int64_t console_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	(void)file;
	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (!line_has_room_for_output(line))
		return -EAGAIN;
	size = line_write(line, buffer, size);
	if (show())
		notify(WRITABLE);
	return size;
}

static uint32_t console_poll(struct file *file)
{
	(void)file;
	return (line->finished ? READABLE : 0) | (line_has_room_for_output(line) ? WRITABLE : 0);
}

static int64_t console_control(struct file *file, enum mb_control_operation operation,
			       uint64_t argument, void *answer, size_t size)
{
	(void)file, (void)argument;
	if (operation == MB_CONTROL_OPERATION_TERMINAL)
		memcpy(answer, &line->modes, size);
	else if (operation == MB_CONTROL_OPERATION_WINDOW)
		memcpy(answer, &(struct winsize){ .ws_row = ROWS, .ws_col = COLUMNS }, size);
	else
		return file_answer_unread(operation, line->finished, answer, size);
	return 0;
}

static int64_t console_close(struct file *file)
{
	struct opening *opening = file->object;

	list_remove(&opening->link);
	heap_free(opening, sizeof(*opening));
	return 0;
}

static const struct file_operations operations = {
	.file_system = &routed_file_system,
	.read = console_read,
	.write = console_write,
	.seek = file_seek_refused,
	.poll = console_poll,
	.control = console_control,
	.close = console_close,
};

struct file *console_open(uint32_t flags)
{
	struct opening *opening = heap_allocate(sizeof(*opening));

	opening->file = file_create(&operations, flags, DEVICE_NUMBER, 1);
	opening->file->object = opening;
	list_append(&openings, &opening->link);
	return opening->file;
}

bool is_console(const struct file *file)
{
	return file->operations == &operations;
}

void console_describe(struct mb_stat *stat)
{
	stat->mode = S_IFCHR | 0600;
	stat->special_device = DEVICE_NUMBER;
}

static int64_t drain(struct file *file)
{
	int64_t error = 0;

	file_hold(file);
	while (!error && line->output.count > 0)
		error = wait_for_change(file, POLLOUT, NEVER);
	file_release(file);
	return error ? -ERESTARTSYS : 0;
}

static int64_t set_modes(struct file *file, unsigned int request, uint64_t address)
{
	struct termios modes;
	int64_t error = user_read(&modes, address, sizeof(modes));

	if (error || (request != TCSETS && (error = drain(file))))
		return error;
	if (request == TCSETSF)
		line_discard_input(line);
	line_set_modes(line, &modes);
	notify(READABLE);
	return 0;
}

static int64_t discard(uint64_t queues)
{
	if (queues > TCIOFLUSH)
		return -EINVAL;
	if (queues != TCOFLUSH)
		line_discard_input(line);
	if (queues != TCIFLUSH)
		line->output.count = 0;
	notify(WRITABLE);
	return 0;
}

int64_t console_ioctl(struct file *file, unsigned int request, uint64_t argument)
{
	switch (request) {
	case TCSETS:
	case TCSETSW:
	case TCSETSF:
		return set_modes(file, request, argument);
	case TCSBRK:
		return drain(file);
	case TCFLSH:
		return discard(argument);
	default:
		return -ENOTTY;
	}
}
