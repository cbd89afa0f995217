/* The ATA disk at MB_MAILBOX_PORT, driven without DMA or interrupts. */
#ifndef GUEST_PIO_DISK_H
#define GUEST_PIO_DISK_H

#include <stdbool.h>
#include <stddef.h>

#define PIO_DISK_PORTS 8
#define PIO_DISK_SECTOR_SIZE 512

enum pio_disk_command {
	PIO_DISK_READ = 0x20,
	PIO_DISK_WRITE = 0x30
};

/* Moves from 1 to 256 whole sectors, of which the first starts at `offset`. False on an error. */
bool pio_disk_transfer(enum pio_disk_command command, size_t offset, void *bytes, size_t size);

#endif
