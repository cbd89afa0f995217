/* The kernel's end of what post.py describes. It loses no byte, so it needs no frames. */
#include "agent/link.h"
#include "guest/pio_disk.h"
#include "kernel.h"

#include <conformance/bare.h>

/* The second 16550, and its pin of the I/O APIC. */
#define LINE_DATA 0x2f8
#define LINE_INTERRUPTS 0x2f9
#define LINE_FIFO 0x2fa
#define LINE_FORMAT 0x2fb
#define LINE_MODEM 0x2fc
#define LINE_STATUS 0x2fd
#define FORMAT_DIVISOR 0x80
#define FORMAT_8N1 3
#define MODEM_OUT2 8
#define STATUS_RECEIVED 1
#define STATUS_SENT 0x40
#define LINE_PIN 3
#define IO_APIC 0xfec00000
#define IO_APIC_WINDOW 4
#define IO_APIC_PINS 0x10

uint64_t post_monitor_address;

static void (*after_reply)(void);

static void open_line(void)
{
	volatile uint32_t *io_apic = (volatile uint32_t *)IO_APIC;

	io_apic[0] = IO_APIC_PINS + 2 * LINE_PIN;
	io_apic[IO_APIC_WINDOW] = WAKE_VECTOR;
	outb(FORMAT_DIVISOR, LINE_FORMAT);
	outb(1, LINE_DATA);
	outb(0, LINE_INTERRUPTS);
	outb(FORMAT_8N1, LINE_FORMAT);
	outb(1, LINE_FIFO);
	outb(MODEM_OUT2, LINE_MODEM);
	outb(1, LINE_INTERRUPTS);
}

static void put(uint8_t byte)
{
	port_write(LINE_DATA, 1, byte);
	while (!(inb(LINE_STATUS) & STATUS_SENT))
		relax();
}

static uint8_t await_note(void)
{
	while (!(inb(LINE_STATUS) & STATUS_RECEIVED))
		cpus_idle();
	return inb(LINE_DATA);
}

void post_crash(const char *text)
{
	while (*text)
		put(*text++);
	put(MB_BARE_NOTE_CRASHED);
	halt_for_ever();
}

void post_after_reply(void (*action)(void))
{
	after_reply = action;
}

static void transfer(enum pio_disk_command command, struct mb_bare_head *letter, size_t start)
{
	const size_t end = sizeof(*letter) + letter->size;

	if (start < end &&
	    !pio_disk_transfer(command, start, (uint8_t *)letter + start, end - start))
		post_crash("the letter's disk has failed\n");
}

void link_serve(int input, int output, link_answer *answer)
{
	static uint8_t request[MB_WIRE_PAYLOAD_SIZE];
	struct mb_bare_head *letter = (struct mb_bare_head *)MB_BARE_LETTER;
	uint8_t *payload = (uint8_t *)(letter + 1);

	(void)input;
	(void)output;
	open_line();
	put(MB_BARE_NOTE_BOOTED);
	while (!after_reply) {
		const bool on_disk = await_note() == MB_BARE_NOTE_ON_DISK;

		if (on_disk) {
			letter->size = 0;
			transfer(PIO_DISK_READ, letter, 0);
			transfer(PIO_DISK_READ, letter, PIO_DISK_SECTOR_SIZE);
		}
		__asm__ volatile("" : : : "memory");
		post_monitor_address = letter->monitor;
		letter->size =
			answer(memcpy(request, payload, letter->size), letter->size, payload);
		if (on_disk)
			transfer(PIO_DISK_WRITE, letter, 0);
		__asm__ volatile("mfence" : : : "memory");
		put(MB_BARE_NOTE_REPLIED);
	}
	after_reply();
}
