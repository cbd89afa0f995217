/* Keeps a broker that has a flaw from the machine on which it is fuzzed. */
#ifndef FUZZ_PARSERS_JAIL_H
#define FUZZ_PARSERS_JAIL_H

/* Where the working directory is afterwards, with libFuzzer's own files. */
#define JAIL_OUTSIDE "/fuzzer"

/*
 * Move into a root of 16 MiB in memory, with a read-only /proc, the working directory and no
 * network. Where Linux refuses the namespaces, exit with EX_UNAVAILABLE.
 */
void jail_enter(void);

#endif
