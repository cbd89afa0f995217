.PHONY: transactions

## transactions  their long tests: 200,000 random file calls, and protected folders in guests
transactions: test-setup
	MINIBOX_THOROUGH=1 $(BIN)/pytest -n 2 -q --timeout=0 conformance/transactions
