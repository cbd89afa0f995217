# The SDK's headers, which the package carries.

SDK_HEADERS := $(patsubst runtime/sdk/%,$(NATIVE)/include/%,$(wildcard runtime/sdk/*.h))
NATIVE_PARTS += $(SDK_HEADERS)
$(SDK_HEADERS): $(NATIVE)/include/%: runtime/sdk/%
	@install -D -m 644 $< $@
