/* Open trusted files. No byte reaches the program before its block has matched its digest. */
#include "core/crypto.h"
#include "core/os.h"
#include "memory/heap.h"
#include "memory/mappings.h"
#include "trusted/table.h"

#define BLOCK MB_TRUSTED_BLOCK_SIZE
#define DIGESTS ((const uint8_t(*)[MB_DIGEST_SIZE])BOOT->trusted.digests.address)
#define CODE ((const struct mb_trusted_code *)BOOT->trusted.code.address)

/* The blocks that were verified last. */
static struct {
	const struct mb_trusted_node *node;
	uint64_t offset, size;
	char *bytes;
} window;

static bool matches(const struct mb_trusted_node *node, uint64_t offset, size_t size)
{
	uint8_t digest[MB_DIGEST_SIZE];
	bool same = true;

	crypto_begin();
	for (size_t done = 0; same && done < size; done += BLOCK) {
		crypto_sha256(digest, window.bytes + done, min(BLOCK, size - done));
		same = !memcmp(digest, DIGESTS[node->first + (offset + done) / BLOCK],
			       sizeof(digest));
	}
	crypto_end();
	return same;
}

/* Fills the window from the block that holds `from`, and as far towards `to` as it can hold. */
static void fetch(const struct file *file, uint64_t from, uint64_t to)
{
	const struct mb_trusted_node *node = file->trusted;
	const uint64_t offset = from - from % BLOCK;
	const size_t asked = min((to - offset + BLOCK - 1) / BLOCK * BLOCK, MB_IO_SIZE);
	const size_t size = min(asked, node->size - offset);
	size_t done = 0;

	if (!window.bytes)
		window.bytes = heap_allocate(MB_IO_SIZE);
	window.node = NULL;
	for (int64_t count = 1; count > 0 && done < size; done += count) {
		count = os_read(file->outside.handle, window.bytes + done, asked - done,
				offset + done);
		require_served(node, count);
	}
	if (done != size || !matches(node, offset, size))
		end_tampered(node);
	window.node = node;
	window.offset = offset;
	window.size = size;
}

static int64_t file_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	const uint64_t start = offset == MB_NO_OFFSET ? file->position : offset;
	const uint64_t end = min(start + size, file->trusted->size);
	uint64_t at = start;

	for (size_t count; at < end; at += count) {
		if (window.node != file->trusted || at - window.offset >= window.size)
			fetch(file, at, end);
		count = min(end, window.offset + window.size) - at;
		memcpy((char *)buffer + (at - start), window.bytes + (at - window.offset), count);
	}
	if (offset == MB_NO_OFFSET)
		file->position = at;
	return at - start;
}

static int64_t file_seek(struct file *file, int64_t offset, unsigned int whence)
{
	return file_seek_within(file, file->trusted->size, offset, whence);
}

/* A folder's position counts its entries, of which the first two are `.` and `..`. */
static int64_t folder_list(struct file *file, void *entries, size_t size)
{
	const struct mb_trusted_node *folder = file->trusted;
	size_t done = 0;

	for (; file->position < folder->size + 2; file->position++) {
		const uint64_t index = file->position;
		const struct mb_trusted_node *node = index >= 2 ? &NODES[folder->first + index - 2]
						     : index == 1 ? parent_of(folder)
								  : folder;
		const struct entry entry = {
			.inode = inode_of(node),
			.next = index + 1,
			.mode = type_of(node),
			.name = index >= 2 ? NAMES + node->name : "..",
			.name_size = index >= 2 ? node->name_size : index + 1,
		};

		if (node->kind != MB_NODE_KIND_ABSENT &&
		    !file_put_entry(entries, size, &done, &entry))
			return done ? (int64_t)done : -EINVAL;
	}
	return done;
}

static int64_t file_close_handle(struct file *file)
{
	return file_release(file->outside.lender);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): the answers are always the same

static int64_t file_map(struct file *file)
{
	return SOURCE_FILE;
}

static int64_t file_sync(struct file *file, bool data_only)
{
	return 0;
}

// NOLINTEND(misc-unused-parameters)

const struct file_operations trusted_file_operations = {
	.file_system = &trusted_file_system,
	.read = file_read,
	.seek = file_seek,
	.map = file_map,
	.sync = file_sync,
	.close = file_close_handle,
};

const struct file_operations trusted_folder_operations = {
	.file_system = &trusted_file_system,
	.read = file_read_folder,
	.seek = file_seek,
	.list = folder_list,
	.sync = file_sync,
	.close = file_close_handle,
};

int64_t trusted_leaf(const struct file *file, uint64_t offset)
{
	if (file->operations != &trusted_file_operations)
		return -1;
	for (size_t i = 0; i < file->trusted->code_count; i++) {
		const struct mb_trusted_code *code = &CODE[file->trusted->first_code + i];

		if (offset / PAGE - code->page < code->pages)
			return code->first_leaf + (offset / PAGE - code->page);
	}
	return -1;
}

int64_t trusted_check_library(const struct file *file, bool needs_code, uint64_t offset)
{
	if (file->operations == &trusted_file_operations)
		return !needs_code || trusted_leaf(file, offset) >= 0 ? 0 : -EACCES;
	os_report(&(struct mb_report){ .kind = MB_REPORT_KIND_UNTRUSTED_CODE });
	return -EACCES;
}
