/* ATA-6, section 7. */
#include "pio_disk.h"

#include <guest/wire.h>
#include <sys/io.h>

#define ATA_DATA (MB_MAILBOX_PORT + 0)
#define ATA_COUNT (MB_MAILBOX_PORT + 2)
#define ATA_LBA (MB_MAILBOX_PORT + 3)
#define ATA_DEVICE (MB_MAILBOX_PORT + 6)
#define ATA_COMMAND (MB_MAILBOX_PORT + 7)
#define ATA_STATUS ATA_COMMAND
#define DEVICE_LBA 0xe0
#define STATUS_BUSY 0x80
#define STATUS_ERROR 0x01
#define SECTOR_WORDS (PIO_DISK_SECTOR_SIZE / sizeof(uint32_t))

/* It also stands for the barrier that the C library's `insl` and `outsl` lack. */
static bool await_disk(void)
{
	uint8_t status;

	__asm__ volatile("" : : : "memory");
	do
		status = inb(ATA_STATUS);
	while (status & STATUS_BUSY);
	return !(status & STATUS_ERROR);
}

bool pio_disk_transfer(enum pio_disk_command command, size_t offset, void *bytes, size_t size)
{
	outb(DEVICE_LBA, ATA_DEVICE);
	outb((size + PIO_DISK_SECTOR_SIZE - 1) / PIO_DISK_SECTOR_SIZE, ATA_COUNT);
	for (int byte = 0; byte < 3; byte++)
		outb(offset / PIO_DISK_SECTOR_SIZE >> 8 * byte, ATA_LBA + byte);
	outb(command, ATA_COMMAND);
	for (size_t at = 0; at < size; at += PIO_DISK_SECTOR_SIZE) {
		if (!await_disk())
			return false;
		if (command == PIO_DISK_READ)
			insl(ATA_DATA, (uint8_t *)bytes + at, SECTOR_WORDS);
		else
			outsl(ATA_DATA, (uint8_t *)bytes + at, SECTOR_WORDS);
	}
	return await_disk();
}
