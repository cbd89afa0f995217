# The host library. Its archive holds one object, with the KVM port and BearSSL inside, in which only
# the names that start with minibox_ are global. So a host links nothing else, and no name clashes.

LIBRARY_OWN := $(wildcard runtime/host/*.c)
LIBRARY_NATIVE := $(addprefix runtime/host/,link.c local.c machine_native.c) \
	$(addprefix runtime/broker/,image.c anchors.c transport_guest.c) \
	$(addprefix runtime/guest/,keeper_client.c monitor.c)
LIBRARY_LOCAL := $(LIBRARY_NATIVE) $(addprefix runtime/host/,machine_kvm.c root.c) $(CORE_SOURCES) \
	$(KVM_SOURCES) hv-native/host/os_tables.c
LIBRARY_GATES := $(addprefix runtime/host/,calling.c endings.c loading.c remote.c stream.c) \
	runtime/module/message.c
LIBRARY_CFLAGS := $(COMMON_CFLAGS) -D_GNU_SOURCE -Ihv-native -Iruntime -Iruntime/sdk -fPIC \
	-fno-semantic-interposition -fstack-protector-strong -fstack-clash-protection

$(eval $(call compile,library,$(LIBRARY_OWN) $(LIBRARY_LOCAL) $(LIBRARY_GATES),$(LIBRARY_CFLAGS)))
$(eval $(call tidy,library,$(LIBRARY_OWN),$(LIBRARY_CFLAGS)))

NATIVE_PARTS += $(NATIVE)/include/libminibox.a $(NATIVE)/module/link.so $(NATIVE)/guest/minibox-relay

$(BUILD)/library/minibox.o: $(call objects,library,$(LIBRARY_LOCAL) $(LIBRARY_GATES))
$(BUILD)/library/link.o: $(call objects,library,$(LIBRARY_LOCAL) runtime/host/python.c)
$(BUILD)/library/minibox.o $(BUILD)/library/link.o:
	@$(CC) -r -nostdlib $^ -l:libbearssl.a -o $@
	@objcopy --wildcard --keep-global-symbol='minibox_*' $@

$(NATIVE)/include/libminibox.a: $(BUILD)/library/minibox.o
	@mkdir -p $(@D)
	@rm -f $@.new && ar qcsD $@.new $^ && mv $@.new $@

$(NATIVE)/module/link.so: $(BUILD)/library/link.o
	@mkdir -p $(@D)
	@$(CC) -shared -s -pthread $^ -o $@.new && mv $@.new $@

$(NATIVE)/guest/minibox-relay: $(call objects,library,$(LIBRARY_NATIVE) runtime/host/relay.c \
		runtime/host/stream.c)
	@mkdir -p $(@D)
	@$(CC) -static -s $^ -o $@.new && mv $@.new $@
