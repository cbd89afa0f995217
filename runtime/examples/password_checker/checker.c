/*
 * The password checker of the SuperCall paper. After three wrong passwords it asks a question, and
 * the answer is the user's last chance.
 *
 * It gets its memory, its two encrypted files and the answers from its host, and trusts none of
 * them. The gates hold each reply to its size; what the bytes mean is checked here.
 */
#include "checker_module.h"

#include <stdlib.h>
#include <string.h>

#define USERS 16
#define TRIES 3
#define SEALED_SIZE (MINIBOX_SEAL_SIZE + MINIBOX_SEAL_OVERHEAD)

enum verdict {
	GRANTED,
	WRONG,
	LOCKED,
	UNAVAILABLE
};

/* Zeros fill each text, so that comparing two takes the same time whatever they hold. */
struct phrase {
	char text[64 + 1];
};

struct account {
	char user[32 + 1];
	struct phrase password;
	struct phrase secret;
	/*
	 * Random. A host can enroll its own user of the same name in another copy of the module,
	 * and offer that copy's questions. They will not have this.
	 */
	uint8_t id[16];
};

struct question {
	uint8_t id[16];
	char text[128 + 1];
	struct phrase answer;
};

/* The plain text of either file. Its name is inside, so that one cannot pass for the other. */
struct file {
	char name[16];
	uint32_t count;
	union {
		struct account accounts[USERS];
		struct question questions[USERS];
	};
};

/* These last from call to call. */
static struct file *passwords;
static unsigned failures[USERS];

static void discard(struct file *file)
{
	if (file)
		explicit_bzero(file, sizeof(*file));
	free(file);
}

static bool open_file(const char *name, struct file *file)
{
	uint8_t sealed[SEALED_SIZE];
	size_t size;

	if (host_read_file(name, sealed, &size))
		return false;
	if (size == 0)
		return strcpy(file->name, name);
	return minibox_unseal(sealed, size, file, sizeof(*file), NULL) == sizeof(*file) &&
	       strcmp(file->name, name) == 0;
}

/* calloc is a SuperCall too, whenever the module lacks the pages. */
static struct file *load(const char *name)
{
	struct file *file = calloc(1, sizeof(*file));

	if (file && open_file(name, file))
		return file;
	discard(file);
	return NULL;
}

static bool store(const struct file *file)
{
	uint8_t sealed[SEALED_SIZE];
	const long size = minibox_seal(file, sizeof(*file), sealed, sizeof(sealed), NULL);

	return size > 0 && host_write_file(file->name, sealed, (size_t)size) == 0;
}

static bool have_passwords(void)
{
	if (!passwords)
		passwords = load("passwords");
	return passwords;
}

static const struct account *find(const char *user)
{
	for (uint32_t at = 0; at < passwords->count; at++) {
		if (strcmp(passwords->accounts[at].user, user) == 0)
			return &passwords->accounts[at];
	}
	return NULL;
}

static bool matches(const struct phrase *expected, const char *text)
{
	struct phrase given = { { 0 } };
	unsigned difference = 0;

	strcpy(given.text, text);
	for (size_t at = 0; at < sizeof(given.text); at++)
		difference |= (uint8_t)(given.text[at] ^ expected->text[at]);
	return difference == 0;
}

/* Each account's question has the same place in its file. */
static bool add_question(const struct account *account, const char *text, const char *answer)
{
	struct file *file = load("questions");
	bool added = false;

	if (file) {
		struct question *question = &file->questions[passwords->count];

		memset(question, 0, sizeof(*question));
		memcpy(question->id, account->id, sizeof(question->id));
		strcpy(question->text, text);
		strcpy(question->answer.text, answer);
		added = store(file);
	}
	discard(file);
	return added;
}

bool checker_enroll(const char *user, const char *password, const char *secret,
		    const char *question, const char *answer)
{
	if (!have_passwords() || find(user) || passwords->count == USERS)
		return false;
	struct account *account = &passwords->accounts[passwords->count];

	memset(account, 0, sizeof(*account));
	strcpy(account->user, user);
	strcpy(account->password.text, password);
	strcpy(account->secret.text, secret);
	minibox_random(account->id, sizeof(account->id));
	if (!add_question(account, question, answer))
		return false;
	passwords->count++;
	if (store(passwords))
		return true;
	passwords->count--;
	return false;
}

static enum verdict challenge(const struct account *account)
{
	struct file *file = load("questions");
	const struct question *question =
		file ? &file->questions[account - passwords->accounts] : NULL;
	enum verdict verdict = UNAVAILABLE;
	struct phrase answer;

	if (question && memcmp(question->id, account->id, sizeof(account->id)) == 0) {
		const bool answered = host_ask(question->text, answer.text) == 0;

		verdict = answered && matches(&question->answer, answer.text) ? GRANTED : LOCKED;
	}
	discard(file);
	return verdict;
}

uint8_t checker_login(const char *user, const char *password, char secret[65])
{
	if (!have_passwords())
		return UNAVAILABLE;
	const struct account *account = find(user);

	if (!account)
		return WRONG;
	unsigned *failed = &failures[account - passwords->accounts];
	enum verdict verdict = GRANTED;

	if (*failed == TRIES)
		return LOCKED;
	/* The try counts before the host is asked for anything, so failing gains it no other. */
	if (!matches(&account->password, password))
		verdict = ++*failed < TRIES ? WRONG : challenge(account);
	if (verdict == GRANTED) {
		*failed = 0;
		strcpy(secret, account->secret.text);
	}
	return verdict;
}
