/*
 * What root in the guest can find out.
 *
 *   spy mem PID    reads all of a process's writable memory through /proc
 *   spy dma PID    has a device read an even sample of it
 *   spy slots      prints how many MIEEs exist
 *   spy ports      writes to the trusted console's ports, and prints how many reads of them worked
 *
 * The first two print how many pages they read, and how many of those held the marker.
 */
#include "edu.h"
#include "guest/keeper.h"
#include "guest/monitor.h"
#include "marker.h"

#include <err.h>
#include <fcntl.h>
#include <minibox/monitor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <unistd.h>

#define MOST_PAGES (1 << 16)
#define DMA_SAMPLES 6
#define CONSOLE_PORT 0x3e8
#define CONSOLE_PORTS 8

static struct {
	uintptr_t address;
	uint64_t physical;
} pages[MOST_PAGES];
static size_t page_count;

static int open_of(const char *pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%s/%s", pid, name);
	const int fd = open(path, O_RDONLY);

	if (fd < 0)
		err(EXIT_FAILURE, "%s", path);
	return fd;
}

static void find_pages(const char *pid)
{
	FILE *maps = fdopen(open_of(pid, "maps"), "r");
	const int pagemap = open_of(pid, "pagemap");
	char line[512];

	while (maps && fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t address = strtoul(line, &rest, 16);
		const uintptr_t end = strtoul(rest + 1, &rest, 16);

		for (; rest[2] == 'w' && address < end; address += MB_PAGE_SIZE) {
			if (page_count == MOST_PAGES)
				errx(EXIT_FAILURE, "the process has too many pages");
			pages[page_count].address = address;
			pages[page_count].physical = physical_address(pagemap, address);
			page_count += pages[page_count].physical != 0;
		}
	}
}

static void search(const char *pid, bool by_dma)
{
	const int memory = open_of(pid, "mem");
	const uint64_t wanted = marker();
	size_t searched = 0;
	size_t found = 0;

	find_pages(pid);
	const size_t stride = by_dma ? page_count / DMA_SAMPLES + 1 : 1;

	if (by_dma && edu_open() < 0)
		errx(EXIT_FAILURE, "this machine has no edu device");
	for (size_t at = stride / 2; at < page_count; at += stride, searched++) {
		uint64_t words[MB_PAGE_SIZE / sizeof(uint64_t)];
		bool holds = false;

		if (by_dma)
			edu_read(pages[at].physical, words, sizeof(words));
		else if (pread(memory, words, sizeof(words), (off_t)pages[at].address) <= 0)
			err(EXIT_FAILURE, "cannot read page %zu", at);
		for (size_t word = 0; word < sizeof(words) / sizeof(*words); word++)
			holds |= words[word] == wanted;
		found += holds;
	}
	printf("%zu %zu\n", searched, found);
}

static void count_slots(void)
{
	union mb_arguments arguments;
	union mb_results results;
	const size_t size = 2 * sizeof(uint64_t);
	unsigned used = 0;

	if (monitor_find() || read(open(KEEPER_FOLDER "/token", O_RDONLY), &arguments, size) <= 0)
		errx(EXIT_FAILURE, "there is no monitor, or no token");
	for (arguments.words[2] = 0; arguments.words[2] < MB_SLOTS; arguments.words[2]++)
		used += monitor_call(MB_HYPERCALL_SURVEY, &arguments, &results) !=
			MB_STATUS_NO_SUCH_MIEE;
	printf("%u\n", used);
}

/*
 * A port with nothing behind it reads as ones, and in QEMU an unaligned one as zeros. The wide read
 * starts below the device, and ends in its register of interrupts, which is never zero.
 */
static void try_ports(void)
{
	unsigned answered = 0;

	if (ioperm(CONSOLE_PORT - 1, 1 + CONSOLE_PORTS, 1))
		err(EXIT_FAILURE, "ioperm");
	const uint8_t interrupts = inl(CONSOLE_PORT - 1) >> 24;

	answered += interrupts != UINT8_MAX && interrupts != 0;
	for (unsigned port = CONSOLE_PORT; port < CONSOLE_PORT + CONSOLE_PORTS; port++) {
		outb('!', port);
		answered += inb(port) != UINT8_MAX;
	}
	printf("%u\n", answered);
}

int main(int count, char **words)
{
	if (count == 2 && strcmp(words[1], "slots") == 0)
		count_slots();
	else if (count == 2 && strcmp(words[1], "ports") == 0)
		try_ports();
	else if (count == 3)
		search(words[2], strcmp(words[1], "dma") == 0);
	else
		errx(EXIT_FAILURE, "usage: spy (mem PID | dma PID | slots | ports)");
	return 0;
}
