# What `minibox module build` links into a module. Its bytes are part of the module's identity.

MODULE_OWN := $(sort $(wildcard runtime/module/*.[cS]))
MODULE_CORE := $(filter-out %/sdk.c,$(MODULE_OWN)) runtime/service/core/bytes.c
MODULE_SDK := runtime/module/sdk.c $(addprefix runtime/service/attest/,sdk.c utpm.c)
# No canary, since this very code sets it up.
MODULE_CFLAGS := $(COMMON_CFLAGS) -Iruntime/sdk -Iruntime/service -ffreestanding -fno-pie \
	-fno-stack-protector -fstack-clash-protection -fcf-protection=none -U_FORTIFY_SOURCE \
	-fno-asynchronous-unwind-tables -fno-strict-aliasing -ffunction-sections -fdata-sections
# A module may bring its own of these. The runtime's other names are local, or start with minibox_.
MODULE_C_LIBRARY := malloc calloc realloc free abort mem* str* explicit_bzero __*

$(eval $(call compile,module,$(MODULE_CORE) $(MODULE_SDK),$(MODULE_CFLAGS) -fno-tree-loop-distribute-patterns))
$(eval $(call tidy,module,$(MODULE_OWN),$(MODULE_CFLAGS)))

NATIVE_PARTS += $(NATIVE)/module/link.ld $(NATIVE)/module/runtime.a

$(NATIVE)/module/link.ld: runtime/module/link.ld $(HEADERS)
	@mkdir -p $(@D)
	@$(CC) -E -P -x assembler-with-cpp -I$(BUILD)/include $< -o $@

$(BUILD)/module/core.o: $(call objects,module,$(MODULE_CORE))
	@$(CC) -r -nostdlib $^ -o $@
	@objcopy --wildcard -G 'minibox_*' -G mb_hypercall \
		$(foreach name,$(MODULE_C_LIBRARY),-G '$(name)' -W '$(name)') $@

$(BUILD)/module/sdk.o: $(call objects,module,$(MODULE_SDK))
	@$(CC) -r -nostdlib -Wl,--gc-sections,-u,minibox_call $^ -o $@
	@objcopy --strip-unneeded -G minibox_call $@

$(NATIVE)/module/runtime.a: $(BUILD)/module/core.o $(BUILD)/module/sdk.o
	@mkdir -p $(@D)
	@rm -f $@.new && ar qcsD $@.new $^ && mv $@.new $@
