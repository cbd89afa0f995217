.PHONY: mutants

## mutants    put single faults into a copy, and see the tests fail: [ONLY=PATTERN]
mutants: setup
	@.ci/install-packages $(TEST_PACKAGES)
	@$(BIN)/python -m fuzz.mutants $(if $(ONLY),--only '$(ONLY)')
