/*
 * The trusted console. <minibox/console.h> tells how an MIEE comes by it.
 *
 * - No call waits for the device. A banner that does not fit goes on in the holder's next call.
 * - An MIEE can send no escape character, so reverse video is the monitor's alone.
 */
#include "hypercall.h"
#include "platform.h"

/* The digits of the identity and the letters of the code go into the gaps. */
static struct {
	char opening[26], identity[2 * MB_DIGEST_SIZE], middle[6];
	uint32_t code;
	char closing[6];
} banner = { "\r\n\033[7mminibox: to talk to ", "", " type ", 0, "\033[m\r\n" };

/* The latest to take the console. A slot that has been wiped since has no `unshown`. */
static const struct miee *holder;

static void change_hands(struct miee *miee)
{
	uint8_t dice[MB_CONSOLE_CODE_SIZE];

	for (unsigned i = 0; i < sizeof(banner.identity); i++)
		banner.identity[i] =
			"0123456789abcdef"[miee->pcrs[0][i / 2] >> (i % 2 ? 0 : 4) & 15];
	crypto_random(dice, sizeof(dice));
	for (unsigned i = 0; i < sizeof(dice); i++)
		banner.code = banner.code << 8 | ('a' + dice[i] % 26);
	miee->unshown = (const char *)&banner;
	holder = miee;
}

/* Take the console or keep it, and go on with the banner and then the search for its code. */
static enum mb_status attend(struct miee *miee)
{
	unsigned key;

	if (!(core_state.features & MB_FEATURE_CONSOLE))
		return MB_STATUS_NO_CONSOLE;
	if (!holder || !holder->unshown || holder->state == MIEE_ENDED)
		change_hands(miee);
	if (holder != miee)
		return MB_STATUS_CONSOLE_TAKEN;

	while (*miee->unshown && platform_console_put(*miee->unshown))
		miee->unshown++;
	if (!*miee->unshown && miee->typed != banner.code &&
	    (key = platform_console_get()) != MB_CONSOLE_NO_KEY)
		miee->typed = miee->typed >> 8 | key << 24;
	return MB_STATUS_OK;
}

enum mb_status hypercall_console_put(struct hypercall *call)
{
	uint64_t byte = call->arguments.console_put.byte;
	bool is_plain =
		(byte >= ' ' && byte <= '~') || (byte >= '\b' && byte <= '\n') || byte == '\r';

	REQUIRE(attend(call->miee));
	call->results.console_put.shown =
		call->miee->typed == banner.code && platform_console_put(is_plain ? byte : '?');
	return MB_STATUS_OK;
}

enum mb_status hypercall_console_get(struct hypercall *call)
{
	REQUIRE(attend(call->miee));
	call->results.console_get.key =
		call->miee->typed == banner.code ? platform_console_get() : MB_CONSOLE_NO_KEY;
	return MB_STATUS_OK;
}
