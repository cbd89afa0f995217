/*
 * Restarting and switching off. RAM outlives both for a while, so first the core scrubs every MIEE
 * and forgets its keys, and each CPU wipes what it still holds and writes its caches back.
 */

#include "clock.h"
#include "map.h"
#include "os.h"
#include "tpm/tpm.h"

#define RESET_CONTROL_HARD 2
#define RESET_CONTROL_NOW 6
#define RESET_PATIENCE_NS 500000000
/* AMD's chipsets: another view of the ACPI registers, and of those that place them. */
#define POWER_MANAGEMENT_PAGE 0xfed80000
/* Room for the frame of memset, which wipes the stack below it. */
#define STACK_IN_USE 64

atomic_bool power_going_down;

static atomic_bool claimed;
static atomic_uint wiped_cpus;

void power_boot(void)
{
	/* An OS whose write is dropped tries the ports next. */
	if (acpi_power.reset_address)
		map_set(&machine_map, acpi_power.reset_address, 1, RANGE_GUARDED);
	if (map_at(&machine_map, POWER_MANAGEMENT_PAGE).kind < RANGE_GUARDED)
		map_set(&machine_map, POWER_MANAGEMENT_PAGE, 1, RANGE_GUARDED);
}

static void wipe_cpu(struct cpu *cpu)
{
	memset(&cpu->crypto_vectors, 0, sizeof(cpu->crypto_vectors));
	memset(cpu->trap_stack, 0, sizeof(cpu->trap_stack));
	memset(cpu->stack, 0, READ_REGISTER(rsp) - STACK_IN_USE - (uintptr_t)cpu->stack);
	cache_flush_all();
	wiped_cpus++;
}

void power_halt(struct cpu *cpu)
{
	wipe_cpu(cpu);
	halt_for_ever();
}

static void wipe_all(void)
{
	if (atomic_exchange(&claimed, true))
		power_halt(this_cpu());
	core_wipe();
	tpm_wipe();
	power_going_down = true;
	EACH_CPU (cpu)
		cpu_evict(cpu, DOMAIN_ANY);
	wipe_cpu(this_cpu());
	while (wiped_cpus < cpu_count)
		relax();
}

void power_restart(void)
{
	static const struct table_register no_idt;

	wipe_all();
	console_say("secrets wiped; restarting");
	if (acpi_power.reset_port)
		port_write(acpi_power.reset_port, 1, acpi_power.reset_value);
	if (acpi_power.reset_address)
		*(volatile uint8_t *)acpi_power.reset_address = acpi_power.reset_value;
	port_write(RESET_CONTROL_PORT, 1, RESET_CONTROL_HARD);
	port_write(RESET_CONTROL_PORT, 1, RESET_CONTROL_NOW);
	clock_wait_ns(RESET_PATIENCE_NS);
	/* A triple fault is the last resort. */
	__asm__ volatile("lidt %0; ud2" : : "m"(no_idt));
	halt_for_ever();
}

void power_off(void)
{
	wipe_all();
	console_say("secrets wiped; switching off");
	for (unsigned i = 0; i < COUNT(acpi_power.control_ports); i++) {
		uint16_t port = acpi_power.control_ports[i];

		if (port)
			port_write(port, 2,
				   (port_read(port, 2) & (BIT(SLEEP_TYPE_SHIFT) - 1)) |
					   acpi_power.off_types[i] << SLEEP_TYPE_SHIFT |
					   SLEEP_ENABLE);
	}
	halt_for_ever();
}
