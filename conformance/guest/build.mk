# The conformance agent for a Linux guest, and the programs of the tests in it.

IN_GUEST_AGENT := $(addprefix conformance/guest/,agent.c workers.c debug_watch.c desks.c hypercall.S)
IN_GUEST_SOURCES := $(IN_GUEST_AGENT) $(addprefix conformance/guest/,edu.c holder.c spy.c)
IN_GUEST_CFLAGS := $(AGENT_CFLAGS) -Iruntime -pthread
IN_GUEST_PARTS := $(addprefix $(BUILD)/conformance/,agent-guest guest-holder guest-spy)
in_guest = $(call objects,in-guest,$(1)) $(BUILD)/guest/runtime/guest/monitor.o

$(eval $(call compile,in-guest,$(IN_GUEST_SOURCES) $(AGENT_SOURCES),$(IN_GUEST_CFLAGS)))
$(eval $(call tidy,in-guest,$(IN_GUEST_SOURCES),$(IN_GUEST_CFLAGS)))
$(call objects,in-guest,$(IN_GUEST_SOURCES) $(AGENT_SOURCES)): | $(AGENT_HEADERS)

$(BUILD)/conformance/agent-guest: \
	$(call in_guest,$(IN_GUEST_AGENT) $(AGENT_SOURCES) conformance/guest/edu.c)
$(BUILD)/conformance/guest-spy: $(call in_guest,conformance/guest/spy.c conformance/guest/edu.c)
$(BUILD)/conformance/guest-holder: $(call objects,in-guest,conformance/guest/holder.c)
$(IN_GUEST_PARTS):
	@mkdir -p $(@D)
	@$(CC) -static -pthread $^ -o $@

TEST_PARTS += $(IN_GUEST_PARTS)
BENCHES := $(basename $(notdir $(wildcard conformance/guest/benches/[a-z]*.py)))
$(foreach bench,$(BENCHES), \
	$(eval CONFORM_PARTS_$(bench) += native $(BUILD)/conformance/agent-guest))

.PHONY: soak
## soak       1,000 runs in a row in one guest must leak nothing: [TARGET=NAME]
soak: test-setup
	MINIBOX_SOAK_RUNS=1000 $(BIN)/pytest -q -rP --timeout=0 conformance/guest/test_leaks.py \
		$(if $(filter command line,$(origin TARGET)),-k '$(TARGET)')
