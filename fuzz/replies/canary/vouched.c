/* Protected and trusted files. A call may fail or end the box, but never gives other bytes. */
#include "canary.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define SECRETS 3
#define SECRET_SIZE (40 * PAGE)
/* The marker is broken this often by a byte that tells places and writes apart. */
#define STAMP_PERIOD 256
#define TRUSTED_SIZE 300000

static struct secret {
	char name[24];
	/* A change that fails may have been made in part. */
	bool is_known;
	char bytes[SECRET_SIZE];
} secrets[SECRETS] = { { .name = "vault/~~~~~~~~~~~~1" },
		       { .name = "vault/~~~~~~~~~~~~2" },
		       { .name = "vault/~~~~~~~~~~~~3" } };

static void stamp(struct secret *secret, long start, long end, long version)
{
	memset(secret->bytes + start, MARKER, end - start);
	for (long at = start; at < end; at += STAMP_PERIOD)
		secret->bytes[at] = (char)(version + at / STAMP_PERIOD + (secret - secrets));
}

/* An earlier run of no steps may have made the files, so that this one must fetch them. */
void protected_begin(void)
{
	for (struct secret *secret = secrets; secret < secrets + SECRETS; secret++) {
		const long made = SYS(open, secret->name, O_WRONLY | O_CREAT | O_EXCL, 0600);
		int file = descriptor_made(made);

		stamp(secret, 0, SECRET_SIZE, 0);
		secret->is_known = made == -EEXIST ||
				   SYS(write, file, secret->bytes, SECRET_SIZE) == SECRET_SIZE;
		descriptor_close(&file);
	}
}

static void do_secret(void)
{
	struct secret *secret = &secrets[below(SECRETS)];
	int file = descriptor_made(SYS(open, secret->name, INT(O_RDWR)));
	const long start = below(SECRET_SIZE - 9000), size = 1 + below(9000);
	char *bytes = guarded(size);

	if (file < 0)
		return;
	if (below(2)) {
		const long count = SYS(pread64, INT(file), bytes, size, start);

		CHECK(count <= size);
		allow(bytes, count);
		CHECK(!secret->is_known || count < 0 ||
		      (count > 0 && !memcmp(bytes, secret->bytes + start, count)));
	} else {
		stamp(secret, start, start + size, below(256));
		if (SYS(pwrite64, INT(file), secret->bytes + start, size, start) != size)
			secret->is_known = false;
	}
	CHECK(below(4) || SYS(fsync, INT(file)) <= 0);
	descriptor_close(&file);
}

static void do_secret_names(void)
{
	int file = descriptor_made(SYS(creat, "vault/~~~~~~~~~~~~new", INT(0600)));

	SYS(write, INT(file), guarded(5000), 5000);
	descriptor_close(&file);
	SYS(rename, "vault/~~~~~~~~~~~~new", "vault/~~~~~~~~~~~~old");
	if (below(2))
		SYS(unlink, "vault/~~~~~~~~~~~~old");
	if (!below(4))
		SYS(sync, M_);
}

const struct action protected_actions[] = { { do_secret, 4 }, { do_secret_names, 1 }, { NULL, 0 } };

/* programs.py makes the file so. */
static bool is_trusted(const char *bytes, long start, long size)
{
	for (long i = 0; i < size; i++)
		if (bytes[i] != (start + i) % 113)
			return false;
	return true;
}

static void do_trusted(void)
{
	int file = descriptor_made(SYS(open, "trusted/data", INT(O_RDONLY)));
	const long start = below(TRUSTED_SIZE / PAGE - 1) * PAGE, size = 1 + below(PAGE);
	char *bytes = allowed(size);
	struct stat status;

	if (file < 0)
		return;
	if (below(2)) {
		CHECK(SYS(pread64, INT(file), bytes, size, start) == size);
		CHECK(is_trusted(bytes, start, size));
	} else {
		const long view = SYS(mmap, 0, PAGE, PROT_READ, MAP_PRIVATE, file, start);

		CHECK(view < 0 || is_trusted((char *)view, start, size));
		CHECK(view < 0 || SYS(munmap, view, PAGE) == 0);
	}
	CHECK(SYS(fstat, INT(file), &status) < 0 ||
	      (S_ISREG(status.st_mode) && status.st_size == TRUSTED_SIZE));
	descriptor_close(&file);
}

const struct action trusted_actions[] = { { do_trusted, 1 }, { NULL, 0 } };
