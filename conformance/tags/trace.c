/*
 * Single-steps the check of a tag. The arguments are "monitor" or "runtime", and the byte to spoil.
 * It prints the verdict, the number of instructions, and a hash of their addresses.
 */
#include "tags.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <x86intrin.h>

#define TRAP_FLAG 0x100ULL
#define PAGE 4096
#define FNV_PRIME 0x100000001b3UL

static volatile unsigned long steps, hash;

static void on_step(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	steps++;
	/* The C library is at another page in each run. */
	hash = (hash ^ ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] % PAGE) * FNV_PRIME;
}

int main(int count, char **words)
{
	if (count != 3)
		return EXIT_FAILURE;
	const bool is_monitor = !strcmp(words[1], "monitor");

	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO },
		  NULL);
	(is_monitor ? monitor_prepare : runtime_prepare)((int)strtol(words[2], NULL, 10));
	__writeeflags(__readeflags() | TRAP_FLAG);
	const bool accepted = is_monitor ? monitor_accepts() : runtime_accepts();

	__writeeflags(__readeflags() & ~TRAP_FLAG);
	printf("%s %lu %lx\n", accepted ? "accepted" : "refused", steps, hash);
	return EXIT_SUCCESS;
}
