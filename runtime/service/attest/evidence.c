/*
 * Only evidence_end extends MB_PCR_OUTCOME, so no quote that the program asks for can pass for it.
 *
 * The OS decides which writes succeed, and many programs never look. The outcome therefore says
 * whether any was refused: otherwise the OS could leave lines of its choice out of the output.
 */
#include "attest/evidence.h"
#include "attest/utpm.h"
#include "core/crypto.h"
#include "core/os.h"
#include "files/descriptors.h"

/* It brings in libc's headers, which must come after Linux's. */
#include <bearssl/bearssl_hash.h>

#define STANDARD_OUTPUT 1

static br_sha256_context output;
static struct mb_report report = { .kind = MB_REPORT_KIND_EVIDENCE };

void evidence_begin(void)
{
	struct file *file = descriptor_file(STANDARD_OUTPUT);

	if (!inherited.nonce_size)
		return;
	utpm_require_root();
	if (file)
		file->outside.is_attested = true;
	report.outcome.output_refused = !file || !file_is_writable(file) ||
					BOOT->routes.streams[STANDARD_OUTPUT] != MB_HANDLER_OS;
	crypto_begin();
	br_sha256_init(&output);
	crypto_end();
}

void evidence_note_written(const struct file *file, const void *bytes, size_t size)
{
	if (!file->outside.is_attested)
		return;
	crypto_begin();
	br_sha256_update(&output, bytes, size);
	crypto_end();
	report.outcome.output_size += size;
}

void evidence_note_refused(const struct file *file)
{
	if (file->outside.is_attested)
		report.outcome.output_refused = true;
}

void evidence_end(enum mb_ending ending, uint32_t detail)
{
	uint8_t nonce[MB_QUOTE_DATA_SIZE] = { 0 };

	if (!inherited.nonce_size)
		return;
	memcpy(nonce, inherited.nonce, inherited.nonce_size);
	report.outcome.ending = ending;
	report.outcome.detail = detail;
	report.outcome.nonce_size = inherited.nonce_size;
	crypto_begin();
	br_sha256_out(&output, report.outcome.output_digest);
	crypto_end();
	utpm_record(MB_PCR_OUTCOME, &report.outcome, sizeof(report.outcome));
	require(utpm_quote(nonce, report.quote) == 0);
	os_report(&report);
}
