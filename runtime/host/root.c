#include "root.h"

#include "broker/errors.h"

#include <bearssl/bearssl_hash.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER "MiniBox root 1\n"

/* Format 1. */
struct stored {
	char header[sizeof(HEADER) - 1];
	uint8_t secret[MB_ROOT_SIZE];
	uint8_t digest[br_sha256_SIZE];
};

static void encode(struct stored *stored, const uint8_t *secret)
{
	br_sha256_context hash;

	memcpy(stored->header, HEADER, sizeof(stored->header));
	memcpy(stored->secret, secret, sizeof(stored->secret));
	br_sha256_init(&hash);
	br_sha256_update(&hash, stored, offsetof(struct stored, digest));
	br_sha256_out(&hash, stored->digest);
	explicit_bzero(&hash, sizeof(hash));
}

static bool name_folder(const char *state, char folder[PATH_MAX])
{
	const char *base = secure_getenv("XDG_STATE_HOME");
	const char *home = secure_getenv("HOME");
	int size = PATH_MAX;

	if (state)
		size = snprintf(folder, PATH_MAX, "%s", state);
	else if (base && base[0] == '/')
		size = snprintf(folder, PATH_MAX, "%s/minibox", base);
	else if (home)
		size = snprintf(folder, PATH_MAX, "%s/.local/state/minibox", home);
	return size < PATH_MAX;
}

static int open_folder(char *folder)
{
	for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(folder, 0777);
		*slash = '/';
	}
	if (mkdir(folder, 0700) && errno != EEXIST)
		return -1;
	return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A whole file or none, durably. Of two processes that race, one wins. */
static bool publish(int folder)
{
	struct {
		uint8_t secret[MB_ROOT_SIZE];
		unsigned long name;
	} random;
	struct stored stored;
	char draft[sizeof(".root-") + 2 * sizeof(random.name)];

	if (getrandom(&random, sizeof(random), 0) != sizeof(random))
		return false;
	encode(&stored, random.secret);
	snprintf(draft, sizeof(draft), ".root-%lx", random.name);
	const int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	const bool made = fd >= 0 && write(fd, &stored, sizeof(stored)) == sizeof(stored) &&
			  !fsync(fd) &&
			  (!linkat(folder, draft, folder, "root", 0) || errno == EEXIST);
	const int cause = errno;

	explicit_bzero(&random, sizeof(random));
	explicit_bzero(&stored, sizeof(stored));
	if (fd >= 0) {
		close(fd);
		unlinkat(folder, draft, 0);
	}
	errno = cause;
	return made && !fsync(folder);
}

static int open_root(char *path)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
	const int folder = open_folder(path);

	if (folder < 0)
		return -1;
	int fd = openat(folder, "root", flags);

	if (fd < 0 && errno == ENOENT && publish(folder))
		fd = openat(folder, "root", flags);
	const int cause = errno;

	close(folder);
	errno = cause;
	return fd;
}

const char *root_read(const char *state, uint8_t root[MB_ROOT_SIZE])
{
	/* The second finds a file that is too long, and then holds what the first should. */
	struct stored stored[2] = { 0 };
	char folder[PATH_MAX];

	if (!name_folder(state, folder))
		return "there is no state folder: its name is too long, or HOME is not set";
	const int fd = open_root(folder);

	if (fd < 0)
		return failure("state %s: %s", folder, strerror(errno));
	bool sound = read(fd, stored, sizeof(stored)) == sizeof(stored[0]);

	close(fd);
	encode(&stored[1], stored[0].secret);
	sound = sound && memcmp(&stored[0], &stored[1], sizeof(stored[0])) == 0;
	if (sound)
		memcpy(root, stored[0].secret, MB_ROOT_SIZE);
	explicit_bzero(stored, sizeof(stored));
	return sound ? NULL
		     : failure("%s/root is damaged or from a newer MiniBox; restore it, or remove "
			       "it and lose what was sealed under it",
			       folder);
}
