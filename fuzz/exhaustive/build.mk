.PHONY: exhaust

## exhaust    every state of a small machine: [MONITOR=FILE.py] [ONLY=SCOPE] [QUICK=1]
exhaust: setup
	@$(BIN)/python -m fuzz.exhaustive $(if $(MONITOR),--monitor '$(MONITOR)') \
		$(if $(ONLY),--only '$(ONLY)') $(if $(QUICK),--quick)
