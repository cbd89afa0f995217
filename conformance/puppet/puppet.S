/*
 * The puppet MIEE. layout.py describes it.
 *
 * Between a command's last load and a report's last store, nothing but the commanded instruction
 * may change a register or a flag: the suite compares them all.
 */
#include <conformance/puppet.h>
#include <conformance/wire.h>
#include <minibox/hypercalls.h>

#include "vector.inc"

#define DESK(member) (code + MB_PUPPET_DESK - MB_PUPPET_CODE + MB_OFFSET_PUPPET_DESK_##member)
#define COMMAND(member) (DESK(COMMAND) + MB_OFFSET_PUPPET_COMMAND_##member)
#define REPORT(member) (DESK(REPORT) + MB_OFFSET_PUPPET_REPORT_##member)
#define STACK (DESK(SCRATCH) + 16)
#define GENERAL rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
#define AT(name) .org PLACE_##name - MB_PUPPET_CODE, 0xcc

.macro reporting place
	movq	$\place, REPORT(REGISTERS) + MB_OFFSET_REGISTERS_RIP(%rip)
	jmp	report
.endm

.macro then_done instruction:vararg
	\instruction
	jmp	done
.endm

/* The state in RAX takes in a word. It needs the multiplier in R11, and changes RDX. */
.macro mix word
	xor	\word, %rax
	imul	%r11, %rax
	mov	%rax, %rdx
	shr	$32, %rdx
	xor	%rdx, %rax
.endm

	.text
code:
AT(ENTRY);		reporting PLACE_ENTRY
AT(LAST_ENTRY);		reporting PLACE_LAST_ENTRY
AT(UPCALL);		reporting PLACE_UPCALL
AT(SYSCALL_ENTRY);	reporting PLACE_SYSCALL_ENTRY
AT(DONE);	done:	reporting PLACE_DONE
AT(REPLIED);		jmp obey
AT(SPIN);		jmp .
AT(WAIT)
wait:	mov	%rbx, %rax
	mov	$PLACE_WAITED, %ecx
	jmp	*gate(%rip)
AT(WAITED)
	mov	%rax, %rcx
	jrcxz	done
	jmp	wait
AT(NOTHING);		then_done nop
AT(LOAD);		then_done mov (%rsi), %rax
AT(LOAD_FS);		then_done mov %fs:(%rsi), %rax
AT(LOAD_GS);		then_done mov %gs:(%rsi), %rax
AT(STORE);		then_done mov %rax, (%rdi)
AT(COPY);		then_done rep movsb

/* If one of these goes on, as none may, the `int3` after it shows that. */
AT(SYSCALL);		syscall
AT(DIVIDE);		divq DESK(ZERO)(%rip)
AT(BREAKPOINT);		int3
AT(INVALID);		ud2
AT(HALT);		hlt
AT(MASK_INTERRUPTS);	cli
AT(WRITE_CR3);		mov %rax, %cr3
AT(WRITE_MSR);		wrmsr
AT(READ_DR7);		mov %dr7, %rax
AT(READ_PORT);		in $0x80, %al
AT(WRITE_PORT);		out %al, $0x80
AT(FORGE_FAULT);	int $14
AT(OLD_SYSCALL);	int $0x80
AT(VMCALL);		vmcall
AT(VMMCALL);		vmmcall
	int3

	.balign	8
gate:	.quad	MB_GATE_ADDRESS

report:
	.set	offset, 0
.irp name, GENERAL
	mov	%\name, REPORT(REGISTERS) + offset(%rip)
	.set	offset, offset + 8
.endr
	lea	STACK(%rip), %rsp
	pushfq
	popq	REPORT(REGISTERS) + MB_OFFSET_REGISTERS_RFLAGS(%rip)
	push	$MB_FLAGS_FIXED
	popfq

	call	check_vector
	or	%rax, REPORT(STRAY)(%rip)

	mov	$MB_MIX_MULTIPLIER, %r11
	lea	COMMAND(VIEWS)(%rip), %r12
	lea	REPORT(DIGESTS)(%rip), %r13
	mov	$MB_PUPPET_VIEWS, %r14d
next_view:
	mov	MB_OFFSET_PUPPET_VIEW_ADDRESS(%r12), %rsi
	mov	MB_OFFSET_PUPPET_VIEW_PAGES(%r12), %rbx
	mov	%r11, (%r13)
next_page:
	sub	$1, %rbx
	jc	view_done
	mov	%r11, %rax
	add	$MB_PAGE_SIZE, %rsi
1:	sub	$8, %rsi
	mix	(%rsi)
	test	$MB_PAGE_SIZE - 1, %esi
	jnz	1b
	add	$MB_PAGE_SIZE, %rsi
	mix	(%r13)
	mov	%rax, (%r13)
	jmp	next_page
view_done:
	add	$MB_SIZEOF_PUPPET_VIEW, %r12
	add	$8, %r13
	dec	%r14d
	jnz	next_view

	call	load_vector
	mov	$MB_HYPERCALL_CALL_OUT, %eax
	lea	DESK(NUMBER)(%rip), %rdi
	mov	$PLACE_REPLIED, %ecx
	jmp	*gate(%rip)

obey:	test	%rax, %rax
	jz	1f
	mov	%rax, %rdi
	mov	$MB_HYPERCALL_EXIT, %eax
	jmp	*gate(%rip)

1:	call	check_vector
	mov	%rax, REPORT(STRAY)(%rip)

	mov	COMMAND(VECTOR_SEED)(%rip), %rax
	lea	(%rax, %rax), %rdx
	lea	DESK(VECTOR)(%rip), %rdi
	mov	$8, %ecx
1:	stosq
	add	%rdx, %rax
	loop	1b
	call	load_vector

	pushq	COMMAND(REGISTERS) + MB_OFFSET_REGISTERS_RFLAGS(%rip)
	popfq
	.set	offset, 0
.irp name, GENERAL
	mov	COMMAND(REGISTERS) + offset(%rip), %\name
	.set	offset, offset + 8
.endr
	jmp	*COMMAND(REGISTERS) + MB_OFFSET_REGISTERS_RIP(%rip)

check_vector:
	lea	DESK(VECTOR)(%rip), %rsi
	mov	DESK(HAS_AVX)(%rip), %edx
	vector_check
	ret

load_vector:
	lea	DESK(VECTOR)(%rip), %rsi
	mov	DESK(HAS_AVX)(%rip), %edx
	vector_load
	ret
