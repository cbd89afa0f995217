# libFuzzer targets: each is the real sources of one parser, under ASan and UBSan.

TEST_PACKAGES += clang libclang-rt-dev

PARSER_SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fprofile-instr-generate
PARSER_CFLAGS := $(COMMON_CFLAGS) -O1 -gline-tables-only -fno-pie -ffunction-sections -Ifuzz/parsers
PARSER_INSTRUMENT := $(PARSER_SANITIZE) -fsanitize=fuzzer-no-link -fcoverage-mapping

# The objects that are named `fresh-*` get their first state back before each input.
PARSER_HARNESS := fuzz/parsers/harness.c
$(eval $(call compile,parsers/harness,$(PARSER_HARNESS),$(PARSER_CFLAGS) -D_GNU_SOURCE $(PARSER_SANITIZE),clang))
$(eval $(call tidy,parsers/harness,$(PARSER_HARNESS),$(PARSER_CFLAGS) -D_GNU_SOURCE))

# $(call parser_objects,NAME,SOURCES,FLAGS)
define parser_objects
$(call compile,parsers/$(1),$(2),$(PARSER_CFLAGS) $(3) $(PARSER_INSTRUMENT),clang)
$(call tidy,parsers/$(1),$(filter fuzz/%,$(2)),$(PARSER_CFLAGS) $(3))
endef

# $(call parser,NAME,OBJECTS,LINK FLAGS). Where two objects define a name, the first one's counts.
define parser
PARSER_TARGETS += $(BUILD)/parsers/$(1)
$(BUILD)/parsers/$(1): $(call objects,parsers/harness,$(PARSER_HARNESS)) $(2) fuzz/parsers/fresh.ld
	@clang -no-pie $(PARSER_SANITIZE) -fsanitize=fuzzer \
		-Wl,-T,fuzz/parsers/fresh.ld,--gc-sections,-z,start-stop-gc,-z,muldefs \
		$$(filter %.o %.a,$$^) $(3) -l:libbearssl.a -o $$@
endef
wrapping = $(addprefix -Xlinker --wrap=,$(1))

ACPI_FUZZED := fuzz/parsers/acpi.c $(addprefix hv-native/x86/,acpi.c pci.c) $(wildcard hv-native/x86/iommu/*.c)
TPM_FUZZED := fuzz/parsers/tpm.c $(addprefix hv-native/x86/tpm/,commands.c response.c tpm.c)
$(eval $(call parser_objects,fresh-x86,$(ACPI_FUZZED) $(TPM_FUZZED),-Ihv-native))
$(eval $(call parser,acpi,$(call objects,parsers/fresh-x86,$(ACPI_FUZZED)),$(call wrapping,acpi_field)))
$(eval $(call parser,tpm,$(call objects,parsers/fresh-x86,$(TPM_FUZZED))))

# The rest of the core and its host-test port come from an ordinary build.
CORE_FUZZED := $(addprefix hv-native/core/,anchor_table.c anchors.c crypto.c utpm.c)
CORE_AROUND = $(call objects,parsers/core,$(CORE_FUZZED)) $(call objects,kvm,$(filter-out \
	$(CORE_FUZZED),$(wildcard hv-native/core/*.c)) $(filter-out hv-native/host/test_%,$(wildcard \
	hv-native/host/*.c)) hv-native/host/test_rig.c hv-native/host/test_rig_host.c)
$(eval $(call parser_objects,core,$(CORE_FUZZED) fuzz/parsers/blobs.c fuzz/parsers/anchors.c,-Ihv-native))
$(eval $(call parser,blobs,$(call objects,parsers/core,fuzz/parsers/blobs.c) $(CORE_AROUND), \
	$(call wrapping,br_gcm_check_tag)))
$(eval $(call parser,anchors,$(call objects,parsers/core,fuzz/parsers/anchors.c) $(CORE_AROUND)))

BROKER_FUZZED := $(filter-out $(addprefix runtime/broker/,transport_% main.c confine.c),$(wildcard runtime/broker/*.c))
REQUESTS_OWN := $(addprefix fuzz/parsers/,requests.c jail.c)
IMAGES_FUZZED := fuzz/parsers/images.c $(addprefix runtime/broker/,errors.c image.c miee.c)
$(eval $(call parser_objects,broker,$(BROKER_FUZZED) $(REQUESTS_OWN),-D_GNU_SOURCE -Iruntime/broker))
$(eval $(call parser_objects,fresh-broker,$(IMAGES_FUZZED),-D_GNU_SOURCE -Iruntime/broker))
$(eval $(call parser,requests,$(call objects,parsers/broker,$(REQUESTS_OWN) $(BROKER_FUZZED)), \
	$(call wrapping,ppoll)))
$(eval $(call parser,images,$(call objects,parsers/fresh-broker,$(IMAGES_FUZZED)),$(call wrapping,calloc)))

# What a target neither fuzzes nor stands in for comes from an ordinary build of the runtime.
RUNTIME_REST := $(BUILD)/parsers/fresh-rest.a
$(RUNTIME_REST): $(call objects,service,$(filter-out %/bytes.c %/crypto.c,$(wildcard runtime/service/*/*.[cS])))
	@mkdir -p $(@D)
	@rm -f $@
	@ar rcs $@ $^

RUNTIME_FUZZ_CFLAGS := -Iruntime/service -Iruntime/sdk -ffreestanding -fno-strict-aliasing
# The sanitizer's own versions of these check more.
$(BUILD)/parsers/fresh-runtime/runtime/service/core/bytes.o: OWN_NAMES := \
	$(foreach name,memcpy memmove memset memcmp strlen,-D$(name)=own_$(name))
RUNTIME_FUZZED := fuzz/parsers/box.c $(addprefix runtime/service/,core/bytes.c core/hash.c files/file.c)
REPLIES_FUZZED := fuzz/parsers/replies.c runtime/service/core/os.c
BOOT_FUZZED := fuzz/parsers/boot.c $(wildcard runtime/service/trusted/*.c) \
	$(addprefix runtime/service/,attest/arguments.c memory/image.c)
PROTECTED_FUZZED := $(addprefix fuzz/parsers/,protected.c protected_keys.c protected_disk.c) \
	$(filter-out %/cipher.c %/sdk.c %/anchor.c,$(wildcard runtime/service/protected/*.c))
$(eval $(call parser_objects,fresh-runtime,$(RUNTIME_FUZZED) $(REPLIES_FUZZED) $(BOOT_FUZZED) \
	$(PROTECTED_FUZZED),$(RUNTIME_FUZZ_CFLAGS) $$(OWN_NAMES)))
in_runtime = $(call objects,parsers/fresh-runtime,$(1) $(RUNTIME_FUZZED)) $(RUNTIME_REST)
$(eval $(call parser,replies,$(call in_runtime,$(REPLIES_FUZZED))))
$(eval $(call parser,boot,$(call in_runtime,$(BOOT_FUZZED))))
$(eval $(call parser,protected,$(call in_runtime,$(PROTECTED_FUZZED))))

TEST_PARTS += $(PARSER_TARGETS)

.PHONY: fuzz-parsers parser-targets

## fuzz-parsers  libFuzzer on each parser written in C: [ONLY=PATTERN] [DURATION=CPU_SECONDS]
fuzz-parsers: setup
	@.ci/install-packages clang libclang-rt-dev llvm
	@$(MAKE) -s -j2 parser-targets
	@$(SUITE_PYTHON) -m fuzz.parsers $(if $(ONLY),--only '$(ONLY)') \
		$(if $(DURATION),--duration '$(DURATION)')

parser-targets: $(PARSER_TARGETS)
	@:
