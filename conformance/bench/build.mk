.PHONY: bench

## bench      measure speed and memory against the targets: [ONLY=GROUP]
bench: setup
	@$(BIN)/python -m conformance.bench $(BUILD)/reports/bench.json $(ONLY)
