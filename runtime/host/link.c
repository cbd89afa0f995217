/* What both kinds of link need, and each thread's last failure. */
#include "link.h"

#include "broker/image.h"
#include "broker/words.h"

#include <minibox_host.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_failure[MB_LINK_LINE_SIZE + 1];
static unsigned forks;

/* As the broker's, but for each thread. An argument may be the last line. */
const char *failure(const char *format, ...)
{
	char line[sizeof(last_failure)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	make_printable(line);
	return memcpy(last_failure, line, sizeof(line));
}

const char *cannot_start(int number)
{
	return failure("cannot load the module: %s", strerror(number));
}

const char *minibox_error(void)
{
	return last_failure;
}

bool link_read_header(int image_fd, struct mb_module_header *header)
{
	struct image image;
	const char *problem = image_parse(image_fd, &image);

	if (!problem &&
	    (image.header.region_count == 0 || image.regions[0].address != MB_MODULE_ADDRESS ||
	     !image_read(&image, image.regions[0].offset, header, sizeof(*header)) ||
	     header->magic != MB_MODULE_MAGIC))
		problem = "this is a program's image, not a module";
	if (!problem && header->version != MB_MODULE_VERSION)
		problem = failure("the module has version %u, not %lu; build it again",
				  header->version, MB_MODULE_VERSION);
	if (problem)
		failure("%s", problem);
	return !problem;
}

static void count_fork(void)
{
	forks++;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

unsigned link_forks(void)
{
	return forks;
}
