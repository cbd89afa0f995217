TEST_PACKAGES += libssl-dev

.PHONY: bench

## bench      measure speed and memory against the targets: [ONLY=GROUP]
bench: test-setup
	@.ci/install-packages bubblewrap runsc
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	@$(BIN)/python -m conformance.bench $(BUILD)/reports/bench.json $(ONLY)
