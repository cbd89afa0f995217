/* What every libFuzzer target shares. It needs no libc header, which the runtime's files refuse. */
#ifndef FUZZ_PARSERS_HARNESS_H
#define FUZZ_PARSERS_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is left of an input, or of one part of it. Once it has run out, it gives zeros. */
struct input {
	const uint8_t *at;
	size_t size;
};

/* A target defines this. True means that the input passed every check of the parser. */
bool target_run(struct input input);
/* It may define this, which runs once. What it leaves in variables is their first state. */
void target_open(void);

/* Little-endian. */
uint64_t take_number(struct input *input, size_t size);
/* Fills `size` bytes, and returns how many of them were there. */
size_t take_bytes(struct input *input, void *bytes, size_t size);
/* Up to the next separator. Unlike a length, that survives a mutation which inserts or deletes. */
struct input take_part(struct input *input);

/* Zeros that last until the input is done, or until `release`. Too many give the input up. */
__attribute__((returns_nonnull)) void *allocate(size_t size);
void release(void *memory);
/* A copy of the exact size lets the sanitizer see one byte too many. */
__attribute__((returns_nonnull)) void *exact_copy(struct input input);
/* Zeros at an address that the code under test has built in. */
void *reserve_at(uint64_t address, size_t size);

/* The parser has refused the input in a way that does not return, such as a panic. */
_Noreturn void give_up(void);

/* A finding that no sanitizer would see. */
#define ENSURE(condition) ((condition) ? (void)0 : report_finding(#condition, __FILE__, __LINE__))
_Noreturn void report_finding(const char *text, const char *file, int line);

#endif
