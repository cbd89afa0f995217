/* What every file here needs: instructions that C lacks, the architecture's numbers, messages. */
#ifndef X86_HARDWARE_H
#define X86_HARDWARE_H

#include <cpuid.h>
#include <string.h>
#include <sys/io.h>

#include "console.h"
#include "core/platform.h"

#define BIT(number) (1UL << (number))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIB BIT(20)
#define GIB BIT(30)

#define CPUID_EXTENDED 0x80000001

#define CR0_PE BIT(0)
#define CR0_ET BIT(4)
#define CR0_PG BIT(31)
#define CR4_PAE BIT(5)
#define CR4_MCE BIT(6)
#define CR4_OSFXSR BIT(9)
#define CR4_OSXMMEXCPT BIT(10)
#define CR4_LA57 BIT(12)
#define CR4_FSGSBASE BIT(16)
#define CR4_OSXSAVE BIT(18)
#define CR4_PKE BIT(22)
#define EFER_LME BIT(8)
#define EFER_LMA BIT(10)
#define EFER_NXE BIT(11)
#define FLAGS_ONE BIT(1)
#define FLAGS_TF BIT(8)
#define FLAGS_IF BIT(9)
#define FLAGS_RF BIT(16)
#define DR6_RESET 0xffff0ff0UL
#define DR6_STEP BIT(14)
#define DR7_RESET 0x400UL
#define PAT_RESET 0x0007040600070406UL

#define MSR_APIC_BASE 0x1b
#define MSR_FEATURE_CONTROL 0x3a
#define FEATURE_CONTROL_LOCKED BIT(0)
#define MSR_PAT 0x277
#define MSR_EFER 0xc0000080
#define MSR_FS_BASE 0xc0000100

#define CACHE_LINE 64

struct cpuid {
	uint32_t eax, ebx, ecx, edx;
};

/* The operand of `lgdt` and its kin. */
struct __attribute__((packed)) table_register {
	uint16_t limit;
	uint64_t base;
};

static inline struct cpuid cpuid(uint32_t leaf, uint32_t subleaf)
{
	struct cpuid out;

	__cpuid_count(leaf, subleaf, out.eax, out.ebx, out.ecx, out.edx);
	return out;
}

static inline bool in_virtual_machine(void)
{
	return cpuid(1, 0).ecx & BIT(31);
}

static inline _Noreturn void halt_for_ever(void)
{
	for (;;)
		__asm__ volatile("cli; hlt");
}

static inline uint64_t read_msr(uint32_t msr)
{
	uint32_t low;
	uint32_t high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (uint64_t)high << 32 | low;
}

static inline void write_msr(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr" : : "c"(msr), "a"((uint32_t)value), "d"(value >> 32) : "memory");
}

/* The operand of `wrmsr` and `xsetbv`. */
static inline uint64_t edx_eax(const struct mb_registers *registers)
{
	return registers->rdx << 32 | (uint32_t)registers->rax;
}

/* These return false where the instruction faults. They are in traps.S. */
bool try_read_msr(uint32_t msr, uint64_t *value);
bool try_write_msr(uint32_t msr, uint64_t value);
bool try_write_xcr(uint32_t number, uint64_t value);

#define READ_REGISTER(name) \
	({ \
		uint64_t value_; \
		__asm__ volatile("mov %%" #name ", %0" : "=r"(value_)); \
		value_; \
	})
#define WRITE_REGISTER(name, value) \
	__asm__ volatile("mov %0, %%" #name : : "r"((uint64_t)(value)) : "memory")

static inline uint64_t read_tsc(void)
{
	return __builtin_ia32_rdtsc();
}

static inline void relax(void)
{
	__asm__ volatile("pause" : : : "memory");
}

/* `size` is 1, 2 or 4. */
static inline uint32_t port_read(uint16_t port, unsigned size)
{
	return size == 1 ? inb(port) : size == 2 ? inw(port) : inl(port);
}

static inline void port_write(uint16_t port, unsigned size, uint32_t value)
{
	if (size == 1)
		outb(value, port);
	else if (size == 2)
		outw(value, port);
	else
		outl(value, port);
}

/* Write the cache lines of these bytes to RAM, and drop them. */
static inline void cache_flush(const void *start, size_t size)
{
	for (size_t done = 0; done < size; done += CACHE_LINE)
		__asm__ volatile("clflush (%0)" : : "r"((const char *)start + done) : "memory");
	__asm__ volatile("mfence" : : : "memory");
}

static inline void cache_flush_all(void)
{
	__asm__ volatile("wbinvd" : : : "memory");
}

static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

#endif
