#include "x86/registers.inc"

#define HOST_RSP 0x6c14

	.text
	.globl	vmx_enter, vmx_exited

/* bool vmx_enter(struct mb_registers *registers, bool launched) */
vmx_enter:
	push_host_registers
	push	%rdi
	mov	$HOST_RSP, %eax
	vmwrite	%rsp, %rax
	test	%sil, %sil
	load_guest_registers
	jz	1f
	vmresume
	jmp	2f
1:	vmlaunch
2:	store_guest_registers
	pop_host_registers
	ret

vmx_exited:
	store_guest_registers
	pop_host_registers
	inc	%eax
	ret
