#include "stream.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

bool stream_read(int fd, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, size - done));

		if (got <= 0)
			return false;
		done += (size_t)got;
	}
	return true;
}

bool stream_write(int fd, const void *head, size_t head_size, const void *bytes, size_t size)
{
	struct iovec parts[2] = { { (void *)head, head_size }, { (void *)bytes, size } };
	const struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };

	while (parts[0].iov_len + parts[1].iov_len > 0) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));

		if (sent < 0)
			return false;
		for (struct iovec *part = parts; part < parts + 2; part++) {
			const size_t taken = MIN(part->iov_len, (size_t)sent);

			*part = (struct iovec){ (char *)part->iov_base + taken,
						part->iov_len - taken };
			sent -= (ssize_t)taken;
		}
	}
	return true;
}
