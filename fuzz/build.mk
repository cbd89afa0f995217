# Each Hypothesis campaign is a target that adds itself to FUZZ_CAMPAIGNS. It passes FUZZ_OPTIONS
# on, ends with a line that says what it covered, and fails if it found something.

FUZZ_CAMPAIGNS += fuzz-hypercalls
FUZZ_OPTIONS = $(if $(DURATION),--duration '$(DURATION)') $(if $(SEED),--seed '$(SEED)')

.PHONY: fuzz fuzz-hypercalls

## fuzz       every Hypothesis campaign, for a minute each: [DURATION=SECONDS] [SEED=N]
## fuzz       one monitor against the model: TARGET=NAME [DURATION=SECONDS] [STEPS=N] [SEED=N]
fuzz:
	@$(MAKE) -k -j1 $(if $(filter file,$(origin TARGET)),$(FUZZ_CAMPAIGNS),fuzz-hypercalls)

fuzz-hypercalls: target-parts
	@$(SUITE_PYTHON) -m fuzz '$(TARGET)' $(FUZZ_OPTIONS) $(if $(STEPS),--steps '$(STEPS)')
