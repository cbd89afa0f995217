/*
 * Copies a call out of an MIEE and its reply back in.
 *
 * - The descriptor is copied once and then checked. Every later copy goes by the saved one.
 * - The RE may rewrite the buffer at any moment. From a reply the core takes only the sequence
 *   number, the result and bytes at the saved offsets, each once.
 * - Only the MIEE changes its mappings, so what was checked at the call still holds at the reply.
 */
#include "hypercall.h"
#include "platform.h"

/* Remove the lowest bit from a set that has one, and return its number. */
static unsigned take_lowest(unsigned *set)
{
	unsigned number = (unsigned)__builtin_ctz(*set);

	*set &= *set - 1;
	return number;
}

/* Give each parameter's bytes their place in the buffer. False if one is malformed. */
static bool lay_out(struct pending_call *pending)
{
	pending->size = sizeof(struct mb_call_record);
	pending->going_out = 0;
	pending->coming_in = 0;
#pragma GCC unroll 8
	for (unsigned i = 0; i < MB_PARAMETERS; i++) {
		const struct mb_parameter *parameter = &pending->descriptor.parameters[i];

		if (parameter->kind == MB_KIND_NONE || parameter->kind == MB_KIND_INTEGER) {
			if (parameter->size != 0 ||
			    (parameter->kind == MB_KIND_NONE && parameter->value != 0))
				return false;
			continue;
		}
		if (parameter->kind > MB_KIND_OUT_IN)
			return false;
		pending->going_out |= (parameter->kind != MB_KIND_IN) << i;
		pending->coming_in |= (parameter->kind != MB_KIND_OUT) << i;
		pending->offsets[i] = pending->size;
		pending->size += (parameter->size + MB_PARAMETER_ALIGNMENT - 1) &
				 ~(MB_PARAMETER_ALIGNMENT - 1);
	}
	return true;
}

static bool fits_buffer(const struct miee *miee)
{
	return miee->call.size <= miee->buffer_pages * MB_PAGE_SIZE;
}

static bool bytes_usable(struct miee *miee)
{
	for (unsigned left = miee->call.going_out | miee->call.coming_in; left;) {
		unsigned i = take_lowest(&left);
		const struct mb_parameter *parameter = &miee->call.descriptor.parameters[i];
		/* A writable page is readable too. */
		unsigned needed = miee->call.coming_in >> i & 1 ? SPACE_WRITE : SPACE_READ;

		if (!space_allows(&miee->space, (struct miee_address){ parameter->value },
				  parameter->size, needed))
			return false;
	}
	return true;
}

void parameters_copy(struct miee *miee, struct miee_address start, uint64_t place, uint64_t size,
		     bool out)
{
	for (uint64_t done = 0, count; done < size; done += count) {
		struct miee_address address = { start.value + done };
		uint64_t offset = place + done;
		uint8_t *bytes = platform_bytes(DOMAIN_OS, miee->buffer[offset / MB_PAGE_SIZE]);

		count = MB_PAGE_SIZE - offset % MB_PAGE_SIZE;
		if (count > size - done)
			count = size - done;
		if (out)
			space_read(&miee->space, address, bytes + offset % MB_PAGE_SIZE, count);
		else
			space_write(&miee->space, address, bytes + offset % MB_PAGE_SIZE, count);
	}
}

static void copy_bytes(struct miee *miee, unsigned index, bool out)
{
	const struct mb_parameter *parameter = &miee->call.descriptor.parameters[index];

	parameters_copy(miee, (struct miee_address){ parameter->value }, miee->call.offsets[index],
			parameter->size, out);
}

static struct mb_call_record *record_in_buffer(const struct miee *miee)
{
	return platform_bytes(DOMAIN_OS, miee->buffer[0]);
}

static void copy_call_out(struct miee *miee)
{
	const struct pending_call *pending = &miee->call;
	unsigned with_bytes = pending->going_out | pending->coming_in;
	struct mb_call_record *record = record_in_buffer(miee);

	record->sequence = pending->sequence;
	record->number = pending->descriptor.number;
	record->result = 0;
#pragma GCC unroll 8
	for (unsigned i = 0; i < MB_PARAMETERS; i++) {
		struct mb_parameter parameter = pending->descriptor.parameters[i];

		/* An address in the MIEE must not be in the buffer even for a moment. */
		if (with_bytes >> i & 1)
			parameter.value = pending->offsets[i];
		record->parameters[i] = parameter;
	}
	for (unsigned left = pending->going_out; left;)
		copy_bytes(miee, take_lowest(&left), true);
}

enum mb_status hypercall_call_out(struct hypercall *call)
{
	struct miee *miee = call->miee;

	/* Only the sequence number outlives a reply, so a refusal may leave the rest changed. */
	if (!space_read(&miee->space, (struct miee_address){ call->arguments.call_out.descriptor },
			&miee->call.descriptor, sizeof(miee->call.descriptor)))
		return MB_STATUS_BAD_POINTER;
	if (!lay_out(&miee->call))
		return MB_STATUS_BAD_PARAMETER;
	if (!fits_buffer(miee))
		return MB_STATUS_BUFFER_TOO_SMALL;
	if (!bytes_usable(miee))
		return MB_STATUS_BAD_BYTES;

	miee->call.sequence++;
	copy_call_out(miee);
	run_stop(call->cpu, MB_STOP_CALLED, 0);
	return MB_STATUS_OK;
}

enum mb_status hypercall_reply(struct hypercall *call)
{
	const __auto_type given = &call->arguments.reply;
	const volatile struct mb_call_record *record;
	struct miee *miee;

	REQUIRE(run_check_entry(call, given->handle, MIEE_CALLING,
				(struct re_address){ given->buffer }, given->pages));
	miee = call->miee;
	if (!fits_buffer(miee))
		return MB_STATUS_BUFFER_TOO_SMALL;
	record = record_in_buffer(miee);
	if (record->sequence != miee->call.sequence)
		return MB_STATUS_BAD_SEQUENCE;

	miee->registers.rdi = record->result;
	for (unsigned left = miee->call.coming_in; left;)
		copy_bytes(miee, take_lowest(&left), false);
	run_enter(call->cpu, miee);
	return MB_STATUS_OK;
}
