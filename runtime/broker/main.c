/*
 * One run, from the image to the last message. With --measure, after a policy's KILL and when the
 * channel closes, the run ends with no last message.
 */
#include "alone.h"
#include "channel.h"
#include "confine.h"
#include "dedicated.h"
#include "errors.h"
#include "evidence.h"
#include "miee.h"
#include "session.h"
#include "transport.h"

#include <fcntl.h>
#include <minibox/utpm.h>
#include <string.h>
#include <unistd.h>

static const char *open_image(const struct options *options, struct image *image)
{
	const int fd = options->image ? open(options->image, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
				      : options->image_fd;

	if (fd < 0)
		return failure("--image %s: %s", options->image, strerror(errno));
	return image_parse(fd, image);
}

static const char *read_root(int fd, uint8_t root[MB_ROOT_SIZE])
{
	for (size_t done = 0; done < MB_ROOT_SIZE;) {
		const ssize_t got = TEMP_FAILURE_RETRY(read(fd, root + done, MB_ROOT_SIZE - done));

		if (got <= 0)
			return failure("--root-fd %d: cannot read %lu bytes", fd, MB_ROOT_SIZE);
		done += (size_t)got;
	}
	if (fd >= (int)MB_STREAMS)
		close(fd);
	return NULL;
}

static const char *open_miee(const struct options *options, const struct image *image)
{
	const bool has_root = options->root_fd >= 0;
	uint8_t root[MB_ROOT_SIZE];
	const char *problem = has_root ? read_root(options->root_fd, root) : NULL;

	if (!problem)
		problem = miee_open(image, options->memory, has_root ? root : NULL,
				    options->anchors_fd, options->dedicated_core);
	explicit_bzero(root, sizeof(root));
	return problem;
}

/* Sees to an MIEE that has called or been preempted. Returns whether the run goes on. */
static bool attend(const struct options *options, bool called, uint64_t entries)
{
	bool dismissed;

	if (!dedicated_take_turn(called))
		return true;
	if (!called || entries % CALLS_PER_CHECK == 0)
		channel_check();
	if (called && !channel_is_dismissed() && !dedicated_answer_bell(miee_buffer()))
		session_serve(options, miee_buffer(), MB_OS_BUFFER_PAGES * MB_PAGE_SIZE);
	dismissed = channel_is_dismissed();
	dedicated_end_turn();
	return !dismissed;
}

/* Returns false if the MIEE could not go on. */
static bool serve_until_stopped(const struct options *options, struct mb_stopped *stopped)
{
	bool going = miee_start(stopped);

	for (uint64_t entries = 1; going; entries++) {
		const bool called = stopped->stop == MB_STOP_CALLED;

		if ((!called && stopped->stop != MB_STOP_PREEMPTED) ||
		    !attend(options, called, entries))
			break;
		going = called ? miee_reply(stopped) : miee_resume(stopped);
	}
	dedicated_close();
	return going;
}

/* Leaves `stopped` alone if the MIEE was only measured. */
static void run_miee(const struct options *options, const struct image *image,
		     struct mb_stopped *stopped)
{
	uint64_t identity[MB_DIGEST_SIZE / sizeof(uint64_t)];
	bool going = miee_load(image, identity);

	if (going)
		channel_send(MB_MESSAGE_KIND_IDENTITY, identity, sizeof(identity));
	if (going && !options->measure && !channel_is_dismissed())
		going = serve_until_stopped(options, stopped);
	if (!going)
		*stopped = (struct mb_stopped){ .stop = MB_STOP_KILLED };
}

static const char *run(const struct options *options, struct mb_stopped *stopped)
{
	static struct image image;
	const char *problem = open_image(options, &image);

	if (!problem && options->attest)
		problem = evidence_open(options->attest);
	/* Grants are not measured, so measuring does not need their paths to exist. */
	if (!problem && !options->measure)
		problem = session_open(options, &image);
	if (!problem)
		problem = open_miee(options, &image);
	if (problem)
		return problem;
	if (options->dedicated_core)
		problem = dedicated_open(options, miee_ring());
	if (!problem)
		problem = confine(transport_system_calls);
	if (!problem)
		run_miee(options, &image, stopped);
	miee_close();
	return problem ? problem : miee_problem();
}

int main(int count, char **words)
{
	static struct options options;
	struct mb_stopped stopped = { 0 };
	const char *problem = options_parse(count, words, &options);

	channel_open(options.channel_fd);
	if (options.channel_fd < 0)
		alone_open(options.measure);
	session_take_streams(&options);
	if (!problem && options.dedicated_core && !dedicated_is_possible()) {
		options.dedicated_core = false;
		channel_send(MB_MESSAGE_KIND_ONE_CPU, "", 0);
	}
	if (!problem)
		problem = run(&options, &stopped);
	if (problem) {
		channel_send(MB_MESSAGE_KIND_FAILED, problem, strlen(problem));
		return STATUS_FAILED;
	}
	if (stopped.stop)
		channel_send(MB_MESSAGE_KIND_STOPPED, &stopped, sizeof(stopped));
	return alone_status();
}
