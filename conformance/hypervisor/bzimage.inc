/* What a test kernel needs to pass for a bzImage. Its 32-bit entry follows. */
	.org	0x1f1
	.byte	1			/* one sector after the first */
	.org	0x200
	.byte	0xeb, 0x6a		/* where the header ends */
	.ascii	"HdrS"
	.short	0x20f
	.org	0x230
	.long	0x1000			/* alignment */
	.byte	1, 0			/* relocatable */
	.short	1			/* 64-bit */
	.org	0x260
	.long	0x2000			/* size, if the file has less */
	.org	0x400
