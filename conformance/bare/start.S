/* The kernel passes for a bzImage. It moves itself to KERNEL_HOME, and enters cpus_main there. */
#include "kernel.h"

#define PAGE 0x1000
#define CODE_32 0x10
#define CODE32_START 0x214
#define PIC_MASKS 0x21
#define MSR_EOI 0x80b

	.section .setup, "a"
#include "hypervisor/bzimage.inc"
	.code32
	mov	$0xff, %al
	out	%al, $PIC_MASKS
	mov	CODE32_START(%esi), %esi
	add	$PAGE, %esi
	mov	$KERNEL_HOME, %edi
	mov	$file_size, %ecx
	rep movsb
	mov	$zeros_size, %ecx
	xor	%eax, %eax
	rep stosb
	xor	%edi, %edi
	lgdt	gdt_register
	ljmp	$CODE_32, $protected
	.org	0x400 + PAGE

	.section .home, "ax"
	.code16
home:	mov	$1, %edi
	lgdtl	%cs:gdt_register - home
	mov	$0x11, %eax
	mov	%eax, %cr0
	ljmpl	$CODE_32, $protected

gdt_register:
	.short	gdt_end - kernel_gdt - 1
	.long	kernel_gdt

/* EDI holds the CPU's number. */
	.code32
protected:
	mov	$KERNEL_DS, %eax
	.irp	segment, ds, es, ss
	mov	%eax, %\segment
	.endr
	mov	$kernel_root, %eax
	mov	%eax, %cr3
	mov	$0x50620, %eax		/* OSXSAVE, FSGSBASE, OSXMMEXCPT, OSFXSR, PAE */
	mov	%eax, %cr4
	mov	$0xc0000080, %ecx
	rdmsr
	or	$0x900, %eax		/* NXE, LME */
	wrmsr
	mov	$0x80010033, %eax
	mov	%eax, %cr0
	ljmp	$KERNEL_CS, $long_mode

	.code64
long_mode:
	imul	$STACK_SIZE, %edi, %esp
	add	$stacks + STACK_SIZE, %esp
	call	cpus_main

	.text
	.globl	exception_entries, interrupt_entry
	.balign	EXCEPTION_ENTRY_SIZE
exception_entries:
	.set	vector, 0
	.rept	EXCEPTIONS
	mov	$vector, %edi
	jmp	1f
	.balign	EXCEPTION_ENTRY_SIZE
	.set	vector, vector + 1
	.endr
1:	mov	%rsp, %rsi
	and	$-16, %rsp
	cld
	call	cpus_exception

interrupt_entry:
	.irp	name, rax, rcx, rdx
	push	%\name
	.endr
	mov	$MSR_EOI, %ecx
	xor	%eax, %eax
	xor	%edx, %edx
	wrmsr
	.irp	name, rdx, rcx, rax
	pop	%\name
	.endr
	iretq

	.data
	.globl	kernel_root, kernel_gdt
	.balign	PAGE
kernel_root:
	.quad	gibibytes + 3
	.balign	PAGE, 0
gibibytes:
	.irp	index, 0, 1, 2, 3, 0, 1, 2, 3
	.quad	\index << 30 | 0x83
	.endr
	.balign	PAGE, 0
kernel_gdt:
	.quad	0, 0x00af9b000000ffff, 0x00cf9b000000ffff, 0x00cf93000000ffff
	.quad	0, 0			/* each CPU's TSS in turn */
gdt_end:

	.bss
	.balign	16
stacks:	.skip	2 * STACK_SIZE

	.section .note.GNU-stack, "", @progbits
