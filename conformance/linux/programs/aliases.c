/* System calls whose buffers lie in two mappings of one file. */
#include "show.h"
#include <sys/mman.h>
#include <sys/uio.h>

#define PAGE 4096
#define SIZE (4 * PAGE)

/* The file twice in a row, as a ring buffer has it. */
static char *ring_of(int fd)
{
	char *ring = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int half = 0; half < 2; half++)
		mmap(ring + half * SIZE, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
		     0);
	return ring;
}

int main(void)
{
	const int fd = open("ring", O_RDWR | O_CREAT, 0644),
		  text = open("text", O_RDWR | O_CREAT, 0644);
	char *ring;

	SHOW(ftruncate(fd, SIZE) + write(text, "abcdefgh", 8));
	ring = ring_of(fd);
	SHOW(pread(text, ring + SIZE - 4, 8, 0));
	printf("%.4s %.4s\n", ring + 2 * SIZE - 4, ring);

	ring = ring_of(fd);
	SHOW(getcwd(ring + SIZE - 1, PAGE) != NULL);
	SHOW(ring[2 * SIZE - 1]);

	ring = ring_of(fd);
	struct iovec halves[] = { { ring + 100, 4 }, { ring + SIZE + 104, 4 } };

	SHOW(preadv(text, halves, 2, 0));
	SHOW(pwritev(text, halves, 2, 8));
	SHOW(pwrite(fd, ring + SIZE + 100, 8, 108));
	printf("%.16s\n", ring + 100);
	memset(ring, 0, SIZE);
}
