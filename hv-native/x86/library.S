/* What the compiler, the core and BearSSL expect of a C library. */
	.text
	.globl memcpy, memmove, memset, memcmp, __memcpy_chk, __memset_chk, __stack_chk_fail

__memcpy_chk:
	cmp %rcx, %rdx
	ja __stack_chk_fail
memcpy:
	mov %rdi, %rax
	mov %rdx, %rcx
	shr $3, %rcx
	rep movsq
	mov %edx, %ecx
	and $7, %ecx
	rep movsb
	ret

memmove:
	cmp %rsi, %rdi
	jbe memcpy
	mov %rdi, %rax
	jmp 2f
1:	movzbl (%rsi, %rdx), %ecx
	mov %cl, (%rdi, %rdx)
2:	sub $1, %rdx
	jae 1b
	ret

__memset_chk:
	cmp %rcx, %rdx
	ja __stack_chk_fail
memset:
	mov %rdi, %r8
	movzbl %sil, %esi
	movabs $0x0101010101010101, %rax
	imul %rsi, %rax
	mov %rdx, %rcx
	shr $3, %rcx
	rep stosq
	mov %edx, %ecx
	and $7, %ecx
	rep stosb
	mov %r8, %rax
	ret

/* cmpsb subtracts the byte at RDI from the one at RSI. */
memcmp:
	xchg %rdi, %rsi
	mov %rdx, %rcx
	xor %eax, %eax
	repe cmpsb
	seta %al
	sbb $0, %eax
	ret

__stack_chk_fail:
	lea overflow(%rip), %rdi
	call platform_panic

	.section .rodata
overflow:
	.asciz "a buffer overflowed"
