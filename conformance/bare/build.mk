# The bare kernel. Of musl it takes the string functions, setjmp and vsnprintf.

BARE_OWN_SOURCES := $(addprefix conformance/bare/,agent.c cpus.c post.c start.S)
BARE_SOURCES := $(BARE_OWN_SOURCES) $(filter-out %/link.c,$(AGENT_SOURCES)) \
	conformance/agent/simulated_os.c conformance/guest/desks.c conformance/guest/hypercall.S \
	hv-native/host/os_tables.c runtime/guest/pio_disk.c
BARE_CFLAGS := $(AGENT_CFLAGS) -Ihv-native -Iruntime -fno-pie -fno-stack-protector \
	-fcf-protection=none --param=min-pagesize=0
BARE_KERNEL := $(BUILD)/conformance/bare-kernel

$(eval $(call compile,bare,$(BARE_SOURCES),$(BARE_CFLAGS),musl-gcc))
$(eval $(call tidy,bare,$(BARE_OWN_SOURCES),$(BARE_CFLAGS)))
$(call objects,bare,$(BARE_SOURCES)): | $(AGENT_HEADERS) $(BUILD)/include/guest/wire.h
$(AGENT_HEADERS): conformance/bare/post.py

$(BARE_KERNEL).elf: conformance/bare/kernel.ld $(call objects,bare,$(BARE_SOURCES))
	@mkdir -p $(@D)
	@musl-gcc -static -nostartfiles -Wl,-T,$<,--build-id=none,--no-warn-rwx-segments \
		$(filter %.o,$^) -o $@
$(BARE_KERNEL): $(BARE_KERNEL).elf
	@objcopy -O binary $< $@

# The hypervisor's own objects, with stand-ins for these functions.
STOOD_IN_FOR := platform_clock_ns clock_tsc_at core_miee_timer core_miee_interrupt console_boot \
	platform_console_put platform_console_get
STAND_INS := $(call objects,stand-ins,conformance/bare/stand_ins.c)
STAND_IN_HYPERVISOR := $(BUILD)/conformance/hypervisor-stand-ins

$(eval $(call compile,stand-ins,conformance/bare/stand_ins.c,$$(X86_CFLAGS) -Iconformance))
$(eval $(call tidy,stand-ins,conformance/bare/stand_ins.c,$(BARE_CFLAGS)))
$(STAND_INS): | $(AGENT_HEADERS)

$(STAND_IN_HYPERVISOR): $(STAND_INS) $(BUILD)/hypervisor.elf
	@mkdir -p $(@D)
	@$(call link_hypervisor,$@.elf,$< $(STOOD_IN_FOR:%=-Wl,--wrap=%))
	@objcopy -O binary $@.elf $@

BARE_PARTS := $(BARE_KERNEL) $(STAND_IN_HYPERVISOR)
TEST_PARTS += $(BARE_PARTS)
CONFORM_PARTS_svm += $(BARE_PARTS)
CONFORM_PARTS_vmx += $(BARE_PARTS)
CONFORM_PACKAGES_svm := musl-tools swtpm mtools
CONFORM_PACKAGES_vmx := musl-tools bochs bochs-term bochsbios vgabios zstd
