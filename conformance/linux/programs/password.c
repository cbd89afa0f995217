/* Asks for a password, then for a name, and answers with their digests. */
#include "show.h"
#include <poll.h>

static unsigned digest_of(const char *text)
{
	unsigned digest = 0;

	while (*text)
		digest = digest * 31 + (unsigned char)*text++;
	return digest;
}

int main(void)
{
	char name[100] = "";

	printf("got %u\n", digest_of(getpass("Password: ")));
	fputs("\033[7mName: ", stderr);
	if (poll(&(struct pollfd){ 0, POLLIN }, 1, -1) == 1 && fgets(name, sizeof name, stdin))
		printf("got %u\n", digest_of(name));
	return 0;
}
