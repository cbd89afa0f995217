/*
 * An entry is queued when its file may have become ready, and is checked when its turn comes.
 *
 * The OS tells only what a file is ready for now, so edges are made here: once reported, an event
 * is muted until the program next uses the file in that direction. An edge may thus be reported
 * again while bytes are still unread, and more bytes make no edge until some were read.
 */
#include "events/epoll.h"

#include "events/waiting.h"
#include "files/inside.h"
#include "memory/heap.h"

#define EDGE (1U << 31)
#define ONCE (1U << 30)
#define EXCLUSIVE (1U << 28)
#define EVENT_BITS 0xffffU
/* As on Linux. It also bounds the recursion in this file. */
#define MOST_NESTED 4

struct epoll {
	struct file *file;
	struct list entries, queue;
	/* The entries that depend on the OS's word: its files, and other sets. */
	struct list questioned;
};

struct interest {
	struct watcher watcher;
	struct link link, in_queue, in_questioned;
	struct epoll *set;
	/* Not held: the entry goes when the file does. */
	struct file *file;
	int fd;
	/* Without event bits once a one-shot entry has fired. */
	uint32_t events;
	uint64_t data;
	uint32_t answer, muted;
};

static uint32_t wanted_by(const struct interest *entry)
{
	return entry->muted & UNASKED ? 0 : entry->events & EVENT_BITS & ~entry->muted;
}

static uint32_t readiness_of(const struct interest *entry)
{
	return wanted_by(entry) ? file_readiness(entry->file, entry->answer) & wanted_by(entry) : 0;
}

static void enqueue(struct interest *entry)
{
	if (!entry->in_queue.list)
		list_append(&entry->set->queue, &entry->in_queue);
}

static void remove_entry(struct interest *entry)
{
	list_remove(&entry->watcher.link);
	list_remove(&entry->link);
	list_remove(&entry->in_queue);
	list_remove(&entry->in_questioned);
	/* A thread may be asking the OS about it. */
	file_notify(entry->set->file, 0);
	heap_free(entry, sizeof(*entry));
}

static void notify_entry(struct watcher *watcher, uint32_t events)
{
	struct interest *entry = OWNER(watcher, struct interest, watcher);

	if (events & POLLNVAL) {
		remove_entry(entry);
	} else if (entry->file->operations->watch && !entry->in_questioned.list) {
		/* A route has just given the socket to the OS. */
		list_append(&entry->set->questioned, &entry->in_questioned);
		file_notify(entry->set->file, 0);
	} else if (entry->file->operations->watch) {
		if (!(entry->muted & events))
			return;
		entry->muted &= ~(events | UNASKED);
		file_notify(entry->set->file, 0);
	} else if (events & wanted_by(entry)) {
		enqueue(entry);
		file_notify(entry->set->file, READABLE);
	} else if (is_epoll(entry->file)) {
		file_notify(entry->set->file, 0);
	}
}

static void epoll_question(struct file *file, struct questions *questions)
{
	struct epoll *set = file->object;

	FOR_EACH (struct interest, entry, &set->questioned, in_questioned) {
		entry->answer = 0;
		if (wanted_by(entry))
			questions_add(questions, entry->file, wanted_by(entry), &entry->answer);
	}
}

static uint32_t epoll_poll(struct file *file)
{
	struct epoll *set = file->object;

	FOR_EACH (struct interest, entry, &set->questioned, in_questioned)
		if (readiness_of(entry))
			enqueue(entry);
	FOR_EACH (struct interest, entry, &set->queue, in_queue) {
		if (readiness_of(entry))
			return READABLE;
		/* One that awaits the OS's word keeps its turn, or the first few would get them
		 * all. */
		if (!entry->in_questioned.list)
			list_remove(&entry->in_queue);
	}
	return 0;
}

static int64_t epoll_close(struct file *file)
{
	struct epoll *set = file->object;

	FOR_EACH (struct interest, entry, &set->entries, link)
		remove_entry(entry);
	heap_free(set, sizeof(*set));
	return 0;
}

static const struct file_operations epoll_operations = {
	.file_system = &inside_file_system,
	.read = file_read_refused,
	.write = file_write_refused,
	.seek = file_seek_ignored,
	.poll = epoll_poll,
	.question = epoll_question,
	.close = epoll_close,
};

struct file *epoll_create_file(void)
{
	struct epoll *set = heap_allocate(sizeof(*set));

	set->file = inside_create(INSIDE_EVENTS, inside_new_inode(), &epoll_operations, set);
	return set->file;
}

bool is_epoll(const struct file *file)
{
	return file->operations == &epoll_operations;
}

/* Returns what to report, and readies the entry for the next time. */
static uint32_t fire(struct interest *entry, uint32_t ready)
{
	const uint32_t still_writable = entry->muted & WRITABLE;

	if (entry->events & ONCE)
		entry->events &= ~EVENT_BITS;
	else if (!(entry->events & EDGE))
		enqueue(entry);
	else if (entry->file->operations->watch)
		entry->muted |= ready;
	return ready | still_writable;
}

size_t epoll_take(struct file *file, struct epoll_event *events, size_t most)
{
	struct epoll *set = file->object;
	const struct link *last = set->queue.last;
	size_t count = 0;

	for (bool more = last; more && count < most;) {
		struct interest *entry = OWNER(set->queue.first, struct interest, in_queue);
		const uint32_t ready = readiness_of(entry);

		more = &entry->in_queue != last;
		list_remove(&entry->in_queue);
		if (ready)
			events[count++] = (struct epoll_event){ fire(entry, ready), entry->data };
	}
	return count;
}

static struct interest *entry_behind(struct watcher *watcher)
{
	return watcher->notify == notify_entry ? OWNER(watcher, struct interest, watcher) : NULL;
}

/* How many sets lie above this one, in the longest chain. Too many if `other` is among them. */
// NOLINTNEXTLINE(misc-no-recursion)
static size_t sets_above(const struct file *set, const struct file *other)
{
	size_t most = set == other ? MOST_NESTED : 0;

	FOR_EACH (struct watcher, watcher, &set->watchers, link)
		if (entry_behind(watcher))
			most = max(most, 1 + sets_above(entry_behind(watcher)->set->file, other));
	return most;
}

// NOLINTNEXTLINE(misc-no-recursion)
static size_t sets_below(const struct epoll *set)
{
	size_t most = 0;

	FOR_EACH (struct interest, entry, &set->questioned, in_questioned)
		if (is_epoll(entry->file))
			most = max(most, 1 + sets_below(entry->file->object));
	return most;
}

static struct interest *find_entry(const struct epoll *set, const struct file *target, int fd)
{
	FOR_EACH (struct watcher, watcher, &target->watchers, link) {
		struct interest *entry = entry_behind(watcher);

		if (entry && entry->set == set && entry->fd == fd)
			return entry;
	}
	return NULL;
}

static struct interest *add_entry(struct epoll *set, struct file *target, int fd)
{
	struct interest *entry = heap_allocate(sizeof(*entry));

	*entry = (struct interest){
		.watcher.notify = notify_entry, .set = set, .file = target, .fd = fd
	};
	list_append(&target->watchers, &entry->watcher.link);
	list_append(&set->entries, &entry->link);
	if (target->operations->watch || is_epoll(target))
		list_append(&set->questioned, &entry->in_questioned);
	return entry;
}

int64_t epoll_change(struct file *file, int operation, struct file *target, int fd,
		     struct epoll_event event)
{
	struct interest *entry = find_entry(file->object, target, fd);
	const bool adds = operation == EPOLL_CTL_ADD;

	if (event.events & EXCLUSIVE && (!adds || is_epoll(target) || event.events & ONCE))
		return -EINVAL;
	if (adds && is_epoll(target) &&
	    sets_above(file, target) + sets_below(target->object) >= MOST_NESTED)
		return -ELOOP;
	if (adds == (entry != NULL))
		return adds ? -EEXIST : -ENOENT;
	if (operation == EPOLL_CTL_DEL) {
		remove_entry(entry);
		return 0;
	}
	if (adds)
		entry = add_entry(file->object, target, fd);
	else if (entry->events & EXCLUSIVE)
		return -EINVAL;
	entry->events = event.events | UNASKED;
	entry->data = event.data;
	entry->answer = entry->muted = 0;

	const bool ready = readiness_of(entry);

	if (ready)
		enqueue(entry);
	file_notify(file, ready ? READABLE : 0);
	return 0;
}
