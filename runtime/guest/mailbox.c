/*
 * A fast link for an emulator that has only a serial port and ATA disks. A disk that the host can
 * also read and write holds one letter for each direction, and the port carries a byte for each
 * letter that is posted or taken. So at most two bytes are ever on the line, and no FIFO overruns.
 *
 * The disk is driven by PIO from user space, on a channel that no driver of Linux probes.
 */
#include "init.h"
#include "pio_disk.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/io.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct letter {
	uint32_t size;
	uint8_t bytes[MB_MAILBOX_SIZE - sizeof(uint32_t)];
};

static struct letter incoming;
/* How much of `incoming` init has yet to get. */
static size_t undelivered;
static bool may_post = true;

/* Moves the sectors that hold the bytes from `start` to `end` of the letter at `place`. */
static void transfer(enum pio_disk_command command, size_t place, struct letter *letter,
		     size_t start, size_t end)
{
	if (start < end &&
	    !pio_disk_transfer(command, place + start, (uint8_t *)letter + start, end - start))
		errx(EXIT_FAILURE, "the link's disk has failed");
}

static void ring(int line, uint8_t note)
{
	must(write(line, &note, 1), "mailbox");
}

static void hear(int line)
{
	uint8_t note = 0;

	must(read(line, &note, 1), "mailbox");
	if (note == MB_MAILBOX_NOTE_TAKEN) {
		may_post = true;
		return;
	}
	transfer(PIO_DISK_READ, MB_MAILBOX_TO_GUEST, &incoming, 0, PIO_DISK_SECTOR_SIZE);
	if (note != MB_MAILBOX_NOTE_POSTED || incoming.size > sizeof(incoming.bytes))
		errx(EXIT_FAILURE, "the host has broken the mailbox's protocol");
	transfer(PIO_DISK_READ, MB_MAILBOX_TO_GUEST, &incoming, PIO_DISK_SECTOR_SIZE,
		 sizeof(incoming.size) + incoming.size);
	undelivered = incoming.size;
}

static void deliver(int line, int stream)
{
	const ssize_t count = send(stream, incoming.bytes + incoming.size - undelivered,
				   undelivered, MSG_DONTWAIT);

	if (count < 0 && errno == EAGAIN)
		return;
	undelivered -= must(count, "mailbox");
	if (!undelivered)
		ring(line, MB_MAILBOX_NOTE_TAKEN);
}

static void post(int line, int stream)
{
	static struct letter outgoing;

	outgoing.size = must(read(stream, outgoing.bytes, sizeof(outgoing.bytes)), "mailbox");
	transfer(PIO_DISK_WRITE, MB_MAILBOX_TO_HOST, &outgoing, 0,
		 sizeof(outgoing.size) + outgoing.size);
	ring(line, MB_MAILBOX_NOTE_POSTED);
	may_post = false;
}

static _Noreturn void relay(int line, int stream)
{
	must(ioperm(MB_MAILBOX_PORT, PIO_DISK_PORTS, true), "the link's disk");
	for (;;) {
		const int events = (may_post ? POLLIN : 0) | (undelivered ? POLLOUT : 0);
		struct pollfd watched[] = { { .fd = line, .events = POLLIN },
					    { .fd = stream, .events = (short)events } };

		must(poll(watched, 2, -1), "poll");
		if (watched[1].revents & POLLIN)
			post(line, stream);
		if (watched[0].revents)
			hear(line);
		if (undelivered)
			deliver(line, stream);
	}
}

/* Otherwise a note waits for the FIFO's time-out, at which Bochs may also make up a byte. */
static void interrupt_at_each_byte(int line)
{
	struct stat status;
	char path[64];

	must(fstat(line, &status), "mailbox");
	snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/rx_trig_bytes", major(status.st_rdev),
		 minor(status.st_rdev));
	const int setting = must(open(path, O_WRONLY), path);

	must(write(setting, "1", 1), path);
	close(setting);
}

int mailbox_open(int line)
{
	int ends[2];

	interrupt_at_each_byte(line);
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
	if (must(fork(), "fork") == 0)
		relay(line, ends[1]);
	close(ends[1]);
	close(line);
	return ends[0];
}
