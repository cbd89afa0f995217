/* In a guest: a child that has all of its parent's knowledge tries to enter the parent's module. */
#include "broker/words.h"
#include "host/machine.h"

#include <err.h>
#include <fcntl.h>
#include <minibox_host.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOGIN 1
#define BUFFER_PAGES 2

static void attempt(struct link *link, const char *who, enum mb_link_action action)
{
	struct mb_link_request request = { .action = action, .argument = LOGIN };
	struct mb_link_answer answer;

	link->ask(link, &request, &answer);
	dprintf(STDOUT_FILENO, "%s %s: %s\n", who,
		action == MB_LINK_ACTION_START ? "start" : "reply", status_name(answer.status));
	request.action = MB_LINK_ACTION_RESUME;
	while (answer.stop == MB_STOP_PREEMPTED)
		link->ask(link, &request, &answer);
}

static void attempt_from_both(struct link *link, enum mb_link_action action)
{
	const pid_t child = fork();

	if (child == 0) {
		attempt(link, "child's", action);
		_exit(EXIT_SUCCESS);
	}
	waitpid(child, NULL, 0);
	attempt(link, "parent's", action);
}

int main(int count, char **words)
{
	const uint64_t request[] = { 1, 0, 'a' };
	const struct link_settings settings = { .image_fd = open(words[count - 1], O_RDONLY),
						.buffer_pages = BUFFER_PAGES,
						.memory = MB_MODULE_MEMORY_DEFAULT };
	struct link *link = link_open_local(&machine_native, &settings);

	if (!link)
		errx(EXIT_FAILURE, "%s", minibox_error());
	memcpy(link->buffer, request, sizeof(request));
	attempt_from_both(link, MB_LINK_ACTION_START);
	attempt_from_both(link, MB_LINK_ACTION_REPLY);
	link->close(link);
	return EXIT_SUCCESS;
}
