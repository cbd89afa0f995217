/*
 * Serial ports. The third is the trusted console, and the first is for messages, in which a format
 * may have %s, and %lu or %lx for a uint64_t.
 */
#ifndef X86_CONSOLE_H
#define X86_CONSOLE_H

#include "core/platform.h"

#define COM1 0x3f8
#define COM3 0x3e8

/* False if the machine has no such port. */
bool console_boot(uint16_t port);

/* One line, after "minibox: ". */
void console_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Say why the hypervisor cannot go on, and halt. No guest's input may lead here. */
_Noreturn void panic(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
