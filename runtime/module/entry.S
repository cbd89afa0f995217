/* The ways into a module. The builder puts only the declared entry points in its configuration. */
#include <minibox/module.h>
#include <minibox/monitor.h>

#define UPCALL_STACK_SIZE 1024

	.section .header, "ax"
	/* struct mb_module_code. The linker's script adds the last member. */
	.quad minibox_entries, system_call, upcall, upcall_frame

	.text
	.globl minibox_entries
	.balign MB_MODULE_ENTRY_STRIDE
minibox_entries:
	.set entry, 0
.rept MB_ENTRIES
	mov $entry, %edi
	jmp enter
	.balign MB_MODULE_ENTRY_STRIDE, 0xcc
	.set entry, entry + 1
.endr

/* The monitor starts an entry only after the last has finished, so the stack is free. */
enter:
	mov $(MB_MODULE_STACK + MB_MODULE_STACK_SIZE), %esp
	call module_enter

system_call:
	mov %eax, %edi
	mov $upcall_frame, %esp
	call module_system_call

upcall:
	call module_fault

	.bss
	.balign 16
	.skip UPCALL_STACK_SIZE
upcall_frame:
	.skip MB_SIZEOF_FRAME

	.section .note.GNU-stack, "", @progbits
