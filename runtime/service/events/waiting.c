#include "events/waiting.h"

#include "memory/heap.h"
#include "threads/block.h"

#define FIRST_QUESTIONS 16

/* A thread in a wait. */
struct waiter {
	struct thread *thread;
	/* A watched file has changed, so the answers may have nowhere to go. */
	bool notified;
};

static void make_room(struct questions *questions)
{
	const size_t capacity = max(2 * questions->capacity, FIRST_QUESTIONS);
	struct question *list = heap_allocate(capacity * sizeof(*list));

	memcpy(list, questions->list, questions->count * sizeof(*list));
	heap_free(questions->list, questions->capacity * sizeof(*list));
	questions->list = list;
	questions->capacity = capacity;
}

void questions_add(struct questions *questions, struct file *file, uint32_t events,
		   uint32_t *answer)
{
	*answer = 0;
	if (file->operations->question)
		file->operations->question(file, questions);
	if (!file->operations->watch)
		return;
	if (questions->count == questions->capacity)
		make_room(questions);

	struct question *question = &questions->list[questions->count++];

	*question = (struct question){ { .events = events & INT16_MAX }, answer };
	file->operations->watch(file, &question->item);
}

uint32_t file_readiness(struct file *file, uint32_t answer)
{
	if (file->operations->poll)
		return file->operations->poll(file);
	if (!file->operations->watch)
		return ALWAYS_READY;
	return file->outside.holds_input ? answer | READABLE : answer;
}

static void wake(struct watcher *watcher, uint32_t events)
{
	struct waiter *waiter = OWNER(watcher, struct awaited, watcher)->waiter;

	(void)events;
	waiter->notified = true;
	block_wake(waiter->thread);
}

static void subscribe(struct awaited *awaited, struct waiter *waiter)
{
	awaited->waiter = waiter;
	awaited->watcher = (struct watcher){ .notify = wake };
	if (awaited->file && awaited->file->operations->poll)
		list_append(&awaited->file->watchers, &awaited->watcher.link);
}

static size_t count_ready(struct awaited *files, size_t count)
{
	size_t ready = 0;

	for (struct awaited *at = files; at < files + count; at++) {
		if (!at->file)
			continue;
		at->ready = file_readiness(at->file, at->ready) & (at->events | UNASKED);
		ready += at->ready != 0;
	}
	return ready;
}

static int64_t ask(const struct questions *questions, const struct waiter *waiter,
		   uint64_t deadline)
{
	const size_t count = questions->count;

	if (count > BLOCK_ITEMS)
		return -ENOMEM;
	struct mb_wait_item *items = heap_allocate(count * sizeof(*items));

	for (size_t i = 0; i < count; i++)
		items[i] = questions->list[i].item;

	const int64_t error = block(items, count, deadline);

	for (size_t i = 0; i < count && !waiter->notified; i++)
		*questions->list[i].answer = items[i].ready;
	heap_free(items, count * sizeof(*items));
	return error;
}

/* One look at every file, after a sleep if none is ready without the OS's word. */
static int64_t look(struct awaited *files, size_t count, struct waiter *waiter, uint64_t deadline)
{
	struct questions questions = { 0 };
	int64_t error = 0;

	waiter->notified = false;
	for (size_t i = 0; i < count; i++)
		if (files[i].file)
			questions_add(&questions, files[i].file, files[i].events, &files[i].ready);

	const bool settled = count_ready(files, count) > 0;

	if (questions.count > 0 || !settled)
		error = ask(&questions, waiter, settled ? 0 : deadline);
	heap_free(questions.list, questions.capacity * sizeof(*questions.list));
	return waiter->notified ? 0 : (int64_t)count_ready(files, count) ?: error;
}

int64_t wait_for_files(struct awaited *files, size_t count, uint64_t deadline)
{
	struct waiter waiter = { .thread = current };
	int64_t result;

	for (size_t i = 0; i < count; i++)
		subscribe(&files[i], &waiter);
	do {
		/* A look that does not sleep cannot be cut short, so busy files starve no others.
		 */
		const bool hurries = waiter.notified;

		result = look(files, count, &waiter, hurries ? 0 : deadline);
		if (result == -ETIMEDOUT && hurries)
			result = 0;
	} while (result == 0);
	for (size_t i = 0; i < count; i++)
		list_remove(&files[i].watcher.link);
	return result == -ETIMEDOUT ? 0 : result;
}

int64_t wait_for_change(struct file *file, uint32_t events, uint64_t deadline)
{
	struct mb_wait_item item = { .events = events };
	struct waiter waiter = { .thread = current };
	struct awaited awaited = { .file = file };

	if (file->operations->watch) {
		file->operations->watch(file, &item);
		return block(&item, 1, deadline);
	}
	subscribe(&awaited, &waiter);

	const int64_t error = block(NULL, 0, deadline);

	list_remove(&awaited.watcher.link);
	return error;
}
