/* The OS as a guest: its run loop, and the rules for each thing that it may not do by itself. */
#ifndef X86_OS_H
#define X86_OS_H

#include "acpi.h"
#include "vendor.h"

/* os.c: run the OS and its MIEEs on this CPU, for ever. */
_Noreturn void os_run(struct cpu *cpu);

/* cpuid.c: execute `cpuid` for a guest that has this CR4. */
void cpuid_emulate(struct mb_registers *registers, uint64_t cr4);

/* msrs.c. False means a protection fault. */
bool msr_os_read(struct mb_registers *registers);
bool msr_os_write(struct cpu *cpu, uint32_t msr, uint64_t value);

/* ports.c. */
void ports_boot(void);
uint32_t ports_os_read(uint16_t port, unsigned size);
void ports_os_write(uint16_t port, unsigned size, uint32_t value);

/* pci.c. The two accesses are to the four data ports, at this offset in them. */
#define PCI_ADDRESS_PORT 0xcf8
#define PCI_DATA_PORT 0xcfc
void pci_boot(void);
uint32_t pci_os_read(uint32_t address, unsigned offset, unsigned size);
void pci_os_write(uint32_t address, unsigned offset, unsigned size, uint32_t value);

/* sink.c: drop a write that was denied; and see to that after each exit. */
void sink_open(struct cpu *cpu, uint64_t address);
void sink_after_exit(struct cpu *cpu, const struct exit *exit);

/* power.c. The first two wipe every secret before they act; other CPUs must then call the last. */
#define RESET_CONTROL_PORT 0xcf9
#define SLEEP_TYPE_SHIFT 10
#define SLEEP_ENABLE BIT(13)
extern atomic_bool power_going_down;
void power_boot(void);
_Noreturn void power_restart(void);
_Noreturn void power_off(void);
_Noreturn void power_halt(struct cpu *cpu);

#endif
