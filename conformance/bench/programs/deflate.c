/* Compresses so many MiB of the file `text` into another, 64 KiB at a time. */
#include <fcntl.h>
#include <zlib.h>

#include "bench.h"

#define CHUNK (64 << 10)

static void compress_mib(z_stream *stream, int source, int target)
{
	static uint8_t plain[CHUNK], packed[2 * CHUNK];

	for (int done = 0; done < 1 << 20; done += CHUNK) {
		MUST(read(source, plain, CHUNK) == CHUNK);
		stream->next_in = plain;
		stream->avail_in = CHUNK;
		stream->next_out = packed;
		stream->avail_out = sizeof(packed);
		MUST(deflate(stream, Z_NO_FLUSH) == Z_OK && stream->avail_in == 0);
		MUST(write(target, packed, sizeof(packed) - stream->avail_out) >= 0);
	}
}

int main(int count, char **words)
{
	const long mib = size_of_work(count, words);
	const int source = open("text", O_RDONLY);
	const int target = open("data/packed", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	z_stream stream = { 0 };

	MUST(source >= 0 && target >= 0 && deflateInit(&stream, Z_DEFAULT_COMPRESSION) == Z_OK);
	TIMED("zlib, a MiB", mib, compress_mib(&stream, source, target));
	printf("%lu %lu\n", stream.total_out, stream.adler);
	return unlink("data/packed");
}
