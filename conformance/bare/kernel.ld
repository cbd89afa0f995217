/* A bzImage: two sectors and a page of set-up, then what start.S moves to KERNEL_HOME. */
SECTIONS {
	.setup 0x8000 - 0x1400 : { *(.setup) }
	.text 0x8000 : { *(.home) *(.text .text.*) }
	.data : { *(.rodata .rodata.* .data .data.* .got .got.*) }
	file_size = . - ADDR(.text);
	.bss : { *(.bss .bss.* COMMON) }
	zeros_size = . - ADDR(.text) - file_size;
	ASSERT(. <= 0x60000, "the kernel reaches BARE_LETTER")

	/DISCARD/ : { *(.eh_frame .note.* .comment) }
}
