/* The order of a boot, on the first CPU. */

#include "boot.h"
#include "x86/apic.h"
#include "x86/clock.h"
#include "x86/iommu/iommu.h"
#include "x86/memory.h"
#include "x86/miee.h"
#include "x86/os.h"
#include "x86/tpm/tpm.h"

/* RDRAND is a generator that is reseeded at least once in 1,022 words: this many span a reseed. */
#define WORDS_PER_RESEED 1024
#define RANDOM_TRIES 100

void boot_set_command_line(struct loaded *loaded, const char *text, size_t size)
{
	for (size_t i = 0; i < size && text[i] && text[i] != '\n' && text[i] != '\r'; i++) {
		if (i == COMMAND_LINE_SIZE - 1)
			panic("the command line has more than %lu characters", i);
		loaded->command_line[i] = text[i];
	}
}

static void require(bool present, const char *feature)
{
	if (!present)
		panic("the CPU lacks %s", feature);
}

static void check_cpu(void)
{
	vendor = vmx_vendor.present() ? &vmx_vendor : &svm_vendor;
	require(vendor->present(), "SVM and VMX, or the firmware hides them");
	require(cpuid(CPUID_EXTENDED, 0).edx & BIT(20), "the no-execute bit");
	require(cpuid(CPUID_EXTENDED, 0).edx & BIT(26), "1 GiB pages");
	require(cpuid(1, 0).ecx & BIT(26), "XSAVE");
	require(cpuid(1, 0).ecx & BIT(30), "RDRAND");
	if (READ_REGISTER(cr4) & CR4_LA57)
		panic("the firmware uses five levels of paging; switch that off in its settings");
}

static uint64_t random_word(void)
{
	for (unsigned tries = 0; tries < RANDOM_TRIES; tries++) {
		uint64_t word;
		bool valid;

		__asm__ volatile("rdrand %0" : "=r"(word), "=@ccc"(valid));
		/* Some faulty CPUs claim success, with every bit set. */
		if (valid && word != UINT64_MAX)
			return word;
	}
	panic("RDRAND gives no random numbers");
}

static void boot_core(struct core_boot *boot)
{
	uint64_t seed[CORE_SEED_SIZE / sizeof(uint64_t)] = { 0 };

	for (size_t i = 0; i < COUNT(seed) * WORDS_PER_RESEED; i++)
		seed[i / WORDS_PER_RESEED] ^= random_word();
	boot->seed = (const uint8_t *)seed;
	core_boot(boot);
	boot->seed = NULL;
	memset(seed, 0, sizeof(seed));
	__asm__ volatile("" : : "r"(seed) : "memory");
}

/* On the CPU's own stack, which is wiped before a restart. */
static _Noreturn void start_os(struct cpu *cpu)
{
	struct core_boot boot = { .features = MB_FEATURE_HIDES_FROM_OS };
	const char *iommu;

	tpm_lock_out();
	memory_divide(iommu_find(), &boot);
	iommu = iommu_enable();
	if (iommu)
		boot.features |= MB_FEATURE_HIDES_FROM_DMA;
	else
		console_say("no IOMMU: devices can read and change all memory");
	boot.features |= console_boot(COM3) ? MB_FEATURE_CONSOLE : 0;
	tpm_lend_root(&boot);
	boot_core(&boot);
	linux_start(cpu);
	console_say("starting Linux under %s; CPUs: %lu; DMA protection: %s", vendor->name,
		    (uint64_t)cpu_count, iommu ? iommu : "none");
	os_run(cpu);
}

void boot_machine(const struct loaded *loaded)
{
	check_cpu();
	memory_boot();
	write_msr(MSR_EFER, read_msr(MSR_EFER) | EFER_NXE);
	WRITE_REGISTER(cr3, tables_root(&host_tables));

	acpi_boot(loaded->acpi_pointer);
	acpi_take_power();
	clock_boot();
	miee_boot();
	smp_boot_first();
	apic_boot();
	pci_boot();
	power_boot();
	ports_boot();
	vendor->boot();
	smp_boot_others();
	linux_load(loaded);
	cpu_switch_stack(cpus, cpus->stack + CPU_STACK_SIZE, start_os);
}
