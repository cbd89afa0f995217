/* Opening a protected folder at the start of a run, making a new one, and closing it at the end. */
#include "core/os.h"
#include "files/descriptors.h"
#include "files/outside.h"
#include "files/transfer.h"
#include "handlers/memory.h"
#include "memory/heap.h"
#include "protected/volume.h"
#include "trusted/trusted.h"

static struct list volumes;

void volume_fail(const struct volume *volume, enum mb_folder_problem problem)
{
	struct mb_report report = { .kind = MB_REPORT_KIND_ANCHOR };

	/* The owner has to name it to reset the folder. */
	memcpy(report.registers, volume->anchor.current, MB_DIGEST_SIZE);
	os_report(&report);
	end_box(MB_ENDING_FOLDER, (volume->node - NODES) << MB_FOLDER_PROBLEM_BITS | problem);
}

void volume_require(const struct volume *volume, int64_t error)
{
	if (error == -ENOSPC || error == -EDQUOT)
		volume_fail(volume, MB_FOLDER_PROBLEM_DISK_FULL);
	if (error < 0)
		volume_fail(volume, MB_FOLDER_PROBLEM_STORAGE);
}

void volume_check_anchor(const struct volume *volume, enum anchor_result result)
{
	static const enum mb_folder_problem problems[] = {
		[ANCHOR_LEASED] = MB_FOLDER_PROBLEM_IN_USE,
		[ANCHOR_FULL] = MB_FOLDER_PROBLEM_NO_ROOM,
		[ANCHOR_NOT_ALLOWED] = MB_FOLDER_PROBLEM_STALE_HANDOVER,
		[ANCHOR_ABSENT] = MB_FOLDER_PROBLEM_UNANCHORED,
		[ANCHOR_CONFLICT] = MB_FOLDER_PROBLEM_STALE,
		[ANCHOR_STORAGE_FAILED] = MB_FOLDER_PROBLEM_STORAGE,
		[ANCHOR_TAMPERED] = MB_FOLDER_PROBLEM_BAD_ANCHORS,
	};

	if (result != ANCHOR_OK)
		volume_fail(volume, problems[result]);
}

void volume_anchor(struct volume *volume, const uint8_t *current, const uint8_t *pending)
{
	struct mb_anchor anchor = { 0 };

	memcpy(anchor.guard, volume->anchor.guard, MB_DIGEST_SIZE);
	if (current)
		memcpy(anchor.current, current, MB_DIGEST_SIZE);
	if (pending)
		memcpy(anchor.pending, pending, MB_DIGEST_SIZE);
	volume_check_anchor(volume,
			    anchor_swap(&volume->anchor_name, volume->anchor.current, &anchor));
	volume->anchor = anchor;
}

static bool is_named(const char *name, const char *wanted)
{
	return !memcmp(name, wanted, strlen(wanted) + 1);
}

/* The number that a file's name stands for, or MB_VAULT_INODES. */
static uint32_t number_in(const char *name)
{
	uint32_t number = 0;

	if (name[0] == '0' && name[1])
		return MB_VAULT_INODES;
	for (; *name && number < MB_VAULT_INODES; name++)
		number = *name < '0' || *name > '9' ? MB_VAULT_INODES : 10 * number + (*name - '0');
	return min(number, MB_VAULT_INODES);
}

static bool belongs(const struct volume *volume, const char *name, bool started)
{
	const uint32_t number = number_in(name);

	if (is_named(name, ".") || is_named(name, "..") || is_named(name, "lost+found"))
		return true;
	if (!started)
		return false;
	if (number == 0 || (number < MB_VAULT_INODES && journal_mentions(volume, number)))
		return true;
	/* One that is rewritten already was open and nameless when an earlier run ended. */
	if (number < volume->count)
		return volume->objects[number]->inode.size > 0 ||
		       volume->objects[number]->rewritten;
	return is_named(name, MB_HEADER_NAME) || is_named(name, MB_HEADER_DRAFT_NAME) ||
	       is_named(name, MB_ROOT_NAME) || is_named(name, MB_JOURNAL_NAME);
}

/* A file that does not belong would never be read. This is so that the user hears of it. */
static bool holds_only_its_own(const struct volume *volume, bool started)
{
	char *entries = transfer_buffer();

	for (;;) {
		const int64_t size =
			os_readdir(volume->directory->outside.handle, entries, MB_IO_SIZE);

		volume_require(volume, size);
		if (size == 0)
			return true;
		for (int64_t at = 0; at < size; at += *(uint16_t *)(entries + at + DIRENT_LENGTH))
			if (!belongs(volume, entries + at + DIRENT_NAME, started))
				return false;
	}
}

static int64_t publish(struct volume *volume, const struct mb_vault_header *header)
{
	const uint32_t folder = volume->directory->outside.handle;
	int64_t error = disk_save(volume, MB_HEADER_DRAFT_NAME, header, sizeof(*header));

	if (!error)
		error = os_rename(folder, MB_HEADER_DRAFT_NAME, strlen(MB_HEADER_DRAFT_NAME),
				  folder, MB_HEADER_NAME, strlen(MB_HEADER_NAME), 0);
	return error ? error : disk_sync(volume, volume->directory);
}

/* The anchor moves in two phases, so that a crash leaves neither a lost folder nor plain files. */
static void create(struct volume *volume)
{
	struct mb_vault_header header;
	uint8_t hash[MB_DIGEST_SIZE];

	if (!is_zero(volume->anchor.current, MB_DIGEST_SIZE))
		volume_fail(volume, MB_FOLDER_PROBLEM_EMPTIED);
	if (!holds_only_its_own(volume, !is_zero(volume->anchor.pending, MB_DIGEST_SIZE)))
		volume_fail(volume, MB_FOLDER_PROBLEM_PLAIN_FILES);
	header_make(volume, &header);
	objects_load(volume);

	struct object *top = object_create(volume, S_IFDIR | (0777 & ~inherited.umask));

	top->inode.links = 2;
	top->inode.parent = top->number;
	volume_require(volume, volume_snapshot(volume, &volume->root));
	cipher_digest(hash, &volume->root, sizeof(volume->root));
	volume_anchor(volume, NULL, hash);
	volume_require(volume, journal_commit(volume, &volume->root));
	volume_require(volume, journal_apply(volume));
	volume_require(volume, publish(volume, &header));
	volume_anchor(volume, hash, NULL);
	volume->uncommitted = false;
}

static bool find_root(struct volume *volume, const uint8_t hash[MB_DIGEST_SIZE])
{
	uint8_t digest[MB_DIGEST_SIZE];

	if (is_zero(hash, MB_DIGEST_SIZE))
		return false;
	if (disk_load(volume, MB_ROOT_NAME, &volume->root, sizeof(volume->root)) ==
	    sizeof(volume->root)) {
		cipher_digest(digest, &volume->root, sizeof(volume->root));
		if (same_digest(digest, hash))
			return true;
	}
	return journal_recover(volume, hash);
}

static void resume(struct volume *volume, const struct mb_vault_header *header)
{
	header_open(volume, header);

	const struct mb_anchor anchor = volume->anchor;
	const bool advanced = find_root(volume, anchor.pending);

	if (!advanced && !find_root(volume, anchor.current))
		volume_fail(volume, is_zero(anchor.current, MB_DIGEST_SIZE)
					    ? MB_FOLDER_PROBLEM_UNANCHORED
					    : MB_FOLDER_PROBLEM_STALE);
	/* From here on, the OS cannot go back to the other of the two. */
	if (!is_zero(anchor.pending, MB_DIGEST_SIZE))
		volume_anchor(volume, advanced ? anchor.pending : anchor.current, NULL);
	objects_load(volume);
	volume_expect(volume, volume->count > MB_TOP_FOLDER &&
				      protected_is_folder(volume->objects[MB_TOP_FOLDER]));
	if (!holds_only_its_own(volume, true))
		volume_fail(volume, MB_FOLDER_PROBLEM_FOREIGN_FILE);
	/* A new root tells the owner that the handover was taken. */
	if (same_digest(volume->anchor.current, header->handover.root)) {
		volume->uncommitted = true;
		volume_require(volume, volume_commit(volume));
	}
}

static void open_directory(struct volume *volume)
{
	struct path_buffer path;
	const int64_t size = trusted_path(volume->node, &path);
	const struct place place = { &outside_file_system, first_directory, path.text, size,
				     .follows = true };

	volume_require(volume, size);
	must(mb_pcr_read(0, (uintptr_t)volume->anchor_name.identity));
	cipher_digest(volume->anchor_name.folder, path.text, size);
	volume_require(volume, outside_file_system.open(&place, O_RDONLY | O_DIRECTORY, 0,
							&volume->directory));
}

static void mount(struct volume *volume)
{
	struct mb_vault_header header = { 0 };

	open_directory(volume);
	volume->journal.buffer = heap_allocate(MB_IO_SIZE);

	const enum anchor_result leased = anchor_lease(&volume->anchor_name, NULL, &volume->anchor);

	if (leased == ANCHOR_NO_ROOT)
		end_box(MB_ENDING_NO_ROOT, 0);
	volume_check_anchor(volume, leased);
	/* The lease keeps out this identity. An honest OS keeps out others, and `minibox vault`. */
	if (os_lock(volume->directory->outside.handle, MB_LOCK_OPERATION_WHOLE,
		    &(struct mb_lock){ .type = F_WRLCK }) == -EAGAIN)
		volume_fail(volume, MB_FOLDER_PROBLEM_IN_USE);

	const int64_t size = disk_load(volume, MB_HEADER_NAME, &header, sizeof(header));

	if (size == -ENOENT)
		create(volume);
	else if (header.magic == MB_VAULT_MAGIC && header.version > MB_VAULT_VERSION)
		volume_fail(volume, MB_FOLDER_PROBLEM_NEWER);
	else if (size != sizeof(header) || header.magic != MB_VAULT_MAGIC || header.version == 0)
		volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
	else
		resume(volume, &header);
}

struct object *protected_top(const struct mb_trusted_node *node)
{
	if (node->kind != MB_NODE_KIND_PROTECTED)
		return memory_folder(node);
	FOR_EACH (struct volume, volume, &volumes, link)
		if (volume->node == node)
			return volume->objects[MB_TOP_FOLDER];
	end_box(MB_ENDING_BUG, 0);
}

void protected_begin(void)
{
	const uint32_t *numbers = (const uint32_t *)BOOT->trusted.protected_folders.address;

	for (size_t i = 0; i < BOOT->trusted.protected_folders.count; i++) {
		struct volume *volume = heap_allocate(sizeof(*volume));

		volume->node = &NODES[numbers[i]];
		volume->ordinal = i;
		list_append(&volumes, &volume->link);
		mount(volume);
		volume->objects[MB_TOP_FOLDER]->node = volume->node;
		if (volume->node == first_directory->trusted) {
			file_release(working_directory);
			contents_open(protected_top(volume->node), O_PATH | O_DIRECTORY,
				      &working_directory);
		}
	}
}

void protected_sync(void)
{
	FOR_EACH (struct volume, volume, &volumes, link)
		volume_commit(volume);
}

void protected_end(void)
{
	FOR_EACH (struct volume, volume, &volumes, link) {
		volume_require(volume, volume_commit(volume));
		/* If this fails, the next run finds it all in the journal. */
		journal_apply(volume);
	}
}
