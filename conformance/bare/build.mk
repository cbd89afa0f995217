# The bare kernel. Of musl it takes the string functions, setjmp and vsnprintf.

BARE_OWN_SOURCES := $(wildcard conformance/bare/*.[cS])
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

TEST_PARTS += $(BARE_KERNEL)
CONFORM_PARTS_svm += $(BARE_KERNEL)
CONFORM_PARTS_vmx += $(BARE_KERNEL)
CONFORM_PACKAGES_svm := musl-tools swtpm mtools
CONFORM_PACKAGES_vmx := musl-tools bochs bochs-term bochsbios vgabios zstd
