#include "attest/utpm.h"

#include "core/crypto.h"
#include "files/write_behind.h"

/* A blob's plain text. */
static struct {
	uint64_t domain;
	char data[UTPM_SEAL_SIZE];
} plain;

static int64_t error_of(enum mb_status status)
{
	switch (status) {
	case MB_STATUS_NO_ROOT:
		return -ENOKEY;
	case MB_STATUS_WRONG_IDENTITY:
		return -EACCES;
	case MB_STATUS_BAD_SIZE:
	case MB_STATUS_BAD_BLOB:
	case MB_STATUS_TAMPERED:
		return -EBADMSG;
	default:
		must(status);
		return 0;
	}
}

int64_t utpm_seal(enum mb_domain domain, const void *data, size_t size, const uint8_t *recipient,
		  void *blob)
{
	uint64_t sealed = 0;

	if (size > sizeof(plain.data))
		return -EMSGSIZE;
	plain.domain = domain;
	memcpy(plain.data, data, size);

	const int64_t error = error_of(mb_seal((uintptr_t)&plain, sizeof(plain.domain) + size,
					       (uintptr_t)recipient, (uintptr_t)blob, &sealed));

	memset(&plain, 0, sizeof(plain));
	return error ? error : (int64_t)sealed;
}

int64_t utpm_unseal(enum mb_domain domain, const void *blob, size_t size, void *data,
		    uint8_t *sealer)
{
	uint8_t from[MB_DIGEST_SIZE], own[MB_DIGEST_SIZE];
	uint64_t opened = 0;
	int64_t error = error_of(
		mb_unseal((uintptr_t)blob, size, (uintptr_t)&plain, (uintptr_t)from, &opened));

	must(mb_pcr_read(0, (uintptr_t)own));
	if (!error && (opened < sizeof(plain.domain) || plain.domain != domain))
		error = -EBADMSG;
	if (!error && !sealer && memcmp(from, own, sizeof(own)) != 0)
		error = -EACCES;
	if (!error)
		memcpy(data, plain.data, opened - sizeof(plain.domain));
	if (!error && sealer)
		memcpy(sealer, from, sizeof(from));
	memset(&plain, 0, sizeof(plain));
	return error ? error : (int64_t)(opened - sizeof(plain.domain));
}

int64_t utpm_quote(const uint8_t data[MB_QUOTE_DATA_SIZE], uint8_t quote[MB_QUOTE_SIZE])
{
	/* With that label the runtime tells an owner which key it made for a folder. */
	if (!memcmp(data, MB_VOUCHER_LABEL, strlen(MB_VOUCHER_LABEL)))
		return -EPERM;
	return error_of(mb_quote((uintptr_t)data, (uintptr_t)quote));
}

void utpm_record(unsigned int index, const void *bytes, size_t size)
{
	uint8_t digest[MB_DIGEST_SIZE];

	crypto_begin();
	crypto_sha256(digest, bytes, size);
	crypto_end();
	must(mb_pcr_extend(index, (uintptr_t)digest));
}

/* The monitor looks for its root before it looks at the blob, and so does no cryptography. */
void utpm_require_root(void)
{
	const char blob[UTPM_SEAL_OVERHEAD] = { 0 };
	char nothing;

	write_behind_flush();
	if (utpm_unseal(MB_DOMAIN_PROGRAM, blob, sizeof(blob), &nothing, NULL) == -ENOKEY)
		end_box(MB_ENDING_NO_ROOT, 0);
}
