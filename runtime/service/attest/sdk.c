#include "attest/sdk.h"

#include <minibox.h>

#include "attest/utpm.h"
#include "handlers/methods.h"
#include "memory/user.h"

_Static_assert(MINIBOX_DIGEST_SIZE == MB_DIGEST_SIZE && MINIBOX_PCRS == MB_PCRS &&
		       MINIBOX_PCR_PROGRAM == MB_PCR_PROGRAM &&
		       MINIBOX_SEAL_SIZE == UTPM_SEAL_SIZE &&
		       MINIBOX_SEAL_OVERHEAD == UTPM_SEAL_OVERHEAD &&
		       MINIBOX_QUOTE_DATA_SIZE == MB_QUOTE_DATA_SIZE &&
		       MINIBOX_QUOTE_SIZE == MB_QUOTE_SIZE,
	       "the SDK's header disagrees with the tables");

#define BLOB_SIZE (UTPM_SEAL_SIZE + UTPM_SEAL_OVERHEAD)

SYSCALL(minibox_pcr_read, unsigned int index, uint64_t value)
{
	uint8_t digest[MB_DIGEST_SIZE];

	if (index >= MB_PCRS)
		return -EINVAL;
	must(mb_pcr_read(index, (uintptr_t)digest));
	return user_write(value, digest, sizeof(digest));
}

SYSCALL(minibox_pcr_extend, unsigned int index, uint64_t address)
{
	uint8_t digest[MB_DIGEST_SIZE];

	if (index >= MB_PCRS)
		return -EINVAL;
	if (index < MB_PCR_PROGRAM)
		return -EPERM;
	if (user_read(digest, address, sizeof(digest)))
		return -EFAULT;
	must(mb_pcr_extend(index, (uintptr_t)digest));
	return 0;
}

/* Passes on an error, or so many bytes. */
static int64_t hand_back(uint64_t address, size_t room, const void *bytes, int64_t size)
{
	if (size < 0)
		return size;
	if ((size_t)size > room)
		return -ERANGE;
	return user_write(address, bytes, size) ? -EFAULT : size;
}

SYSCALL(minibox_seal, uint64_t data, size_t size, uint64_t blob, size_t room, uint64_t recipient)
{
	uint8_t identity[MB_DIGEST_SIZE];
	char input[UTPM_SEAL_SIZE], output[BLOB_SIZE];

	if (size > sizeof(input))
		return -EMSGSIZE;
	if (user_read(input, data, size) ||
	    (recipient && user_read(identity, recipient, sizeof(identity))))
		return -EFAULT;
	return hand_back(
		blob, room, output,
		utpm_seal(MB_DOMAIN_PROGRAM, input, size, recipient ? identity : NULL, output));
}

SYSCALL(minibox_unseal, uint64_t blob, size_t size, uint64_t data, size_t room, uint64_t sealer)
{
	uint8_t identity[MB_DIGEST_SIZE];
	char input[BLOB_SIZE], output[UTPM_SEAL_SIZE];

	if (size > sizeof(input))
		return -EBADMSG;
	if (user_read(input, blob, size))
		return -EFAULT;

	const int64_t opened =
		utpm_unseal(MB_DOMAIN_PROGRAM, input, size, output, sealer ? identity : NULL);

	if (opened >= 0 && user_write_optional(sealer, identity, sizeof(identity)))
		return -EFAULT;
	return hand_back(data, room, output, opened);
}

SYSCALL(minibox_quote, uint64_t data, uint64_t quote)
{
	uint8_t input[MB_QUOTE_DATA_SIZE], output[MB_QUOTE_SIZE];

	if (user_read(input, data, sizeof(input)))
		return -EFAULT;
	return utpm_quote(input, output) ?: user_write(quote, output, sizeof(output));
}

#define AT(call) [MINIBOX_CALL_##call - MINIBOX_CALL_FIRST]

static syscall_handler *const handlers[] = {
	AT(PCR_READ) = sys_minibox_pcr_read,
	AT(PCR_EXTEND) = sys_minibox_pcr_extend,
	AT(SEAL) = sys_minibox_seal,
	AT(UNSEAL) = sys_minibox_unseal,
	AT(QUOTE) = sys_minibox_quote,
	AT(CREATE_SIOKEY) = sys_minibox_create_siokey,
	AT(READ_SIOKEY) = sys_minibox_read_siokey,
	AT(SECURE_OPEN) = sys_minibox_secure_open,
	AT(SECURE_READ) = sys_minibox_secure_read,
	AT(SECURE_WRITE) = sys_minibox_secure_write,
	AT(SECURE_CLOSE) = sys_minibox_secure_close,
	AT(SET_METHODS) = sys_minibox_set_methods,
	AT(NOTIFY) = sys_minibox_notify,
	AT(RETURN) = sys_minibox_return,
};

syscall_handler *sdk_handler(uint32_t number)
{
	const uint32_t index = number - MINIBOX_CALL_FIRST;

	return index < COUNT_OF(handlers) ? handlers[index] : NULL;
}
