/* SQLite with its defaults: ten transactions of inserts, an index, updates and look-ups. */
#include <sqlite3.h>

#include "bench.h"

#define TRANSACTIONS 10

static int print_row(void *unused, int count, char **values, char **names)
{
	(void)unused;
	(void)names;
	for (int i = 0; i < count; i++)
		printf("%s\n", values[i]);
	return 0;
}

static void run(sqlite3 *database, const char *format, long number)
{
	char *script = sqlite3_mprintf(format, number);

	if (sqlite3_exec(database, script, print_row, NULL, NULL))
		errx(EXIT_FAILURE, "%s", sqlite3_errmsg(database));
	sqlite3_free(script);
}

static void work(long rows)
{
	sqlite3 *database;

	MUST(sqlite3_open("data/rows.db", &database) == SQLITE_OK);
	run(database, "pragma temp_store = memory; create table t(id integer primary key, word)",
	    0);
	for (int i = 0; i < TRANSACTIONS; i++)
		run(database,
		    "with recursive n(i) as (select 1 union all select i + 1 from n where i < %ld) "
		    "insert into t(word) select printf('word-%%08d', i * 7919 %% 100003) from n",
		    rows / TRANSACTIONS);
	run(database, "create index by_word on t(word)", 0);
	run(database, "update t set word = upper(word) where id %% %ld = 0", 7);
	run(database, "select count(*) from t a join t b on a.id = b.id %% %ld", rows / 3);
	run(database, "pragma integrity_check", 0);
	MUST(sqlite3_close(database) == SQLITE_OK);
}

int main(int count, char **words)
{
	const long rows = size_of_work(count, words);

	TIMED("SQLite", 1, work(rows));
	return unlink("data/rows.db");
}
