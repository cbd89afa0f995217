/*
 * The ways into and out of the runtime.
 *
 * The runtime shares ring 3 with the program, so a tick can come at any instruction outside the
 * upcall. Two rules make that safe:
 *  - From entry_leave to entry_leave_end the program's registers are all in its thread, and
 *    nothing else is live. The upcall treats a tick there as one that came in the program.
 *  - Anywhere else in the runtime the upcall only sets tick_deferred, which entry_leave checks.
 *
 * So the runtime is never preempted, and needs no locks. Each thread has a stack in it.
 */
#include <minibox/hypercalls.h>
#include <minibox/image.h>

#include "threads/thread.h"

#define AT(name) MB_OFFSET_REGISTERS_##name

/* Applies the macro to every register but RAX, RSP, RIP and RFLAGS. */
.macro each_register action
	\action rcx, AT(RCX)
	\action rdx, AT(RDX)
	\action rbx, AT(RBX)
	\action rbp, AT(RBP)
	\action rsi, AT(RSI)
	\action rdi, AT(RDI)
	\action r8, AT(R8)
	\action r9, AT(R9)
	\action r10, AT(R10)
	\action r11, AT(R11)
	\action r12, AT(R12)
	\action r13, AT(R13)
	\action r14, AT(R14)
	\action r15, AT(R15)
.endm

.macro save register, offset
	mov %\register, \offset(%rax)
.endm

.macro load register, offset
	mov \offset(%rax), %\register
.endm

	.section .header, "ax"
	/* struct mb_runtime_header */
	.quad entry_start, entry_syscall, entry_upcall, upcall_frame

	/* A stub comes here in place of `syscall`, which would also have put the flags in R11. */
	.org MB_DIRECT_ENTRY - MB_RUNTIME_BASE
	mov %rsp, scratch(%rip)
	lea flags_stack_top(%rip), %rsp
	pushfq
	pop %r11
	mov scratch(%rip), %rsp
	jmp entry_syscall

	.text
	.globl entry_start, entry_syscall, entry_leave, entry_leave_end, entry_switch, mb_hypercall

entry_start:
	lea first_stack_top(%rip), %rsp
	mov %rsp, %rdi
	call start_program

entry_syscall:
	mov %rax, scratch(%rip)
	mov current(%rip), %rax
	each_register save
	mov %rsp, AT(RSP)(%rax)
	mov %rcx, AT(RIP)(%rax)
	mov %r11, AT(RFLAGS)(%rax)
	mov scratch(%rip), %rdi
	mov THREAD_STACK_TOP(%rax), %rsp
	/* C needs the direction flag clear, and must not run with the alignment check on. */
	push $(MB_FLAGS_FIXED)
	popfq
	call syscall_serve

entry_leave:
	mov current(%rip), %rax
	mov THREAD_STACK_TOP(%rax), %rsp
	cmpb $0, tick_deferred(%rip)
	jne serve_tick
	mov AT(RIP)(%rax), %rcx
	mov %rcx, scratch(%rip)
	each_register load
	push AT(RFLAGS)(%rax)
	popfq
	mov AT(RSP)(%rax), %rsp
	mov AT(RAX)(%rax), %rax
	jmp *scratch(%rip)
entry_leave_end:

serve_tick:
	call scheduler_tick
	jmp entry_leave

/* thread.c lays out a new thread's stack to match. */
entry_switch:
	.irp register, rbx, rbp, r12, r13, r14, r15
	push %\register
	.endr
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
	.endr
	ret

entry_upcall:
	call upcall_serve
	mov $(MB_HYPERCALL_UPCALL_RETURN), %eax
	lea 1f(%rip), %rcx
	jmp *gate(%rip)
1:	ud2

/* enum mb_status mb_hypercall(number, const union mb_arguments *, union mb_results *) */
mb_hypercall:
	push %rdx
	mov %rdi, %rax
	mov (%rsi), %rdi
	mov 16(%rsi), %rdx
	mov 24(%rsi), %r10
	mov 32(%rsi), %r8
	mov 40(%rsi), %r9
	mov 8(%rsi), %rsi
	lea 1f(%rip), %rcx
	jmp *gate(%rip)
1:	pop %rcx
	mov %rdi, (%rcx)
	mov %rsi, 8(%rcx)
	mov %rdx, 16(%rcx)
	mov %r10, 24(%rcx)
	ret

	.section .rodata
	.balign 8
gate:
	.quad MB_GATE_ADDRESS

	.bss
	.balign 16
	.skip RUNTIME_STACK_SIZE
first_stack_top:
	.skip RUNTIME_STACK_SIZE
upcall_frame:
	.skip MB_SIZEOF_FRAME
scratch:
	.skip 8
	.skip 8
flags_stack_top:

	.section .note.GNU-stack, "", @progbits
