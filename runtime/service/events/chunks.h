/* Queues of bytes, in the pieces in which they were written. Pipes and socket pairs hold them. */
#ifndef SERVICE_CHUNKS_H
#define SERVICE_CHUNKS_H

#include "core/list.h"

struct chunk {
	struct link link;
	/* The unread bytes lie from `start` to `end`. */
	char *bytes;
	size_t start, end, capacity;
	/* A read takes all of it and nothing after it, and drops what does not fit. */
	bool is_message;
	/* Descriptors that travel with its first byte. The queue's owner takes them. */
	struct rights *rights;
};

struct chunks {
	struct list list;
	size_t count;
	/* The unread bytes of all of them. */
	size_t size;
};

/* These give NULL if the queue is empty. */
static inline struct chunk *chunks_first(const struct chunks *queue)
{
	return OWNER(queue->list.first, struct chunk, link);
}

static inline struct chunk *chunks_last(const struct chunks *queue)
{
	return OWNER(queue->list.last, struct chunk, link);
}

/* Adds an empty chunk. */
struct chunk *chunks_add(struct chunks *queue, size_t capacity, bool is_message);
/* The last chunk must have room. */
void chunks_put(struct chunks *queue, const void *bytes, size_t size);
/* Writes as to a pipe of so many pages, and returns how much had room. */
size_t chunks_fill_pages(struct chunks *queue, size_t most_pages, const char *bytes, size_t size,
			 bool as_messages);

/* Copies what one read would get, and returns how much. It stops before later rights. */
size_t chunks_peek(const struct chunks *queue, void *buffer, size_t size);
/* Removes what such a read got. */
void chunks_drop(struct chunks *queue, size_t size);
void chunks_clear(struct chunks *queue);

#endif
