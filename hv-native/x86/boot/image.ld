/* One flat image, linked at zero. It relocates itself. */
ENTRY(uefi_entry)

SECTIONS {
	.text 0 : {
		KEEP(*(.head))
		*(.text .text.*)
	}
	.rodata ALIGN(4096) : {
		image_constants = .;
		*(.rodata .rodata.*)
	}
	.rela.dyn : {
		relocations_start = .;
		*(.rela.*)
		relocations_end = .;
	}
	/* Written only by the relocations. */
	.data.rel.ro : {
		*(.data.rel.ro .data.rel.ro.* .got .got.*)
	}
	.data ALIGN(4096) : {
		image_variables = .;
		*(.data .data.*)
		. = ALIGN(4096);
		image_file_end = .;
	}
	.bss : {
		*(.bss .bss.* COMMON)
		. = ALIGN(4096);
		image_end = .;
	}
	/* The headers need sizes, and can only subtract image_start. */
	image_data_file_end = image_start + (image_file_end - image_constants);
	image_data_end = image_start + (image_end - image_constants);

	/DISCARD/ : {
		*(.interp .dynamic .dynsym .dynstr .hash .gnu.hash .eh_frame .note.* .comment)
	}
}
