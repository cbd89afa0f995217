# For the tests of a dedicated core: two programs, a broker with a thread that spoils its ring, and
# the listener alone.

RING_PROGRAMS := $(addprefix conformance/ring/,rogue.c wary.c)
RING_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE
RING_PARTS := $(addprefix $(BUILD)/conformance/ring-,rogue wary scribbled-kvm closing)
TEST_PARTS += $(RING_PARTS)

$(eval $(call compile,ring,$(RING_PROGRAMS),$(RING_CFLAGS),musl-gcc))
$(eval $(call tidy,ring,$(RING_PROGRAMS),$(RING_CFLAGS)))
RING_BESIDE_BROKER := $(addprefix conformance/ring/,scribbler.c closing.c)
$(eval $(call compile,scribbler,$(RING_BESIDE_BROKER),$(RING_CFLAGS) -Iruntime))
$(eval $(call tidy,scribbler,$(RING_BESIDE_BROKER),$(RING_CFLAGS) -Iruntime))

$(BUILD)/conformance/ring-rogue $(BUILD)/conformance/ring-wary: $(BUILD)/conformance/ring-%: \
		$(BUILD)/ring/conformance/ring/%.o
	@mkdir -p $(@D)
	@musl-gcc -static $^ -o $@

$(BUILD)/conformance/ring-closing: $(call objects,scribbler,conformance/ring/closing.c) \
		$(call objects,broker,runtime/broker/dedicated.c runtime/broker/errors.c)
	@mkdir -p $(@D)
	@$(CC) -pthread $^ -o $@

# A later file defines the list.
.SECONDEXPANSION:
$(BUILD)/conformance/ring-scribbled-kvm: $$(KVM_BROKER_OBJECTS) \
		$(call objects,scribbler,conformance/ring/scribbler.c)
	@mkdir -p $(@D)
	@$(CC) -static -pthread -s -Wl,--wrap=ring_open,--wrap=transport_close $^ -lbearssl -o $@

.PHONY: ring-parts
ring-parts: $(RING_PARTS) $$(RELAY_BROKER) native
	@:
