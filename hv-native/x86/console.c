#include "console.h"

#include <linux/serial_reg.h>
#include <stdarg.h>

#include "hardware.h"
#include "tpm/tpm.h"

/* The OS can stall the port, which must not stall the monitor. */
#define PATIENCE 100000

#define QEMU_DEBUG_EXIT 0x501

/* 115,200 baud, 8N1. */
bool console_boot(uint16_t port)
{
	port_write(port + UART_LCR, 1, UART_LCR_DLAB);
	port_write(port + UART_DLL, 1, 1);
	port_write(port + UART_DLM, 1, 0);
	port_write(port + UART_LCR, 1, UART_LCR_WLEN8);
	port_write(port + UART_IER, 1, 0);
	return port_read(port + UART_LCR, 1) == UART_LCR_WLEN8;
}

bool platform_console_put(uint8_t byte)
{
	if (!(port_read(COM3 + UART_LSR, 1) & UART_LSR_THRE))
		return false;
	port_write(COM3 + UART_TX, 1, byte);
	return true;
}

unsigned platform_console_get(void)
{
	return port_read(COM3 + UART_LSR, 1) & UART_LSR_DR ? port_read(COM3, 1) : MB_CONSOLE_NO_KEY;
}

static void put(char character)
{
	port_write(COM1 + UART_TX, 1, (uint8_t)character);
	for (unsigned i = 0; i < PATIENCE && !(port_read(COM1 + UART_LSR, 1) & UART_LSR_TEMT); i++)
		relax();
}

static void put_text(const char *text)
{
	while (*text)
		put(*text++);
}

static void put_number(uint64_t value, unsigned base)
{
	uint64_t weight = 1;

	while (value / weight >= base)
		weight *= base;
	for (; weight; weight /= base)
		put("0123456789abcdef"[value / weight % base]);
}

static void put_line(const char *prefix, const char *format, va_list arguments)
{
	put_text(prefix);
	for (; *format; format++) {
		if (*format != '%')
			put(*format);
		else if (*++format == 's')
			put_text(va_arg(arguments, const char *));
		else
			put_number(va_arg(arguments, uint64_t), *++format == 'x' ? 16 : 10);
	}
	put_text("\r\n");
}

void console_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	put_line("minibox: ", format, arguments);
	va_end(arguments);
}

void panic(const char *format, ...)
{
	va_list arguments;

	/* An earlier OS can arrange a failed boot, and read what the next reset leaves in RAM. */
	tpm_wipe();
	va_start(arguments, format);
	put_line("minibox: stopped: ", format, arguments);
	va_end(arguments);
	/* The launcher's QEMU has this device, so that nobody waits for a halted machine. */
	if (in_virtual_machine())
		port_write(QEMU_DEBUG_EXIT, 1, 0);
	halt_for_ever();
}

void platform_panic(const char *reason)
{
	panic("%s", reason);
}
