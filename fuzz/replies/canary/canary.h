/*
 * A program that makes every OS call, at random, and checks whatever it is told.
 *
 * All its memory that holds nothing else holds the marker: the space around each buffer, padding,
 * and the registers and halves of registers that a system call does not use. The campaign looks
 * for the marker in what the OS sees, and the program looks for places where it has gone.
 */
#ifndef CANARY_H
#define CANARY_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MARKER '~'
#define MARKER_WORD 0x7e7e7e7e7e7e7e7eL
#define PAGE 4096L
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define TEXT_OF(number) #number
#define PLACE(line) __FILE__ ":" TEXT_OF(line)
/* Ends the program with the status that the campaign takes for a finding. */
#define CHECK(condition) ((condition) ? (void)0 : fail(PLACE(__LINE__) ": " #condition "\n"))
_Noreturn void fail(const char *line);

/* A system call, whose result must be an errno that a program can get, or not negative. */
#define SYS(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, M_, M_, M_, M_, M_, M_)
#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
	sys(PLACE(__LINE__) ": an impossible errno\n", number, (long)(a), (long)(b), (long)(c), \
	    (long)(d), (long)(e), (long)(f))
#define M_ MARKER_WORD
long sys(const char *complaint, long number, long a, long b, long c, long d, long e, long f);

/* An `int` as an argument. */
#define INT(value) ((long)((unsigned long)MARKER_WORD << 32 | (uint32_t)(value)))

#define ONE_OF(...) (((long[]){ __VA_ARGS__ })[below(COUNT_OF(((long[]){ __VA_ARGS__ })))])
long below(long limit);
size_t some_size(void);

/* Bytes of the marker, with more on both sides. They last until the end of the step. */
void *guarded(size_t size);
/* Declares that so many bytes may have changed. Any other change is a finding. */
void allow(void *bytes, long size);
/* Guarded bytes that the program may change, and the OS may see. */
void *open_bytes(size_t size);
char *open_text(const char *text);
/* A guarded structure that the program may change. */
#define NEW(type) ((type *)allowed(sizeof(type)))
void *allowed(size_t size);
/* Checks and restores all that the step was given. */
void guards_check(void);
bool is_all(const void *bytes, size_t size, char byte);

/* Takes what a call that makes a descriptor returned. Gives -1 for an error. */
int descriptor_made(long result);
void descriptor_close(int *descriptor);

/* Whether a call may fail with EFAULT just now, as it does for a mapped file that is too short. */
extern bool may_fault;
/* Copies, unless SIGBUS intervenes. */
bool try_copy(void *target, const void *source, size_t size);

struct action {
	void (*act)(void);
	int weight;
};

/* Each list ends with a weight of zero. */
extern const struct action file_actions[], name_actions[], socket_actions[], memory_actions[],
	inside_actions[], protected_actions[], trusted_actions[];

/* An open file or folder under `plain`, or a standard stream; -1 if the OS will give none. */
int some_file(void);
const char *some_name(void);
int some_socket(void);
/* The ports at which the campaign listens. */
extern int tcp_port, udp_port;

void memory_begin(void);
void memory_check(void);
void inside_begin(void);
void inside_end(void);
void protected_begin(void);

#endif
