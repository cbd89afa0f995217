/* A module's three page-aligned segments. The preprocessor runs over this file first. */
#include <minibox/module.h>

ENTRY(minibox_entries)

PHDRS {
	text PT_LOAD FLAGS(5);
	constants PT_LOAD FLAGS(4);
	data PT_LOAD FLAGS(6);
}

SECTIONS {
	. = MB_MODULE_CODE;
	.text : {
		KEEP(*(.header))
		QUAD(DEFINED(minibox_call))
		*(.text .text.*)
		minibox_code_end = .;
	} :text

	. = ALIGN(4096);
	.rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt) } :constants
	.init_array : {
		minibox_constructors = .;
		KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
		KEEP(*(.init_array))
		minibox_constructors_end = .;
	} :constants
	.rela.dyn : { *(.rela.*) } :constants

	. = ALIGN(4096);
	.data : { *(.data .data.*) } :data
	.bss : { *(.bss .bss.* COMMON) } :data
	.tdata : { *(.tdata .tdata.* .tbss .tbss.*) } :data

	/DISCARD/ : { *(.note .note.* .comment .eh_frame) }
}

ASSERT(SIZEOF(.rela.dyn) == 0, "a module cannot use indirect functions, as glibc has them")
ASSERT(SIZEOF(.tdata) == 0, "a module has one thread, and no thread-local variables")
