# The hypervisor: one image for both vendors and both kinds of firmware.

X86_SOURCES := $(filter-out $(wildcard hv-native/x86/test_* hv-native/x86/*/test_*), \
	$(wildcard hv-native/x86/*.[cS] hv-native/x86/*/*.[cS]))
# A guest's vector registers are live in the host, and an exception uses the host's own stack.
X86_CFLAGS := $(COMMON_CFLAGS) -Ihv-native -fpie -mgeneral-regs-only -mno-red-zone \
	-fno-stack-protector -fcf-protection=none -fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE \
	--param=min-pagesize=0 -Wa,--noexecstack
X86_OBJECTS := $(call objects,x86,$(CORE_SOURCES) $(X86_SOURCES))

$(eval $(call compile,x86,$(CORE_SOURCES) $(X86_SOURCES),$(X86_CFLAGS)))
$(eval $(call tidy,x86,$(X86_SOURCES),$(X86_CFLAGS)))

# Like the KVM port, it needs BearSSL.
ifneq ($(filter %/broker-kvm,$(NATIVE_PARTS)),)
NATIVE_PARTS += $(NATIVE)/hypervisor
endif

# $(call link_hypervisor,OUTPUT,MORE OBJECTS AND OPTIONS)
X86_LAYOUT := hv-native/x86/boot/image.ld
link_hypervisor = $(CC) -nostdlib -static-pie $(X86_OBJECTS) $(2) -l:libbearssl.a -o $(1) \
	-Wl,-T,$(X86_LAYOUT),--build-id=none,-z,text,-z,norelro,--gc-sections

$(BUILD)/hypervisor.elf: $(X86_LAYOUT) $(X86_OBJECTS)
	@$(call link_hypervisor,$@)

$(NATIVE)/hypervisor: $(BUILD)/hypervisor.elf
	@mkdir -p $(@D)
	@objcopy -O binary $< $@.new && mv $@.new $@

TEST_PACKAGES += mtools

# The parts that touch no hardware, for tests on the host. Undefined behaviour traps.
X86_PURE_SOURCES := $(addprefix hv-native/x86/,acpi.c instruction.c library.S map.c tables.c \
	svm/exits.c test_shim.c)
X86_PURE_CFLAGS := $(COMMON_CFLAGS) -Ihv-native -fpic -fsanitize=undefined \
	-fsanitize-undefined-trap-on-error -Wa,--noexecstack
$(eval $(call compile,x86-pure,$(X86_PURE_SOURCES),$(X86_PURE_CFLAGS)))
$(eval $(call tidy,x86-pure,hv-native/x86/test_shim.c,$(X86_PURE_CFLAGS)))

TEST_PARTS += $(BUILD)/monitor-tests/x86-parts.so
$(BUILD)/monitor-tests/x86-parts.so: $(call objects,x86-pure,$(X86_PURE_SOURCES))
	@mkdir -p $(@D)
	@$(CC) -shared -Wl,-Bsymbolic $^ -o $@

.PHONY: sloc
## sloc       count the trusted code, by part
sloc: setup
	@$(BIN)/python -m conformance.sloc
