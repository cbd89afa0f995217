# The portable core, and its host-test and KVM ports. Other ports compile CORE_SOURCES themselves.

CORE_SOURCES := $(wildcard hv-native/core/*.c)
HOST_SOURCES := $(filter-out hv-native/host/test_%,$(wildcard hv-native/host/*.c))
KVM_SOURCES := $(filter-out hv-native/kvm/test_%,$(wildcard hv-native/kvm/*.[cS] hv-native/hosted/*.c))

PACKAGES += libbearssl-dev

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
HOST_CFLAGS := $(COMMON_CFLAGS) -Ihv-native -O1 -g -pthread
HOST_OBJECTS := $(call objects,host,$(CORE_SOURCES) $(HOST_SOURCES))
# Link it with $(SANITIZE) -pthread -lbearssl.
HOST_LIBRARY := $(BUILD)/libminibox-host.a
$(eval $(call compile,host,$(wildcard hv-native/core/*.c hv-native/host/*.c),$(HOST_CFLAGS) $(SANITIZE)))
$(eval $(call tidy,host,$(wildcard hv-native/core/*.c hv-native/host/*.c),$(HOST_CFLAGS)))

$(HOST_LIBRARY): $(HOST_OBJECTS)
	@rm -f $@
	@ar rcs $@ $^

KVM_CFLAGS := $(COMMON_CFLAGS) -Ihv-native -D_GNU_SOURCE -fstack-protector-strong \
	-fstack-clash-protection
# The core, the port and the page-table builder. Link them with -pthread -lbearssl.
KVM_OBJECTS := $(call objects,kvm,$(CORE_SOURCES) $(KVM_SOURCES) hv-native/host/os_tables.c)
KVM_OWN_SOURCES := $(wildcard hv-native/kvm/*.[cS] hv-native/hosted/*.c) runtime/broker/transport_kvm.c
$(eval $(call compile,kvm,$(CORE_SOURCES) $(KVM_OWN_SOURCES) $(wildcard hv-native/host/*.c),$(KVM_CFLAGS)))
$(eval $(call tidy,kvm,$(KVM_OWN_SOURCES),$(KVM_CFLAGS)))

NATIVE_PARTS += $(NATIVE)/broker-kvm

# BROKER_OBJECTS is not defined until a later file.
KVM_BROKER_OBJECTS = $(BROKER_OBJECTS) $(call objects,kvm,runtime/broker/transport_kvm.c) $(KVM_OBJECTS)
.SECONDEXPANSION:
$(NATIVE)/broker-kvm: $$(KVM_BROKER_OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -static -pthread $^ -lbearssl -o $@.new
	@mv $@.new $@

TEST_PARTS += $(addprefix $(BUILD)/monitor-tests/,core stress kvm)

# The test drops some of the core's calls to the platform, to show that the host port notices.
$(BUILD)/monitor-tests/core: $(call objects,host,$(addprefix hv-native/host/,test_core.c test_rig.c \
		test_rig_host.c)) $(HOST_LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(SANITIZE) -pthread -Wl,--wrap=platform_flush,--wrap=platform_scrub $^ -lbearssl -o $@

STRESS_SOURCES := $(CORE_SOURCES) $(HOST_SOURCES) \
	$(addprefix hv-native/host/,test_stress.c test_rig.c test_rig_host.c)
$(eval $(call compile,host-threads,$(STRESS_SOURCES),$(HOST_CFLAGS) -fsanitize=thread))
$(BUILD)/monitor-tests/stress: $(call objects,host-threads,$(STRESS_SOURCES))
	@mkdir -p $(@D)
	@$(CC) -fsanitize=thread -pthread $^ -lbearssl -o $@

$(BUILD)/monitor-tests/kvm: $(call objects,kvm,$(wildcard hv-native/kvm/test_*.[cS]) \
		hv-native/host/test_rig.c) $(KVM_OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -static -pthread $^ -lbearssl -o $@
