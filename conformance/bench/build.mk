TEST_PACKAGES += libssl-dev
TEST_PARTS += $(BUILD)/bench-meter

$(eval $(call compile,meter,conformance/bench/meter.c,$(COMMON_CFLAGS)))
$(eval $(call tidy,meter,conformance/bench/meter.c,$(COMMON_CFLAGS)))

$(BUILD)/bench-meter: $(call objects,meter,conformance/bench/meter.c)
	@$(CC) -static $^ -o $@

.PHONY: bench

## bench      measure speed and memory against the targets: [ONLY=GROUP]
bench: test-setup
	@.ci/install-packages bubblewrap runsc
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	@$(BIN)/python -m conformance.bench $(BUILD)/reports/bench.json $(ONLY)
