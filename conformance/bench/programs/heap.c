/* Touches every page of so many MiB, twice. */
#include "bench.h"

int main(int count, char **words)
{
	const long size = size_of_work(count, words) << 20;
	char *const heap = malloc(size + 1);
	long sum = 0;

	MUST(heap);
	for (long at = 0; at < size; at += 4096)
		heap[at] = (char)(at >> 12);
	for (long at = 0; at < size; at += 4096)
		sum += heap[at];
	printf("%ld\n", sum);
	return 0;
}
