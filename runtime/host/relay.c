/* The RE of a module whose host is outside this guest. Its socket is its standard input. */
#include "machine.h"
#include "stream.h"

#include <minibox_host.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define HOST STDIN_FILENO

static bool tell(struct mb_link_answer answer, const void *bytes)
{
	return stream_write(HOST, &answer, sizeof(answer), bytes, answer.size);
}

static int fail(void)
{
	tell((struct mb_link_answer){ .status = MB_LINK_FAILED, .size = strlen(minibox_error()) },
	     minibox_error());
	return EXIT_FAILURE;
}

static struct link *load(const struct mb_link_request *request)
{
	const struct link_settings settings = { .image_fd = memfd_create("module", 0),
						.buffer_pages = request->buffer_pages,
						.memory = request->argument };
	void *image = MAP_FAILED;

	if (!ftruncate(settings.image_fd, (off_t)request->size))
		image = mmap(NULL, request->size, PROT_WRITE, MAP_SHARED, settings.image_fd, 0);
	if (image == MAP_FAILED || !stream_read(HOST, image, request->size)) {
		cannot_start(errno);
		return NULL;
	}
	munmap(image, request->size);
	struct link *link = link_open_local(&machine_native, &settings);

	close(settings.image_fd);
	return link;
}

static uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Each interrupt preempts the module, and the host is too far away to hear of them all. */
static bool run(struct link *link, struct mb_link_request request, struct mb_link_answer *answer)
{
	const uint64_t deadline_ms = now_ms() + MB_LINK_PATIENCE_MS;

	while (link->ask(link, &request, answer)) {
		if (answer->stop != MB_STOP_PREEMPTED || now_ms() >= deadline_ms)
			return true;
		request = (struct mb_link_request){ .action = MB_LINK_ACTION_RESUME };
	}
	return false;
}

/* Should it end early, the keeper destroys the module. */
int main(void)
{
	struct mb_link_request request;
	struct mb_link_answer answer = { .size = MB_DIGEST_SIZE };

	if (!stream_read(HOST, &request, sizeof(request)))
		return EXIT_FAILURE;
	struct link *link = load(&request);

	if (!link || !link->enter(link))
		return fail();
	for (const void *bytes = link->identity; tell(answer, bytes); bytes = link->buffer) {
		if (!stream_read(HOST, &request, sizeof(request)) ||
		    request.size > link->buffer_size ||
		    !stream_read(HOST, link->buffer, request.size))
			break;
		if (!run(link, request, &answer))
			return fail();
	}
	link->leave(link);
	link->close(link);
	return EXIT_SUCCESS;
}
