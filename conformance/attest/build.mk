TEST_PACKAGES += swtpm tpm2-tools libtss2-tcti-swtpm0

.PHONY: tpm

## tpm        every case of the measured boot
tpm: test-setup
	$(BIN)/pytest -q conformance/attest/test_tpm.py conformance/attest/test_tpm_matrix.py
