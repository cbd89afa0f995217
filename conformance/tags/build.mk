# The very objects in which the monitor and the runtime check tags, under a single-stepper.

TAGS_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -Ihv-native
TAGS_SOURCES := $(addprefix conformance/tags/,trace.c monitor.c)
TAGS_RUNTIME_CFLAGS := $(COMMON_CFLAGS) -Iruntime/service -ffreestanding
TEST_PARTS += $(BUILD)/conformance/trace-tags

$(eval $(call compile,tags,$(TAGS_SOURCES),$(TAGS_CFLAGS)))
$(eval $(call tidy,tags,$(TAGS_SOURCES),$(TAGS_CFLAGS)))
$(eval $(call compile,tags-runtime,conformance/tags/runtime.c,$(TAGS_RUNTIME_CFLAGS)))
$(eval $(call tidy,tags-runtime,conformance/tags/runtime.c,$(TAGS_RUNTIME_CFLAGS)))

$(BUILD)/conformance/trace-tags: $(call objects,tags,$(TAGS_SOURCES)) \
		$(call objects,tags-runtime,conformance/tags/runtime.c) \
		$(call objects,kvm,hv-native/core/crypto.c) \
		$(call objects,service,$(addprefix runtime/service/,protected/cipher.c core/bytes.c))
	@mkdir -p $(@D)
	@$(CC) -no-pie -Wl,--gc-sections,-z,now $^ -l:libbearssl.a -o $@
