/* Anonymous memory, and mappings of the OS's files. */
#include "canary.h"

#include <sys/mman.h>
#include <sys/uio.h>

#define VIEWS 3
#define VIEW_SIZE (5 * PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char private_data[4 * PAGE] = { 1 };
static char *kept;
static size_t kept_size;

static struct view {
	char *bytes;
	bool is_shared;
} views[VIEWS];

static char *map(size_t size, int flags, int file)
{
	const long address = SYS(mmap, 0, size, READ_WRITE, flags, file, 0);

	return address < 0 ? NULL : (char *)address;
}

void memory_begin(void)
{
	memset(private_data, MARKER, sizeof(private_data));
}

void memory_check(void)
{
	CHECK(is_all(private_data, sizeof(private_data), MARKER));
	for (size_t at = 0; at < kept_size; at += PAGE)
		CHECK(is_all(kept + at, 64, MARKER));
}

/* The first size makes the runtime ask for memory, and the largest makes it offer some back. */
static void do_anonymous(void)
{
	const size_t size = PAGE * (kept && below(40) ? 1 + below(16) : below(12) ? 600 : 8300);
	char *bytes = map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (!bytes)
		return;
	for (size_t at = 0; at < size; at += PAGE) {
		CHECK(is_all(bytes + at, 64, 0));
		memset(bytes + at, MARKER, 64);
	}
	memory_check();
	if (kept)
		CHECK(SYS(munmap, kept, kept_size) == 0);
	kept = bytes;
	kept_size = size;
	if (size > 16 * PAGE) {
		kept_size = PAGE;
		CHECK(SYS(munmap, kept + PAGE, size - PAGE) == 0);
	}
}

static const struct view *some_view(void)
{
	struct view *view = &views[below(VIEWS)];

	if (view->bytes && below(8))
		return view;
	if (view->bytes)
		CHECK(SYS(munmap, view->bytes, VIEW_SIZE) == 0);
	view->is_shared = below(2);
	view->bytes = map(VIEW_SIZE, view->is_shared ? MAP_SHARED : MAP_PRIVATE, some_file());
	return view->bytes ? view : NULL;
}

/* The marker goes only to private mappings, and must stay there. */
static void do_touch(void)
{
	const struct view *view = some_view();
	const long at = below(VIEW_SIZE - 100);

	if (!view)
		return;
	if (below(2))
		try_copy(view->bytes + at, view->is_shared ? open_bytes(100) : guarded(100), 100);
	else
		try_copy(allowed(100), view->bytes + at, 100);
	if (!below(4))
		CHECK(SYS(msync, view->bytes, VIEW_SIZE, INT(ONE_OF(MS_SYNC, MS_INVALIDATE))) <= 0);
}

/* The OS decides whether the file that is read or written is the one that is mapped. */
static void do_transfer(void)
{
	const struct view *view = some_view();
	const long file = below(3) ? some_file() : STDOUT_FILENO, size = below(VIEW_SIZE);

	if (!view)
		return;
	may_fault = true;
	if (view->is_shared && below(2))
		CHECK(SYS(write, INT(file), view->bytes, size) <= size);
	else
		CHECK(SYS(pread64, INT(file), view->bytes, size, 0) <= size);
	may_fault = false;
}

/* It also decides whether two mappings show one file. */
static void do_scatter(void)
{
	const int file = some_file();
	struct iovec vectors[2];

	some_view();
	for (size_t i = 0; i < COUNT_OF(vectors); i++) {
		const struct view *view = &views[below(VIEWS)];

		vectors[i] = (struct iovec){ view->bytes, view->bytes ? below(VIEW_SIZE) : 0 };
	}
	may_fault = true;
	CHECK(SYS(preadv, INT(file), vectors, 2, 0, 0) <=
	      (long)(vectors[0].iov_len + vectors[1].iov_len));
	may_fault = false;
}

const struct action memory_actions[] = {
	{ do_scatter, 1 }, { do_anonymous, 1 }, { do_touch, 3 }, { do_transfer, 2 }, { NULL, 0 },
};
