/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The trusted console: a character device of QEMU's that has no port or address in the guest. */
#include "port.h"

#include "qemu/fifo8.h"

#define WAITING_KEYS 256

/* QEMU's big lock guards both. */
static CharBackend *line;
static Fifo8 keys;

static int room_for_keys(void *opaque G_GNUC_UNUSED)
{
	return (int)fifo8_num_free(&keys);
}

static void receive_keys(void *opaque G_GNUC_UNUSED, const uint8_t *bytes, int size)
{
	fifo8_push_all(&keys, bytes, size);
}

void console_connect(CharBackend *backend)
{
	line = backend;
	fifo8_create(&keys, WAITING_KEYS);
	qemu_chr_fe_set_handlers(line, room_for_keys, receive_keys, NULL, NULL, NULL, NULL, true);
}

bool platform_console_put(uint8_t byte)
{
	return qemu_chr_fe_write(line, &byte, 1) == 1;
}

unsigned platform_console_get(void)
{
	if (fifo8_is_empty(&keys))
		return MB_CONSOLE_NO_KEY;
	uint8_t key = fifo8_pop(&keys);

	qemu_chr_fe_accept_input(line);
	return key;
}
