# For the tests of a dedicated core: two programs, and a broker with a thread that spoils its ring.

RING_PROGRAMS := $(addprefix conformance/ring/,rogue.c wary.c)
RING_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE
RING_PARTS := $(addprefix $(BUILD)/conformance/ring-,rogue wary scribbled-kvm)
TEST_PARTS += $(RING_PARTS)

$(eval $(call compile,ring,$(RING_PROGRAMS),$(RING_CFLAGS),musl-gcc))
$(eval $(call tidy,ring,$(RING_PROGRAMS),$(RING_CFLAGS)))
$(eval $(call compile,scribbler,conformance/ring/scribbler.c,$(RING_CFLAGS)))
$(eval $(call tidy,scribbler,conformance/ring/scribbler.c,$(RING_CFLAGS)))

$(BUILD)/conformance/ring-rogue $(BUILD)/conformance/ring-wary: $(BUILD)/conformance/ring-%: \
		$(BUILD)/ring/conformance/ring/%.o
	@mkdir -p $(@D)
	@musl-gcc -static $^ -o $@

# A later file defines the list.
.SECONDEXPANSION:
$(BUILD)/conformance/ring-scribbled-kvm: $$(KVM_BROKER_OBJECTS) \
		$(call objects,scribbler,conformance/ring/scribbler.c)
	@mkdir -p $(@D)
	@$(CC) -static -pthread -s -Wl,--wrap=ring_open,--wrap=transport_close $^ -lbearssl -o $@

.PHONY: ring-parts
ring-parts: $(RING_PARTS) $$(RELAY_BROKER) native
	@:
