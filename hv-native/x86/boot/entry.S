/*
 * The start of the image, which is at once a PE32+ application for UEFI and a Multiboot kernel with
 * address fields (Multiboot 0.6.96, section 3.1).
 */
#include "boot.h"

#define PAGE 4096
#define OFFSET(symbol) (symbol - image_start)
#define LOADED(symbol) (MULTIBOOT_ADDRESS + OFFSET(symbol))

#define MULTIBOOT_MAGIC 0x1badb002
/* Modules aligned to pages, a memory map, and the address fields. */
#define MULTIBOOT_FLAGS 0x10003
#define LONG_MODE_AND_1_GIB_PAGES 0x24000000
#define SERIAL_PORT 0x3f8
#define CODE_SELECTOR 8

.macro pe_section name, address, size, file_size, flags
	.ascii "\name\0\0\0"
	.long \size, \address, \file_size, \address, 0, 0, 0, \flags
.endm

/* With CR3 in EAX: set PAE; then EFER, with LME; then PG, ET and PE. */
.macro enter_long_mode efer
	mov %eax, %cr3
	mov $0x20, %eax
	mov %eax, %cr4
	mov $0xc0000080, %ecx
	mov $\efer, %eax
	xor %edx, %edx
	wrmsr
	mov $0x80000011, %eax
	mov %eax, %cr0
.endm

	.section .head, "ax"
	.globl image_start, uefi_entry, starter_start, starter_end
image_start:
	.ascii "MZ"
	.org 0x3c
	.long OFFSET(pe_header)
pe_header:
	.ascii "PE\0\0"
	.short 0x8664, 2			/* x86-64, two sections */
	.long 0, 0, 0				/* no time, no symbols */
	.short pe_sections - pe_optional, 0x22	/* executable, at any address */
pe_optional:
	.short 0x20b, 0				/* PE32+ */
	.long 0, 0, 0				/* sums of sizes, which no loader reads */
	.long OFFSET(uefi_entry), PAGE		/* the entry, and the first code */
	.quad 0					/* the base */
	.long PAGE, PAGE			/* alignments, in memory and in the file */
	.long 0, 0, 0, 0			/* versions */
	.long OFFSET(image_end), PAGE, 0	/* sizes of the image and the headers; no checksum */
	.short 10, 0				/* a UEFI application */
	.quad 0, 0, 0, 0			/* stack and heap */
	.long 0, 6				/* six directories, up to the relocations: all empty */
	.fill 6, 8, 0
pe_sections:
	pe_section .text, PAGE, OFFSET(image_constants)-PAGE, OFFSET(image_constants)-PAGE, 0x60000020
	pe_section .data, OFFSET(image_constants), OFFSET(image_data_end), OFFSET(image_data_file_end), 0xc0000040

	.balign 4
multiboot_header:
	.long MULTIBOOT_MAGIC, MULTIBOOT_FLAGS, -(MULTIBOOT_MAGIC + MULTIBOOT_FLAGS)
	.long LOADED(multiboot_header), MULTIBOOT_ADDRESS, LOADED(image_file_end)
	.long LOADED(image_end), LOADED(multiboot_entry)

	.org PAGE
	.code32
multiboot_entry:
	cld
	mov %ebx, %ebp
	mov $0x80000001, %eax
	cpuid
	not %edx
	test $LONG_MODE_AND_1_GIB_PAGES, %edx
	jnz no_long_mode

	/* Map 4 GiB: a root, and one table below it. */
	mov $LOADED(early_tables), %eax
	movl $LOADED(early_tables) + PAGE + 3, (%eax)
	.irp index, 0, 1, 2, 3
	movl $\index << 30 | 0x83, PAGE + 8 * \index(%eax)
	.endr
	enter_long_mode 0x100
	lgdt LOADED(early_gdt_register)
	ljmp $CODE_SELECTOR, $LOADED(multiboot_64)

.macro set_serial register, value
	mov $SERIAL_PORT + \register, %dx
	mov $\value, %al
	out %al, %dx
.endm

no_long_mode:
	/* A divisor of 1, then 8N1, as in console_boot. */
	set_serial 3, 0x80
	set_serial 0, 1
	set_serial 1, 0
	set_serial 3, 3
	mov $LOADED(no_long_mode_text), %esi
1:	mov $SERIAL_PORT + 5, %dx
	in %dx, %al
	test $0x20, %al
	jz 1b
	mov $SERIAL_PORT, %dx
	outsb
	cmpb $0, (%esi)
	jne 1b
2:	hlt
	jmp 2b

no_long_mode_text:
	.asciz "minibox: stopped: the CPU lacks 64-bit mode or 1 GiB pages\r\n"
early_gdt_register:
	.short 15
	.long LOADED(starter_gdt)

	.code64
multiboot_64:
	lea early_stack_top(%rip), %rsp
	call relocate
	mov %ebp, %edi
	call multiboot_main

/* UEFI passes the image's handle in RCX, and the system table in RDX. */
uefi_entry:
	lea early_stack_top(%rip), %rsp
	call relocate
	mov %rcx, %rdi
	mov %rdx, %rsi
	call uefi_main

/* Each relocation is an offset, a type that is always R_X86_64_RELATIVE, and an addend. */
relocate:
	lea image_start(%rip), %r8
	lea relocations_start(%rip), %rsi
	lea relocations_end(%rip), %r9
1:	mov (%rsi), %rdi
	mov 16(%rsi), %rax
	add %r8, %rax
	mov %rax, (%r8, %rdi)
	add $24, %rsi
	cmp %r9, %rsi
	jb 1b
	ret

/* Another CPU starts in a copy of this, in real mode. smp.c has the layout of the parameters. */
	.code16
	.balign 16
starter_start:
	lgdtl %cs:STARTER_PARAMETERS + 2
	mov %cs:STARTER_PARAMETERS + 8, %eax
	enter_long_mode 0x900
	ljmpl *%cs:STARTER_PARAMETERS + 12
	.code64
	.globl starter_64, starter_gdt
starter_64:
	mov starter_start + STARTER_PARAMETERS + 24(%rip), %rdi
	mov starter_start + STARTER_PARAMETERS + 32(%rip), %rsp
	call *starter_start + STARTER_PARAMETERS + 40(%rip)
	.balign 8
starter_gdt:
	.quad 0, 0x00af9b000000ffff
	.org starter_start + STARTER_PARAMETERS
starter_end:

	.bss
	.balign PAGE
early_tables:
	.skip 2 * PAGE
	/* UEFI's services run on this too, and may use 128 KiB. */
	.skip 36 * PAGE
early_stack_top:
