/* The password checker's host in C. It keeps the files in the working directory. */
#include "checker_host.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_SIZE 1024

static int read_file(void *context, const char *name, uint8_t sealed[4196], size_t *size)
{
	/* The module is not trusted with the host's other files. */
	if (strcmp(name, "passwords") != 0 && strcmp(name, "questions") != 0)
		return -1;
	FILE *file = fopen(name, "rb");

	(void)context;
	if (!file)
		return errno == ENOENT ? 0 : -1;
	*size = fread(sealed, 1, 4196, file);
	return ferror(file) | fclose(file);
}

static int write_file(void *context, const char *name, const uint8_t *sealed, size_t size)
{
	if (strcmp(name, "passwords") != 0 && strcmp(name, "questions") != 0)
		return -1;
	FILE *file = fopen("draft", "wb");

	(void)context;
	if (!file)
		return -1;
	const bool written = fwrite(sealed, 1, size, file) == size;

	return fclose(file) || !written || rename("draft", name);
}

/* A line that is too long is cut, to a length that the gates still refuse. */
static bool prompt(const char *text, char line[LINE_SIZE])
{
	size_t size = 0;
	int character;

	printf("%s: ", text);
	fflush(stdout);
	while ((character = getchar()) != EOF && character != '\n') {
		if (size < LINE_SIZE - 1)
			line[size++] = (char)character;
	}
	line[size] = 0;
	return character != EOF || size > 0;
}

static int ask(void *context, const char *question, char answer[65])
{
	char line[LINE_SIZE];

	(void)context;
	return !prompt(question, line) || snprintf(answer, 65, "%s", line) >= 65;
}

static int enroll(struct minibox_module *module)
{
	static const char *const fields[] = { "user", "password", "secret", "question", "answer" };
	char lines[5][LINE_SIZE];
	bool enrolled;

	for (size_t at = 0; at < 5; at++)
		prompt(fields[at], lines[at]);
	const int status =
		checker_enroll(module, lines[0], lines[1], lines[2], lines[3], lines[4], &enrolled);

	if (status == MINIBOX_OK)
		puts(enrolled ? "enrolled" : "not enrolled");
	return status;
}

static int login(struct minibox_module *module)
{
	static const char *const verdicts[] = { "granted: ", "wrong", "locked", "unavailable" };
	char user[LINE_SIZE];
	char password[LINE_SIZE];
	char secret[65];
	uint8_t verdict;

	prompt("user", user);
	prompt("password", password);
	const int status = checker_login(module, user, password, secret, &verdict);

	if (status == MINIBOX_OK)
		printf("%s%s\n", verdicts[verdict], secret);
	return status;
}

int main(int count, char **words)
{
	const struct checker_functions functions = { read_file, write_file, ask };
	char command[LINE_SIZE];
	int status = MINIBOX_OK;

	if (count != 2 && count != 3) {
		fputs("usage: host MODULE [BACKEND]\n", stderr);
		return EXIT_FAILURE;
	}
	const struct minibox_options options = { .backend = words[2] };
	struct minibox_module *module = minibox_load_checker(words[1], &functions, NULL, &options);

	if (!module) {
		fprintf(stderr, "%s\n", minibox_error());
		return EXIT_FAILURE;
	}
	while (status != MINIBOX_ENDED && prompt("enroll or login", command)) {
		status = MINIBOX_OK;
		if (strcmp(command, "enroll") == 0)
			status = enroll(module);
		else if (strcmp(command, "login") == 0)
			status = login(module);
		if (status != MINIBOX_OK)
			fprintf(stderr, "%s\n", minibox_error());
	}
	minibox_close(module);
	return status == MINIBOX_ENDED ? EXIT_FAILURE : EXIT_SUCCESS;
}
