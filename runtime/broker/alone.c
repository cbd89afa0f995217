#include "alone.h"

#include "evidence.h"
#include "words.h"

#include <fcntl.h>
#include <minibox/oscalls.h>
#include <minibox/vault.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HINTS 8

static int messages = STDERR_FILENO;
static bool prints_identity;
static int status;

/* The flags that would have allowed the latest refused calls. */
static char hints[HINTS][sizeof("--connect unix:") + MB_PATH_SIZE];
static size_t hint_count;

void alone_open(bool print_identity)
{
	prints_identity = print_identity;
	messages = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, MB_STREAMS);
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
	char line[2 * MB_PATH_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	make_printable(line);
	dprintf(messages, "minibox-broker: %s\n", line);
}

static void print_identity(const uint8_t *digest)
{
	for (size_t at = 0; at < MB_DIGEST_SIZE; at++)
		printf("%02x", digest[at]);
	if (puts("") == EOF || fflush(stdout) == EOF) {
		say("cannot write the identity");
		status = STATUS_FAILED;
	}
}

static void note_refusal(const struct mb_call_event *event)
{
	static const char *const flags[] = {
		[MB_REFUSAL_READ] = "--read",	    [MB_REFUSAL_WRITE] = "--write",
		[MB_REFUSAL_WRITE_NEW] = "--write", [MB_REFUSAL_LISTEN] = "--listen",
		[MB_REFUSAL_CONNECT] = "--connect",
	};
	const char *path = (const char *)(event + 1);
	uint64_t size = event->path_size + event->address_size;
	char hint[sizeof(hints[0])];

	if (event->refusal == MB_REFUSAL_WRITE_NEW) {
		path += event->path_size;
		size = event->new_path_size;
	} else if (!flags[event->refusal]) {
		return;
	}
	snprintf(hint, sizeof(hint), "%s %.*s", flags[event->refusal], (int)size, path);
	for (size_t at = 0; at < HINTS; at++) {
		if (strcmp(hints[at], hint) == 0)
			return;
	}
	memcpy(hints[hint_count++ % HINTS], hint, sizeof(hint));
}

static void tell_report(const struct mb_report *report)
{
	static unsigned told;

	if (report->kind == MB_REPORT_KIND_EVIDENCE)
		evidence_note(report);
	if (report->kind > MB_REPORT_KIND_UNSUPPORTED || told & 1U << report->kind)
		return;
	told |= 1U << report->kind;
	if (report->kind == MB_REPORT_KIND_FAULT)
		say("the program raised exception %u at %#lx", report->number, report->instruction);
	else if (report->kind == MB_REPORT_KIND_STACK)
		say("the program overflowed its stack at %#lx", report->instruction);
	else if (report->kind == MB_REPORT_KIND_UNSUPPORTED)
		say("the program tried to start a process, and a box holds only one");
}

static int tell_ending(uint64_t ending, uint32_t detail)
{
	switch (ending) {
	case MB_ENDING_STATUS:
		return (int)(detail & 0xff);
	case MB_ENDING_SIGNAL:
		return STATUS_SIGNAL + (int)(detail & 0x7f);
	case MB_ENDING_OUT_OF_MEMORY:
		say("the program needed more than --memory allows");
		return STATUS_SIGNAL + SIGKILL;
	case MB_ENDING_NO_ROOT:
		say("the monitor has no root secret, so it can neither attest nor protect files");
		return STATUS_FAILED;
	case MB_ENDING_WRITE_LOST:
		say("the program was stopped, as a write that had been held back failed: %s",
		    strerror((int)detail));
		return STATUS_FAILED;
	case MB_ENDING_TAMPERED:
	case MB_ENDING_WITHHELD:
		say("a trusted file changed after it was measured, or cannot be read");
		return STATUS_BROKEN_CONTRACT;
	case MB_ENDING_FOLDER:
		detail &= (1U << MB_FOLDER_PROBLEM_BITS) - 1;
		say("a protected folder cannot be used: see FolderProblem %u in the manual",
		    detail);
		return detail < MB_FOLDER_PROBLEM_PLAIN_FILES ? STATUS_BROKEN_CONTRACT
							      : STATUS_FAILED;
	case MB_ENDING_BAD_ERRNO:
	case MB_ENDING_BAD_RESULT:
	case MB_ENDING_BAD_CONTENTS:
		say("the OS broke the contract of %s",
		    detail < MB_OS_CALLS ? mb_os_contracts[detail].name : "a call");
		return STATUS_BROKEN_CONTRACT;
	default:
		say("the service runtime failed, or the program overwrote it");
		return STATUS_FAILED;
	}
}

static void tell_stop(const struct mb_stopped *stopped)
{
	if (stopped->stop == MB_STOP_KILLED) {
		say("the OS touched the program's memory");
		status = STATUS_BROKEN_CONTRACT;
	} else if (stopped->stop == MB_STOP_EXITED) {
		status = tell_ending(stopped->value >> MB_ENDING_SHIFT, (uint32_t)stopped->value);
	} else {
		status = tell_ending(MB_ENDING_BUG, 0);
	}

	const char *problem = evidence_close();

	if (problem) {
		say("%s", problem);
		status = status ?: STATUS_FAILED;
	}
	for (size_t at = 0; status && at < hint_count && at < HINTS; at++)
		say("an access was denied; to allow it, add %s", hints[at]);
}

void alone_receive(enum mb_message_kind kind, const void *body, size_t size)
{
	switch (kind) {
	case MB_MESSAGE_KIND_IDENTITY:
		if (prints_identity)
			print_identity(body);
		break;
	case MB_MESSAGE_KIND_CALL:
		note_refusal(body);
		break;
	case MB_MESSAGE_KIND_REPORT:
		tell_report(body);
		break;
	case MB_MESSAGE_KIND_STOPPED:
		tell_stop(body);
		break;
	case MB_MESSAGE_KIND_FAILED:
		say("%.*s", (int)size, (const char *)body);
		break;
	case MB_MESSAGE_KIND_ONE_CPU:
		say("--dedicated-core: there is one CPU here, so program and broker take turns on "
		    "it");
		break;
	case MB_MESSAGE_KIND_QUESTION:
	case MB_MESSAGE_KIND_DEBUG:
	case MB_MESSAGE_KIND_SIGNALS_TAKEN:
		break;
	}
}

int alone_status(void)
{
	return status;
}
