#include "endings.h"

#include "broker/words.h"

#include <string.h>

static const char *explain_fault(uint32_t vector, uint32_t instruction)
{
	const char *kind = vector == MB_VECTOR_PAGE	? "page fault"
			   : vector == MB_VECTOR_DIVIDE ? "division error"
			   : vector == MB_VECTOR_OPCODE ? "invalid instruction"
							: failure("exception %u", vector);

	return instruction ? failure("the module faulted: %s at %#x", kind, instruction)
			   : failure("the module faulted: %s outside its code", kind);
}

/* The module chose the detail. */
static const char *explain_breach(const struct minibox_interface *interface, const char *culprit,
				  uint32_t detail)
{
	const uint32_t function = detail >> 8;
	const uint32_t value = detail & 0xff;

	if (function >= interface->entry_count + interface->host_count ||
	    value >= interface->functions[function].count)
		return failure("the %s broke the declaration", culprit);
	return failure("the %s broke the declaration of %s: %s is outside its limits", culprit,
		       interface->functions[function].name,
		       interface->functions[function].values[value].name);
}

static const char *explain_exit(const struct minibox_interface *interface, uint64_t value)
{
	struct mb_module_exit said;

	memcpy(&said, &value, sizeof(said));
	switch (said.ending & 0xff) {
	case MB_MODULE_ENDING_FAULT:
		return explain_fault(said.ending >> 8, said.detail);
	case MB_MODULE_ENDING_STACK:
		return failure("the module overflowed its stack of %lu KiB",
			       MB_MODULE_STACK_SIZE >> 10);
	case MB_MODULE_ENDING_SYSTEM_CALL:
		return failure("the module made system call %u, and can call only its host",
			       said.detail);
	case MB_MODULE_ENDING_ABORT:
		return "the module aborted";
	case MB_MODULE_ENDING_BAD_ARGUMENT:
	case MB_MODULE_ENDING_BAD_REPLY:
		return explain_breach(interface, "host", said.detail);
	case MB_MODULE_ENDING_BAD_BUFFER:
		return "the host's buffer was too small for the module";
	case MB_MODULE_ENDING_OWN_RESULT:
	case MB_MODULE_ENDING_OWN_ARGUMENT:
		return explain_breach(interface, "module", said.detail);
	default:
		return "the module's runtime failed, or the module overwrote it";
	}
}

const char *endings_explain(const struct minibox_interface *interface,
			    const struct mb_link_answer *answer)
{
	if (answer->status == MB_STATUS_ENDED || answer->stop == MB_STOP_KILLED)
		return "the OS touched the module's memory";
	if (answer->status != MB_STATUS_OK)
		return failure("the monitor refused to run the module: %s",
			       status_name(answer->status));
	return explain_exit(interface, answer->stop == MB_STOP_EXITED ? answer->value : 0);
}
