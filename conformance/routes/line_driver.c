/* The runtime's line discipline, as a library that a test can compare with a terminal of Linux. */
#include "handlers/line.c"

static struct line line;

#pragma GCC visibility push(default)

void begin(tcflag_t modes_off, tcflag_t modes_on)
{
	line = (struct line){ 0 };
	line_begin(&line);
	line.modes.c_lflag = (line.modes.c_lflag & ~modes_off) | modes_on;
}

/* Returns the size of the key's echo. */
size_t type(uint8_t key, uint8_t *echoed)
{
	size_t size = 0;

	if (line_has_room_for_key(&line))
		line_take_key(&line, key);
	for (; line.output.count > 0; ring_drop_first(&line.output))
		echoed[size++] = ring_first(&line.output);
	return size;
}

int64_t take(uint8_t *buffer, size_t size)
{
	return line_read(&line, buffer, size);
}
