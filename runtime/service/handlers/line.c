#include "handlers/line.h"

/* In the input, for the key that ends a read and is not itself read. */
#define END_OF_FILE 0x100
#define CONTROL(letter) ((letter)&0x1f)
#define DELETE 0x7f
/* The most that one key's echo takes: that of erasing a control character. */
#define ECHO_ROOM 6

static void push(struct ring *ring, uint16_t item)
{
	if (ring->count < LINE_SIZE)
		ring->items[(ring->first + ring->count++) % LINE_SIZE] = item;
}

static uint16_t last_of(const struct ring *ring)
{
	return ring->items[(ring->first + ring->count - 1) % LINE_SIZE];
}

static bool has(const struct line *line, tcflag_t local_mode)
{
	return line->modes.c_lflag & local_mode;
}

static bool is_key(const struct line *line, uint8_t key, int role)
{
	return key != 0 && key == line->modes.c_cc[role];
}

void line_begin(struct line *line)
{
	line->modes = (struct termios){
		.c_iflag = ICRNL,
		.c_oflag = OPOST | ONLCR,
		.c_cflag = B115200 | CS8 | CREAD | CLOCAL,
		.c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
		.c_cc = { [VINTR] = CONTROL('C'),
			  [VQUIT] = CONTROL('\\'),
			  [VERASE] = DELETE,
			  [VKILL] = CONTROL('U'),
			  [VEOF] = CONTROL('D'),
			  [VWERASE] = CONTROL('W'),
			  [VMIN] = 1 },
	};
}

void line_set_modes(struct line *line, const struct termios *modes)
{
	line->modes = *modes;
	if (!has(line, ICANON))
		line->finished = line->input.count;
}

void line_discard_input(struct line *line)
{
	line->input.count = line->finished = 0;
}

bool line_has_room_for_output(const struct line *line)
{
	return line->output.count < LINE_SIZE / 2;
}

size_t line_write(struct line *line, const uint8_t *bytes, size_t size)
{
	const bool adds_return = (line->modes.c_oflag & (OPOST | ONLCR)) == (OPOST | ONLCR);
	size_t done = 0;

	for (; done < size && line->output.count + 2 <= LINE_SIZE; done++) {
		if (adds_return && bytes[done] == '\n')
			push(&line->output, '\r');
		push(&line->output, bytes[done]);
	}
	return done;
}

static bool is_echoed_with_caret(const struct line *line, uint16_t key)
{
	return has(line, ECHOCTL) && (key < ' ' || key == DELETE) && key != '\t' && key != '\n';
}

static void echo(struct line *line, uint8_t key)
{
	const uint8_t spelt[] = { '^', key ^ '@' };

	if (has(line, ECHO) && is_echoed_with_caret(line, key))
		line_write(line, spelt, sizeof(spelt));
	else if (has(line, ECHO) || (key == '\n' && has(line, ECHONL) && has(line, ICANON)))
		line_write(line, &key, 1);
}

static bool can_erase(const struct line *line)
{
	return line->input.count > line->finished;
}

static void erase(struct line *line)
{
	const size_t columns = is_echoed_with_caret(line, last_of(&line->input)) ? 2 : 1;

	line->input.count--;
	for (size_t i = 0; i < columns && has(line, ECHO); i++)
		line_write(line, (const uint8_t *)"\b \b", 3);
}

static bool is_of_a_word(uint16_t key)
{
	const uint16_t lower = key | ('a' - 'A');

	return (lower >= 'a' && lower <= 'z') || (key >= '0' && key <= '9') || key == '_' ||
	       key > DELETE;
}

static void erase_word(struct line *line)
{
	while (can_erase(line) && !is_of_a_word(last_of(&line->input)))
		erase(line);
	while (can_erase(line) && is_of_a_word(last_of(&line->input)))
		erase(line);
}

/* A line that is full still takes the keys that edit or end it, and drops the others. */
static void edit(struct line *line, uint8_t key)
{
	if (is_key(line, key, VERASE)) {
		if (can_erase(line))
			erase(line);
	} else if (is_key(line, key, VWERASE) && has(line, IEXTEN)) {
		erase_word(line);
	} else if (is_key(line, key, VKILL)) {
		while (can_erase(line))
			erase(line);
	} else if (is_key(line, key, VEOF)) {
		push(&line->input, END_OF_FILE);
		line->finished = line->input.count;
	} else if (key == '\n' || line->input.count + 1 < LINE_SIZE) {
		push(&line->input, key);
		echo(line, key);
		line->finished = key == '\n' ? line->input.count : line->finished;
	}
}

bool line_has_room_for_key(const struct line *line)
{
	return line->output.count + ECHO_ROOM <= LINE_SIZE &&
	       (line->input.count + 1 < LINE_SIZE || line->finished == 0);
}

int line_take_key(struct line *line, uint8_t key)
{
	if (has(line, ISIG) && (is_key(line, key, VINTR) || is_key(line, key, VQUIT))) {
		if (!has(line, NOFLSH))
			line_discard_input(line);
		echo(line, key);
		return is_key(line, key, VINTR) ? SIGINT : SIGQUIT;
	}
	if (key == '\r' && line->modes.c_iflag & IGNCR)
		return 0;
	if (key == '\r' && line->modes.c_iflag & ICRNL)
		key = '\n';
	else if (key == '\n' && line->modes.c_iflag & INLCR)
		key = '\r';

	if (has(line, ICANON)) {
		edit(line, key);
		return 0;
	}
	push(&line->input, key);
	line->finished = line->input.count;
	echo(line, key);
	return 0;
}

int64_t line_read(struct line *line, uint8_t *buffer, size_t size)
{
	const bool waits = has(line, ICANON) || line->modes.c_cc[VMIN] || line->modes.c_cc[VTIME];
	size_t done = 0;

	if (size == 0 || line->finished == 0)
		return size > 0 && waits ? -EAGAIN : 0;
	while (line->finished > 0 && (done < size || ring_first(&line->input) == END_OF_FILE)) {
		const uint16_t item = ring_first(&line->input);

		ring_drop_first(&line->input);
		line->finished--;
		if (item != END_OF_FILE)
			buffer[done++] = item;
		if (item == END_OF_FILE || (item == '\n' && has(line, ICANON)))
			break;
	}
	return done;
}
