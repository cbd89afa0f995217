# The C brokers with a tap on their replies, and the program that checks what reaches it.

TAP_OBJECT := $(call objects,tap,fuzz/replies/tap.c)
TAP_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -Iruntime/broker
CANARY_SOURCES := $(wildcard fuzz/replies/canary/*.c)
CANARY_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE
REPLIES_PARTS := $(addprefix $(BUILD)/conformance/,canary tapped-kvm tapped-guest)
TEST_PARTS += $(REPLIES_PARTS)

$(eval $(call compile,tap,fuzz/replies/tap.c,$(TAP_CFLAGS)))
$(eval $(call tidy,tap,fuzz/replies/tap.c,$(TAP_CFLAGS)))
# musl makes a small image, which an emulated monitor measures quickly.
$(eval $(call compile,canary,$(CANARY_SOURCES),$(CANARY_CFLAGS),musl-gcc))
$(eval $(call tidy,canary,$(CANARY_SOURCES),$(CANARY_CFLAGS)))

$(BUILD)/conformance/canary: $(call objects,canary,$(CANARY_SOURCES))
	@mkdir -p $(@D)
	@musl-gcc -static $^ -o $@

# Later files define these lists.
.SECONDEXPANSION:
$(BUILD)/conformance/tapped-kvm: $$(KVM_BROKER_OBJECTS)
$(BUILD)/conformance/tapped-guest: $$(GUEST_BROKER_OBJECTS)
$(BUILD)/conformance/tapped-kvm $(BUILD)/conformance/tapped-guest: $(TAP_OBJECT)
	@mkdir -p $(@D)
	@$(CC) -static -pthread -s -Wl,--wrap=session_serve $^ -lbearssl -o $@

FUZZ_CAMPAIGNS += fuzz-replies
.PHONY: fuzz-replies

## fuzz-replies  lie to real programs: [BACKEND=NAME] [PROGRAM=NAME] [LIES=N] [DURATION=SECONDS] [SEED=N]
fuzz-replies: setup
	@.ci/install-packages musl-tools libsqlite3-dev
	@$(MAKE) -s -j2 $(REPLIES_PARTS)
	@$(SUITE_PYTHON) -m fuzz.replies $(FUZZ_OPTIONS) $(if $(LIES),--lies '$(LIES)') \
		$(if $(PROGRAM),--program '$(PROGRAM)') \
		$(if $(filter command line,$(origin BACKEND)),--backend '$(BACKEND)')
