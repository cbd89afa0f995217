/* Makes so many files in `data`, lists and reads them, and syncs and removes some. */
#include <dirent.h>
#include <fcntl.h>

#include "bench.h"

#define FILES_PER_SYNC 100
#define FILES_PER_REMOVAL 10

static void make(long number)
{
	const int fd = open(name_of(number), O_WRONLY | O_CREAT | O_EXCL, 0600);

	MUST(write(fd, &number, sizeof(number)) == sizeof(number));
	MUST(number % FILES_PER_SYNC || fsync(fd) == 0);
	MUST(close(fd) == 0);
}

static void check(long number)
{
	const int fd = open(name_of(number), O_RDONLY);
	long found;

	MUST(read(fd, &found, sizeof(found)) == sizeof(found) && found == number);
	MUST(close(fd) == 0);
}

static long count_listed(void)
{
	DIR *const folder = opendir("data");
	long listed = 0;

	MUST(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		listed += entry->d_name[0] != '.';
	MUST(closedir(folder) == 0);
	return listed;
}

int main(int count, char **words)
{
	const long files = size_of_work(count, words);

	for (long number = 0; number < files; number++)
		make(number);
	MUST(count_listed() == files);
	for (long number = 0; number < files; number++) {
		check(number);
		MUST(number % FILES_PER_REMOVAL || unlink(name_of(number)) == 0);
	}
	return 0;
}
