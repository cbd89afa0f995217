/* The parts of the bare kernel. It has two CPUs, no scheduler and no timer. */
#ifndef BARE_KERNEL_H
#define BARE_KERNEL_H

/* Where a SIPI leads. kernel.ld puts the kernel there. */
#define KERNEL_HOME 0x8000
#define KERNEL_CS 0x08
#define KERNEL_DS 0x18
#define KERNEL_TSS 0x20
#define STACK_SIZE 0x8000
#define EXCEPTIONS 32
#define EXCEPTION_ENTRY_SIZE 16
#define WAKE_VECTOR 0x40

#ifndef __ASSEMBLER__
#include "x86/hardware.h"

/* Memory is mapped twice. Steps use this view, as the other holds the addresses that are watched.
 */
#define PHYSICAL_VIEW (4 * GIB)

/* start.S. The root's first entry maps the kernel, for ring 0 only. */
extern uint64_t kernel_root[], kernel_gdt[];
extern const char exception_entries[], interrupt_entry[];

/* cpus.c. Interrupts are off but in a hypercall and in cpus_idle, and do no more than end those. */
_Noreturn void cpus_main(unsigned cpu);
_Noreturn void cpus_exception(uint64_t vector, const uint64_t *frame);
void cpus_idle(void);
/* Have CPU 1 do some work. */
void cpus_begin(void (*work)(void *), void *argument);
bool cpus_done(void);
void cpus_interrupt_second(void);
void cpus_wait(void);

/* post.c, which also stands in for the agent's link.c. */
extern uint64_t post_monitor_address;
void post_after_reply(void (*action)(void));
_Noreturn void post_crash(const char *text);

/* agent.c */
void agent_main(void);
#endif

#endif
