/* Into a handler and back, by the frame that Linux puts on the program's stack. */
#include "signals/pending.h"

#include <asm/ucontext.h>

#include "core/syscall.h"
#include "debug/debugger.h"
#include "memory/user.h"
#include "process/process.h"

#define RED_ZONE 128
#define USER_CODE 0x33
#define USER_DATA 0x2b

struct signal_frame {
	uint64_t return_address;
	struct ucontext context;
	siginfo_t info;
};

/* What a context and the monitor both call by these names. */
#define EACH_REGISTER(X) \
	X(rax) \
	X(rcx) \
	X(rdx) \
	X(rbx) \
	X(rsp) X(rbp) X(rsi) X(rdi) X(r8) X(r9) X(r10) X(r11) X(r12) X(r13) X(r14) X(r15) X(rip)

static bool is_on_stack(uint64_t address)
{
	const uint64_t bottom = (uintptr_t)current->signal_stack.ss_sp;

	return address > bottom && address - bottom <= current->signal_stack.ss_size;
}

int frame_stack_state(void)
{
	if (current->signal_stack.ss_size == 0)
		return SS_DISABLE;
	if (current->signal_stack.ss_flags & SS_AUTODISARM)
		return 0;
	return is_on_stack(current->registers.rsp) ? SS_ONSTACK : 0;
}

int64_t frame_set_stack(stack_t stack)
{
	const unsigned int mode = stack.ss_flags & ~SS_AUTODISARM;

	if (frame_stack_state() == SS_ONSTACK)
		return -EPERM;
	if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
		return -EINVAL;
	if (mode != SS_DISABLE && stack.ss_size < MINSIGSTKSZ)
		return -ENOMEM;
	current->signal_stack =
		mode == SS_DISABLE ? (stack_t){ .ss_flags = stack.ss_flags } : stack;
	return 0;
}

static void fill_context(struct ucontext *context, uint64_t vector_address)
{
	struct sigcontext *machine = &context->uc_mcontext;

	context->uc_flags =
		UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS | (vector_is_extended() ? UC_FP_XSTATE : 0);
	context->uc_stack = current->signal_stack;
	context->uc_sigmask = current->blocked_replaced ? current->usual_blocked : current->blocked;
#define SAVE(name) machine->name = current->registers.name;
	EACH_REGISTER(SAVE)
	machine->eflags = current->registers.rflags;
	machine->cs = USER_CODE;
	machine->ss = USER_DATA;
	machine->err = current->last_fault.error_code;
	machine->trapno = current->last_fault.vector;
	machine->cr2 = current->last_fault.address;
	machine->oldmask = context->uc_sigmask;
	machine->fpstate = (struct _fpstate *)vector_address;
}

/* Returns the frame's address, or zero if there is no room for it. */
static uint64_t push_frame(const struct sigaction *action, const siginfo_t *info)
{
	const int state = frame_stack_state();
	const bool switches = action->sa_flags & SA_ONSTACK && state == 0;
	const uint64_t top =
		switches ? (uintptr_t)current->signal_stack.ss_sp + current->signal_stack.ss_size
			 : current->registers.rsp - RED_ZONE;
	const uint64_t vector_address = (top - vector_frame_size()) & -VECTOR_ALIGNMENT;
	/* Aligned as just after a call. */
	const uint64_t address = ((vector_address - sizeof(struct signal_frame)) & -16UL) - 8;
	struct signal_frame frame = { (uintptr_t)action->sa_restorer, .info = *info };

	if (!(action->sa_flags & SA_RESTORER) ||
	    ((switches || state == SS_ONSTACK) && !is_on_stack(address)))
		return 0;
	fill_context(&frame.context, vector_address);
	if (vector_export(vector_address) || user_write(address, &frame, sizeof(frame)))
		return 0;
	return address;
}

static void force_segmentation_fault(void)
{
	pending_force(&(siginfo_t){ .si_signo = SIGSEGV, .si_code = SI_KERNEL });
}

static void enter_handler(struct sigaction *action, const siginfo_t *info)
{
	const uint64_t frame = push_frame(action, info);
	struct mb_registers *registers = &current->registers;

	if (!frame && info->si_signo == SIGSEGV)
		process_end(MB_ENDING_SIGNAL, SIGSEGV);
	if (!frame) {
		force_segmentation_fault();
		return;
	}
	registers->rip = (uintptr_t)action->sa_handler & MB_ADDRESS_MASK;
	registers->rsp = frame;
	registers->rdi = info->si_signo;
	registers->rsi = frame + offsetof(struct signal_frame, info);
	registers->rdx = frame + offsetof(struct signal_frame, context);
	registers->rax = 0;
	registers->rflags &= ~(X86_EFLAGS_DF | X86_EFLAGS_TF);
	vector_reset();

	if (current->signal_stack.ss_flags & SS_AUTODISARM)
		current->signal_stack = (stack_t){ .ss_flags = SS_DISABLE };
	current->blocked_replaced = false;
	pending_set_mask(current->blocked | action->sa_mask |
			 (action->sa_flags & SA_NODEFER ? 0 : signal_bit(info->si_signo)));
	if (action->sa_flags & SA_RESETHAND)
		action->sa_handler = SIG_DFL;
}

void signals_deliver(void)
{
	siginfo_t info;

	if (!signals_interrupt())
		signals_restore_mask();
	while (signals_interrupt()) {
		const int number = pending_take(~current->blocked, &info);

		/* A trap has been shown already, when it came. */
		if (number != SIGTRAP && !debugger_passes(number))
			continue;
		if (signal_actions[number].sa_handler == SIG_DFL)
			process_end(MB_ENDING_SIGNAL, number);
		enter_handler(&signal_actions[number], &info);
	}
}

SYSCALL0(rt_sigreturn)
{
	struct mb_registers *registers = &current->registers;
	struct ucontext context;
	const struct sigcontext *machine = &context.uc_mcontext;

	/* The handler's `ret` has taken the return address. */
	if (user_read(&context, registers->rsp, sizeof(context))) {
		force_segmentation_fault();
		return 0;
	}
	pending_set_mask(context.uc_sigmask);
	frame_set_stack(context.uc_stack);
#define RESTORE(name) registers->name = machine->name;
	EACH_REGISTER(RESTORE)
	registers->rflags = (machine->eflags & MB_FLAGS_USER) | MB_FLAGS_FIXED;

	if (!machine->fpstate)
		vector_reset();
	/* Jumping to an address that is not canonical would fault in the runtime. */
	if ((machine->fpstate && vector_import((uintptr_t)machine->fpstate)) ||
	    registers->rip > MB_ADDRESS_MASK)
		force_segmentation_fault();
	return registers->rax;
}
