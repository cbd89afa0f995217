/* The host's exception entries, and the instructions that may fault in it. */
#include "traps.h"

/* The vectors for which the CPU pushes an error code. */
#define WITH_ERROR_CODE 0x60227d00

	.text
	.globl trap_entries, try_start, try_failed, try_read_msr, try_write_msr, try_write_xcr
	.globl cpu_switch_stack

	.balign TRAP_ENTRY_SIZE
trap_entries:
	.set vector, 0
	.rept TRAP_VECTORS
	.if !(WITH_ERROR_CODE >> vector & 1)
	push $0
	.endif
	push $vector
	jmp trap
	.balign TRAP_ENTRY_SIZE
	.set vector, vector + 1
	.endr

trap:
	.irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push %\name
	.endr
	lea 9 * 8(%rsp), %rdi
	call cpu_trap
	.irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\name
	.endr
	add $16, %rsp
	iretq

.macro split_operands
	mov %edi, %ecx
	mov %esi, %eax
	mov %rsi, %rdx
	shr $32, %rdx
.endm

/* A protection fault between these two labels goes on at the second. */
try_start:
try_read_msr:
	mov %edi, %ecx
	rdmsr
	mov %eax, (%rsi)
	mov %edx, 4(%rsi)
	jmp 1f
try_write_xcr:
	split_operands
	xsetbv
	jmp 1f
try_write_msr:
	split_operands
	wrmsr
1:	mov $1, %eax
	ret
try_failed:
	xor %eax, %eax
	ret

cpu_switch_stack:
	mov %rsi, %rsp
	call *%rdx
	ud2
