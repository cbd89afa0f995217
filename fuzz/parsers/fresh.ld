/* Gathers the variables that harness.c restores before each input. */
SECTIONS
{
	.fresh : ALIGN(64) {
		fresh_start = .;
		*/fresh-*/*.o(.data .bss)
		*/fresh-*.a:*(.data .data.rel.local .data.rel.local.* .bss .bss.*)
		fresh_end = .;
	}
}
INSERT AFTER .data;
