#include "events/chunks.h"

#include "memory/heap.h"

struct chunk *chunks_add(struct chunks *queue, size_t capacity, bool is_message)
{
	struct chunk *chunk = heap_allocate(sizeof(*chunk));

	chunk->bytes = heap_allocate(capacity);
	chunk->capacity = capacity;
	chunk->is_message = is_message;
	list_append(&queue->list, &chunk->link);
	queue->count++;
	return chunk;
}

void chunks_put(struct chunks *queue, const void *bytes, size_t size)
{
	struct chunk *chunk = chunks_last(queue);

	require(size <= chunk->capacity - chunk->end);
	memcpy(chunk->bytes + chunk->end, bytes, size);
	chunk->end += size;
	queue->size += size;
}

/* The odd bytes join the last page if they fit whole, so a write of up to a page is never split. */
size_t chunks_fill_pages(struct chunks *queue, size_t most_pages, const char *bytes, size_t size,
			 bool as_messages)
{
	const struct chunk *last = chunks_last(queue);
	size_t done = 0;

	if (last && !last->is_message && last->end + size % PAGE <= PAGE) {
		done = size % PAGE;
		chunks_put(queue, bytes, done);
	}
	for (size_t count; done < size && queue->count < most_pages; done += count) {
		count = min(size - done, PAGE);
		chunks_add(queue, PAGE, as_messages);
		chunks_put(queue, bytes + done, count);
	}
	return done;
}

size_t chunks_peek(const struct chunks *queue, void *buffer, size_t size)
{
	size_t done = 0;

	FOR_EACH (struct chunk, chunk, &queue->list, link) {
		const size_t count = min(chunk->end - chunk->start, size - done);

		if (done > 0 && chunk->rights)
			break;
		memcpy((char *)buffer + done, chunk->bytes + chunk->start, count);
		done += count;
		if (done == size || chunk->is_message || chunk->rights)
			break;
	}
	return done;
}

static void remove_chunk(struct chunks *queue, struct chunk *chunk)
{
	queue->size -= chunk->end - chunk->start;
	queue->count--;
	list_remove(&chunk->link);
	heap_free(chunk->bytes, chunk->capacity);
	heap_free(chunk, sizeof(*chunk));
}

void chunks_drop(struct chunks *queue, size_t size)
{
	FOR_EACH (struct chunk, chunk, &queue->list, link) {
		const size_t count = min(chunk->end - chunk->start, size);

		chunk->start += count;
		queue->size -= count;
		size -= count;
		if (chunk->start == chunk->end || chunk->is_message)
			remove_chunk(queue, chunk);
		if (size == 0)
			return;
	}
}

void chunks_clear(struct chunks *queue)
{
	FOR_EACH (struct chunk, chunk, &queue->list, link)
		remove_chunk(queue, chunk);
}
