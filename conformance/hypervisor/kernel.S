/*
 * A kernel for tests, which passes for a bzImage. It maps memory one to one, as ring 3's to write,
 * and has each CPU run the jobs that bare.py puts in its mailbox, in ring 0 with interrupts off.
 *
 * An exception ends the job. NMIs and interrupts are counted. bare.py defines the capitals.
 */
#define AT(label) (HOME + label - home)
#define CODE_64 0x08
#define DATA 0x18
#define PAGE 0x1000
#define STACK_TOP 0x1000

start:
#include "bzimage.inc"
	.code32
	mov $0xff, %al			/* mask the old interrupt controller */
	out %al, $0x21
	mov %esi, BOOT_PARAMETERS
	mov 0x214(%esi), %esi
	add $home - start - 0x400, %esi
	mov $HOME, %edi
	mov $end - home, %ecx
	rep movsb
	mov $TABLES, %edi
	mov $3 * PAGE, %ecx
	xor %eax, %eax
	rep stosb
	movl $TABLES + PAGE + 7, TABLES
	.irp index, 0, 1, 2, 3, 4, 5, 6, 7
	movl $(\index % 4) << 30 | 0x87, TABLES + PAGE + 8 * \index
	movl $\index / 4, TABLES + PAGE + 8 * \index + 4
	.endr
	xor %ecx, %ecx
1:	mov %ecx, %eax
	shl $4, %eax
	add $(CODE_64 << 16) + AT(handlers), %eax
	mov %ecx, %edx
	shl $4, %edx
	mov %eax, TABLES + 2 * PAGE(%edx)
	movl $0x8e00, TABLES + 2 * PAGE + 4(%edx)
	inc %cl
	jnz 1b
	lgdt AT(gdt_register)
	ljmp $0x10, $AT(protected)

/* This runs at HOME, where a SIPI leads. */
	.balign 16
	.code16
home:
	lgdtl %cs:gdt_register - home
	mov $0x11, %eax
	mov %eax, %cr0
	ljmp $0x10, $AT(protected)

	.code32
protected:
	mov $DATA, %eax
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %ss
	mov $TABLES, %eax
	mov %eax, %cr3
	mov $0x40620, %eax		/* OSXSAVE, OSXMMEXCPT, OSFXSR, PAE */
	mov %eax, %cr4
	mov $0xc0000080, %ecx
	rdmsr
	or $0x100, %eax
	wrmsr
	mov $0x80010011, %eax
	mov %eax, %cr0
	ljmp $CODE_64, $AT(long_mode)

	.code64
long_mode:
	lidt AT(idt_register)
	mov $1, %eax
	cpuid
	shr $24, %ebx
	shl $13, %ebx
	lea MAILBOXES(%rbx), %r15	/* Jobs keep R15 and R14. */
	mov $0xfee00000, %r14d
	incq STARTS(%r15)
finish:
	cli
	lea STACK_TOP(%r15), %rsp
	movq $0, BUSY(%r15)
1:	pause
	cmpq $0, BUSY(%r15)
	je 1b

	/* An emulator notices new code only if the guest itself has written it. */
	lea JOB(%r15), %rsi
	lea PAGE(%r15), %rdi
	mov $JOB_SIZE / 8, %ecx
	rep movsq
	movq $-1, EXCEPTION(%r15)
	.set offset, REGISTERS
	.irp name, rax, rdi, rsi, rdx, r10, r8, r9, rcx, rbx
	mov offset(%r15), %\name
	.set offset, offset + 8
	.endr
	lea PAGE(%r15), %rbp
	call *%rbp
	.set offset, REGISTERS
	.irp name, rax, rdi, rsi, rdx, r10, r8, r9, rcx, rbx
	mov %\name, offset(%r15)
	.set offset, offset + 8
	.endr
	jmp finish

interrupt:
	incq INTERRUPTS(%r15)
	movl $0, 0xb0(%r14)
	iretq

	.balign 16
handlers:
	.set vector, 0
	.rept 256
	.if vector == 2
	incq NMIS(%r15)
	iretq
	.elseif vector < 32
	movq $vector, EXCEPTION(%r15)
	jmp finish
	.else
	jmp interrupt
	.endif
	.balign 16
	.set vector, vector + 1
	.endr

gdt:
	.quad 0, 0x00af9b000000ffff, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_register:
	.short 31
	.long AT(gdt)
idt_register:
	.short PAGE - 1
	.quad TABLES + 2 * PAGE
end:
