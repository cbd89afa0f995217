#include "x86/registers.inc"

	.text
	.globl svm_run

/* The global interrupt flag is clear in the host, so `sti` only lets interrupts end the guest. */
svm_run:
	push_host_registers
	push %rdx
	push %rsi
	push %rdi
	sti
	load_guest_registers
	mov 8(%rsp), %rax
	vmload %rax
	vmrun %rax
	vmsave %rax
	cli
	store_guest_registers
	pop %rax
	pop %rax
	vmload %rax
	pop_host_registers
	ret
