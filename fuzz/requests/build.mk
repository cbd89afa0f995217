FUZZ_CAMPAIGNS += fuzz-requests
.PHONY: fuzz-requests

## fuzz-requests  send both brokers hostile requests: [DURATION=SECONDS] [SEED=N]
fuzz-requests: setup
	@$(MAKE) -s -j2 $(RELAY_BROKER)
	@BUILD=$(BUILD) $(SUITE_PYTHON) -m fuzz.requests $(FUZZ_OPTIONS)
