/* A terminal's line discipline: editing, echo and the keys that signal. It knows no device. */
#ifndef SERVICE_LINE_H
#define SERVICE_LINE_H

#include <asm/termios.h>

#include "core/base.h"

/* As on Linux, the most that a line holds, with its end. */
#define LINE_SIZE 4096

struct ring {
	uint16_t items[LINE_SIZE];
	size_t first, count;
};

struct line {
	struct termios modes;
	struct ring input, output;
	/* How many of the first items of the input can be read. The others can still be erased. */
	size_t finished;
};

void line_begin(struct line *line);
void line_set_modes(struct line *line, const struct termios *modes);
void line_discard_input(struct line *line);

/* Whether the next key can be taken, with its echo. If so, the second returns a signal or zero. */
bool line_has_room_for_key(const struct line *line);
int line_take_key(struct line *line, uint8_t key);

/* These return how many bytes moved. Reading gives -EAGAIN if it has to wait. */
int64_t line_read(struct line *line, uint8_t *buffer, size_t size);
size_t line_write(struct line *line, const uint8_t *bytes, size_t size);
bool line_has_room_for_output(const struct line *line);

static inline uint16_t ring_first(const struct ring *ring)
{
	return ring->items[ring->first];
}

static inline void ring_drop_first(struct ring *ring)
{
	ring->first = (ring->first + 1) % LINE_SIZE;
	ring->count--;
}

#endif
