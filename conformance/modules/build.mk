# A host that goes below the library's own checks. LIBRARY_NATIVE is not defined until a later file.

INTRUDER_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -Iruntime -Iruntime/sdk
$(eval $(call compile,intruder,conformance/modules/intruder.c,$(INTRUDER_CFLAGS)))
$(eval $(call tidy,intruder,conformance/modules/intruder.c,$(INTRUDER_CFLAGS)))

TEST_PARTS += $(BUILD)/conformance/module-intruder
.SECONDEXPANSION:
$(BUILD)/conformance/module-intruder: $(call objects,intruder,conformance/modules/intruder.c) \
		$$(call objects,library,$$(LIBRARY_NATIVE))
	@mkdir -p $(@D)
	@$(CC) -static -s $^ -o $@
