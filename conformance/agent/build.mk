# The agents of the targets that run in a process of this machine.

LOCAL_CFLAGS := $(AGENT_CFLAGS) -Ihv-native -g -pthread
LOCAL_SOURCES := $(AGENT_SOURCES) conformance/agent/simulated_os.c
HOST_AGENT_SOURCES := $(LOCAL_SOURCES) $(addprefix conformance/agent/,host.c host_puppet.c host_race.c)
KVM_AGENT_SOURCES := $(LOCAL_SOURCES) conformance/agent/kvm.c
LOCAL_AGENT_SOURCES := $(sort $(HOST_AGENT_SOURCES) $(KVM_AGENT_SOURCES))

$(eval $(call compile,agent,$(LOCAL_AGENT_SOURCES),$(LOCAL_CFLAGS)))
$(eval $(call tidy,agent,$(LOCAL_AGENT_SOURCES),$(LOCAL_CFLAGS)))
$(eval $(call compile,agent-sanitized,$(HOST_AGENT_SOURCES),$(LOCAL_CFLAGS) $(SANITIZE)))
$(call objects,agent,$(LOCAL_AGENT_SOURCES)) $(call objects,agent-sanitized,$(HOST_AGENT_SOURCES)): \
	| $(AGENT_HEADERS)

$(BUILD)/conformance/agent-host: $(call objects,agent-sanitized,$(HOST_AGENT_SOURCES)) $(HOST_LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(SANITIZE) -pthread $^ -lbearssl -o $@

$(BUILD)/conformance/agent-kvm: $(call objects,agent,$(KVM_AGENT_SOURCES)) $(KVM_OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -pthread $^ -lbearssl -o $@

# All of `host` but the core, for builds that bring a core of their own.
$(BUILD)/conformance/coreless.a: $(call objects,agent,$(HOST_AGENT_SOURCES) $(HOST_SOURCES))
$(BUILD)/conformance/core.a: $(call objects,agent,$(CORE_SOURCES))
$(BUILD)/conformance/core.a $(BUILD)/conformance/coreless.a:
	@mkdir -p $(@D)
	@rm -f $@
	@ar rcs $@ $^
-include $(patsubst %.o,%.d,$(call objects,agent,$(HOST_SOURCES) $(CORE_SOURCES)))

# Unoptimized, so that every branch in the source is one that gcov counts.
$(eval $(call compile,coverage,$(CORE_SOURCES),$(HOST_CFLAGS) -O0 --coverage))
$(BUILD)/conformance/agent-coverage: $(call objects,coverage,$(CORE_SOURCES)) \
		$(BUILD)/conformance/coreless.a
	@$(CC) --coverage -pthread $^ -lbearssl -o $@

TEST_PARTS += $(addprefix $(BUILD)/conformance/,agent-host agent-kvm agent-coverage core.a)
