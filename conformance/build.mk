# The conformance suite. A target's agent is AGENT_SOURCES and one main().

AGENT_SOURCES := $(addprefix conformance/agent/,calls.c link.c player.c)
AGENT_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -Iconformance
AGENT_HEADERS := $(BUILD)/include/conformance/.stamp
PUPPET := $(BUILD)/conformance/puppet.bin

$(AGENT_HEADERS): $(addprefix conformance/,wire.py generate.py puppet/layout.py) $(HEADERS)
	@PYTHONPATH=reference-py $(PYTHON) -m conformance.generate $(@D)
	@touch $@
$(BUILD)/include/conformance/%.h: $(AGENT_HEADERS) ;

$(eval $(call compile,puppet,conformance/puppet/puppet.S,$(AGENT_CFLAGS)))
$(BUILD)/puppet/conformance/puppet/puppet.o: | $(AGENT_HEADERS)
$(PUPPET): $(BUILD)/puppet/conformance/puppet/puppet.o
	@mkdir -p $(@D)
	@objcopy -O binary -j .text $< $@

TEST_PARTS += $(PUPPET)

# What must be built before a target is opened.
CONFORM_PARTS_model := native
CONFORM_PARTS_host := $(BUILD)/conformance/agent-host
CONFORM_PARTS_kvm := $(BUILD)/conformance/agent-kvm

TARGET ?= host
TARGET_KIND = $(firstword $(subst :, ,$(TARGET)))
SUITE_PYTHON = MINIBOX_BUILD=$(BUILD) $(BIN)/python

.PHONY: conform coverage target-parts

## conform    hold a monitor to the model: TARGET=NAME [SCENARIO=FILE] [ONLY=PATTERN]
conform: target-parts
	@$(SUITE_PYTHON) -m conformance run '$(TARGET)' $(if $(SCENARIO),--scenario '$(SCENARIO)') \
		$(if $(ONLY),--only '$(ONLY)')

## coverage   the branches of the C core that the conformance suite takes; fails below 95%
coverage: target-parts
	@$(MAKE) -s -j2 $(BUILD)/conformance/agent-coverage
	@$(SUITE_PYTHON) -m conformance coverage

target-parts:
	@.ci/install-packages $(PACKAGES) $(CONFORM_PACKAGES_$(TARGET_KIND))
	@$(MAKE) -s -j2 $(VENV)/.stamp $(PUPPET) $(CONFORM_PARTS_$(TARGET_KIND))
