/* The process's end, its relatives, and what it may ask about itself and the machine. */
#include "process/process.h"

#include <linux/personality.h>
#include <linux/prctl.h>
#include <linux/sysinfo.h>
#include <linux/utsname.h>

#include "attest/devices.h"
#include "attest/evidence.h"
#include "core/os.h"
#include "core/syscall.h"
#include "files/write_behind.h"
#include "handlers/console.h"
#include "memory/shared.h"
#include "memory/supply.h"
#include "memory/user.h"
#include "process/time.h"
#include "protected/protected.h"
#include "signals/signals.h"

#define USUAL_TIMER_SLACK (50 * MICROSECOND)

void process_end(enum mb_ending ending, uint32_t detail)
{
	shared_settle(0, MB_PROGRAM_END);
	write_behind_flush();
	protected_end();
	console_end(ending == MB_ENDING_STATUS);
	devices_end();
	evidence_end(ending, detail);
	end_box(ending, detail);
}

SYSCALL(exit_group, int status)
{
	process_end(MB_ENDING_STATUS, status & 0xff);
}

int64_t process_refuse_another(void)
{
	static bool told;

	if (!told)
		os_report(&(struct mb_report){ .kind = MB_REPORT_KIND_UNSUPPORTED });
	told = true;
	return -ENOSYS;
}

SYSCALL0(fork)
{
	return process_refuse_another();
}

SYSCALL0(wait4)
{
	return -ECHILD;
}

SYSCALL0(getpid)
{
	return PROCESS_ID;
}

SYSCALL0(getppid)
{
	return PARENT_ID;
}

/* The process leads its group and its session. */
SYSCALL(getpgid, int id)
{
	return is_own_id(id) ? PROCESS_ID : -ESRCH;
}

SYSCALL(setpgid, int id, int group)
{
	if (group < 0)
		return -EINVAL;
	if (!is_own_id(id))
		return -ESRCH;
	return group == 0 || group == PROCESS_ID ? 0 : -EPERM;
}

/* The release says which Linux the runtime follows, whatever the host has. */
SYSCALL(uname, uint64_t address)
{
	static const struct new_utsname names = {
		"Linux", "minibox", "6.1.0", "#1 MiniBox", "x86_64", "(none)",
	};

	return user_write(address, &names, sizeof(names));
}

SYSCALL(sysinfo, uint64_t address)
{
	const uint64_t total = inherited.memory_limit;
	const struct sysinfo answer = {
		.uptime = time_now() / SECOND,
		.totalram = total,
		.freeram = total - min(total, supply_pages_in_use() * PAGE),
		.procs = 1,
		.mem_unit = 1,
	};

	return user_write(address, &answer, sizeof(answer));
}

/* Addresses in the box are never random. */
SYSCALL(personality, unsigned int wanted)
{
	static unsigned int persona = PER_LINUX;
	const unsigned int old = persona;

	if (wanted != UINT32_MAX && wanted & ~ADDR_NO_RANDOMIZE)
		return -EINVAL;
	if (wanted != UINT32_MAX)
		persona = wanted;
	return old;
}

static int64_t set_name(uint64_t address)
{
	char name[THREAD_NAME_SIZE] = { 0 };

	if (user_read_string(name, address, sizeof(name) - 1) < 0)
		return -EFAULT;
	memcpy(current->name, name, sizeof(name));
	return 0;
}

/* Stores a setting that has nothing to act on in a box, for the program to read back. */
static int64_t note(int *setting, uint64_t value, uint64_t least, uint64_t most)
{
	if (value < least || value > most)
		return -EINVAL;
	*setting = (int)value;
	return 0;
}

SYSCALL(prctl, int option, uint64_t argument)
{
	static int dumpable = 1, no_new_privileges, death_signal, slack = USUAL_TIMER_SLACK;

	switch (option) {
	case PR_SET_NAME:
		return set_name(argument);
	case PR_GET_NAME:
		return user_write(argument, current->name, sizeof(current->name));
	case PR_SET_DUMPABLE:
		return note(&dumpable, argument, 0, 1);
	case PR_GET_DUMPABLE:
		return dumpable;
	case PR_SET_NO_NEW_PRIVS:
		return note(&no_new_privileges, argument, 1, 1);
	case PR_GET_NO_NEW_PRIVS:
		return no_new_privileges;
	case PR_SET_PDEATHSIG:
		return note(&death_signal, argument, 0, SIGNALS);
	case PR_GET_PDEATHSIG:
		return user_write(argument, &death_signal, sizeof(death_signal));
	case PR_SET_TIMERSLACK:
		return note(&slack, argument ? argument : USUAL_TIMER_SLACK, 1, INT32_MAX);
	case PR_GET_TIMERSLACK:
		return slack;
	case PR_GET_SECCOMP:
		return 0;
	default:
		return -EINVAL;
	}
}
