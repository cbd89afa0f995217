/* Exceptions in the program: a page to bring in, or the signal that Linux would send. */
#include "core/os.h"
#include "debug/debugger.h"
#include "memory/image.h"
#include "memory/pages.h"
#include "memory/shared.h"
#include "memory/user.h"
#include "signals/pending.h"

/* A fault this close below the stack's limit is taken for an overflow. */
#define STACK_GUARD (1UL << 20)

/* The bits of a page fault's error code. */
#define WAS_PRESENT 0x01
#define WAS_WRITE 0x02
#define WAS_USER 0x04
#define WAS_FETCH 0x10

struct cause {
	int signal, code;
	uint64_t address;
};

static int floating_point_code(uint32_t exceptions)
{
	/* By the bits of the status word. A denormal operand counts as an underflow. */
	static const int codes[] = { FPE_FLTINV, FPE_FLTUND, FPE_FLTDIV,
				     FPE_FLTOVF, FPE_FLTUND, FPE_FLTRES };

	return exceptions ? codes[__builtin_ctz(exceptions)] : FPE_FLTUNK;
}

static struct cause cause_of(uint32_t vector)
{
	const uint64_t rip = current->registers.rip;

	switch (vector) {
	case MB_VECTOR_DIVIDE:
		return (struct cause){ SIGFPE, FPE_INTDIV, rip };
	case MB_VECTOR_X87:
	case MB_VECTOR_SIMD:
		return (struct cause){
			SIGFPE, floating_point_code(vector_exceptions(vector == MB_VECTOR_SIMD)),
			rip
		};
	case MB_VECTOR_DEBUG:
		return (struct cause){ SIGTRAP, TRAP_TRACE, rip };
	case MB_VECTOR_BREAKPOINT:
		return (struct cause){ SIGTRAP, SI_KERNEL, 0 };
	case MB_VECTOR_OPCODE:
		return (struct cause){ SIGILL, ILL_ILLOPN, rip };
	case MB_VECTOR_SEGMENT:
	case MB_VECTOR_STACK:
		return (struct cause){ SIGBUS, SI_KERNEL, 0 };
	case MB_VECTOR_ALIGNMENT:
		return (struct cause){ SIGBUS, BUS_ADRALN, 0 };
	default:
		return (struct cause){ SIGSEGV, SI_KERNEL, 0 };
	}
}

/* No signal means that the page is there now. */
static struct cause serve_page_fault(uint64_t address)
{
	const struct mapping *mapping = mapping_at(address);
	const uint64_t page = page_down(address);

	if (!mapping)
		return (struct cause){ SIGSEGV, SEGV_MAPERR, address };
	if (mapping->backing.protection == PROT_NONE ||
	    (page_set_has(&present_pages, page) &&
	     !shared_allow_writing(mapping, page, page + PAGE)))
		return (struct cause){ SIGSEGV, SEGV_ACCERR, address };
	if (!page_set_has(&present_pages, page) && !pages_populate(mapping, page, page + PAGE))
		return (struct cause){ SIGBUS, BUS_ADRERR, address };
	return (struct cause){ 0 };
}

/* The monitor passes none on, so this is what can be told from outside the instruction. */
static uint32_t page_error_code(uint64_t address)
{
	const bool present = address < MB_PROGRAM_END &&
			     page_set_has(&present_pages, page_down(address)) &&
			     mapping_at(address)->backing.protection != PROT_NONE;

	if (address == current->registers.rip)
		return WAS_USER | WAS_FETCH | (present ? WAS_PRESENT : 0);
	return WAS_USER | (present ? WAS_PRESENT | WAS_WRITE : 0);
}

static void report(uint32_t vector, uint64_t address)
{
	const uint64_t rip = current->registers.rip;
	const struct mapping *code = mapping_at(rip);
	const bool overflows = vector == MB_VECTOR_PAGE && STACK_LIMIT - address <= STACK_GUARD;
	struct mb_report report = { overflows ? MB_REPORT_KIND_STACK : MB_REPORT_KIND_FAULT, vector,
				    .instruction = 0 };

	if (code && code->backing.protection & PROT_EXEC)
		report.instruction = rip;
	if (BOOT->flags & MB_CONFIG_FLAG_DEBUG) {
		report.instruction = rip;
		report.address = address;
		memcpy(report.registers, &current->registers, sizeof(report.registers));
		report.code_size = user_prepare(rip, sizeof(report.code), PROT_READ);
		memcpy(report.code, (const void *)rip, report.code_size);
	}
	os_report(&report);
}

bool fault_serve(uint32_t vector, uint64_t address)
{
	const bool on_page = vector == MB_VECTOR_PAGE;
	const struct cause cause = on_page ? serve_page_fault(address) : cause_of(vector);

	if (!cause.signal || (cause.signal == SIGTRAP && !debugger_passes(SIGTRAP)))
		return true;

	__sighandler_t handler = signal_actions[cause.signal].sa_handler;

	current->last_fault =
		(struct fault){ vector, on_page ? page_error_code(address) : 0, address };
	if (handler == SIG_DFL || handler == SIG_IGN || current->blocked & signal_bit(cause.signal))
		report(vector, address);
	pending_force(&(siginfo_t){ .si_signo = cause.signal,
				    .si_code = cause.code,
				    .si_addr = (void *)cause.address });
	return false;
}
