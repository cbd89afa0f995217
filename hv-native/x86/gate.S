/* The one page of code that the port maps into every MIEE, at MB_GATE_ADDRESS. */
#include "miee.h"

#define FRAME(offset) (gate_page + MIEE_RETURN_FRAME - MB_GATE_ADDRESS + (offset))(%rip)
#define FRAME_RFLAGS 16
#define FRAME_RSP 24
#define OPCODE_HLT 0xf4

	.section .rodata
	.globl gate_page, gate_return
	.balign MB_PAGE_SIZE
/* An invalid opcode exits on either vendor's CPU. */
gate_page:
	ud2

/* `syscall` comes here in ring 0. `sysretq` would need RCX, so this returns through a frame. */
	.org gate_page + MB_TRAMPOLINE_ADDRESS - MB_GATE_ADDRESS, OPCODE_HLT
	mov %rsp, FRAME(FRAME_RSP)
	mov %r11, FRAME(FRAME_RFLAGS)
	lea FRAME(0), %rsp
gate_return:
	iretq
	.org gate_page + MB_PAGE_SIZE, OPCODE_HLT
