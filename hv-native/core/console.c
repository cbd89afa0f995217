/*
 * The trusted console. <minibox/console.h> tells how an MIEE comes by it.
 *
 * - No call waits for the device. A banner that does not fit goes on in the holder's next call.
 * - An MIEE can send no escape character, so reverse video is the monitor's alone.
 * - Nothing passes between the user and the holder until the last keys typed are the banner's code.
 */
#include "console.h"

#include <string.h>

#include "hypercall.h"
#include "platform.h"

#define BEFORE_IDENTITY "\r\n\033[7mminibox: to talk to "
#define BEFORE_CODE " type "
#define AFTER_CODE "\033[m\r\n"
#define LETTERS 26

static struct console {
	/* NULL while the console is free. */
	const struct miee *holder;
	char banner[sizeof(BEFORE_IDENTITY BEFORE_CODE AFTER_CODE) + 2 * MB_DIGEST_SIZE +
		    MB_CONSOLE_CODE_SIZE];
	size_t banner_size, banner_shown;
	uint8_t code[MB_CONSOLE_CODE_SIZE];
	uint8_t last_keys[MB_CONSOLE_CODE_SIZE];
} console;

static void add_to_banner(const void *text, size_t size)
{
	memcpy(console.banner + console.banner_size, text, size);
	console.banner_size += size;
}

static void hand_over(const struct miee *miee)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *identity = miee->pcrs[0];

	console = (struct console){ .holder = miee };
	crypto_random(console.code, sizeof(console.code));
	for (size_t i = 0; i < sizeof(console.code); i++)
		console.code[i] = 'a' + console.code[i] % LETTERS;

	add_to_banner(BEFORE_IDENTITY, sizeof(BEFORE_IDENTITY) - 1);
	for (size_t i = 0; i < MB_DIGEST_SIZE; i++) {
		add_to_banner(&digits[identity[i] / 16], 1);
		add_to_banner(&digits[identity[i] % 16], 1);
	}
	add_to_banner(BEFORE_CODE, sizeof(BEFORE_CODE) - 1);
	add_to_banner(console.code, sizeof(console.code));
	add_to_banner(AFTER_CODE, sizeof(AFTER_CODE) - 1);
}

void console_release(const struct miee *miee)
{
	if (console.holder == miee)
		console.holder = NULL;
}

static bool is_accepted(void)
{
	return memcmp(console.last_keys, console.code, sizeof(console.code)) == 0;
}

/* Returns whether the banner is whole. */
static bool show_banner(void)
{
	while (console.banner_shown < console.banner_size &&
	       platform_console_put(console.banner[console.banner_shown]))
		console.banner_shown++;
	return console.banner_shown == console.banner_size;
}

static void discard_key(void)
{
	const unsigned key = platform_console_get();

	if (key == MB_CONSOLE_NO_KEY)
		return;
	for (size_t i = 1; i < sizeof(console.last_keys); i++)
		console.last_keys[i - 1] = console.last_keys[i];
	console.last_keys[sizeof(console.last_keys) - 1] = key;
}

/* Take the console or keep it, and go on with the banner and then the search for its code. */
static enum mb_status attend(const struct miee *miee)
{
	if (!(core_state.features & MB_FEATURE_CONSOLE))
		return MB_STATUS_NO_CONSOLE;
	if (console.holder && console.holder != miee)
		return MB_STATUS_CONSOLE_TAKEN;

	if (!console.holder)
		hand_over(miee);
	if (show_banner() && !is_accepted())
		discard_key();
	return MB_STATUS_OK;
}

static bool is_plain(uint64_t byte)
{
	if (byte == '\b' || byte == '\t' || byte == '\n' || byte == '\r')
		return true;
	return byte >= ' ' && byte <= '~';
}

enum mb_status hypercall_console_put(struct hypercall *call)
{
	const uint64_t byte = call->arguments.console_put.byte;

	REQUIRE(attend(call->miee));
	call->results.console_put.shown =
		is_accepted() && platform_console_put(is_plain(byte) ? byte : '?');
	return MB_STATUS_OK;
}

enum mb_status hypercall_console_get(struct hypercall *call)
{
	REQUIRE(attend(call->miee));
	call->results.console_get.key = is_accepted() ? platform_console_get() : MB_CONSOLE_NO_KEY;
	return MB_STATUS_OK;
}
