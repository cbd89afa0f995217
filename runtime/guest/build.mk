# What runs in a Linux guest: init, the keeper, and the broker with the guest's transport. All are
# static, since the initramfs has no C library.

GUEST_CFLAGS := $(BROKER_CFLAGS) -Iruntime
GUEST_INIT_SOURCES := \
	$(addprefix runtime/guest/,init.c link.c mailbox.c pio_disk.c flows.c jobs.c ends.c warden.c)
GUEST_MONITOR := $(call objects,guest,runtime/guest/monitor.c)
GUEST_SOURCES := $(wildcard runtime/guest/*.c) runtime/broker/transport_guest.c
GUEST_WIRE := $(BUILD)/include/guest/wire.h
GUEST_PARTS := $(addprefix $(NATIVE)/guest/,init minibox-keeper minibox-broker)

$(eval $(call compile,guest,$(GUEST_SOURCES),$(GUEST_CFLAGS)))
$(eval $(call tidy,guest,$(GUEST_SOURCES),$(GUEST_CFLAGS)))
$(call objects,guest,$(GUEST_INIT_SOURCES)): $(GUEST_WIRE)

$(GUEST_WIRE): reference-py/minibox/_guest/wire.py $(HEADERS)
	@mkdir -p $(@D)
	@PYTHONPATH=reference-py $(PYTHON) -m minibox._guest.generate $@

NATIVE_PARTS += $(GUEST_PARTS)
$(NATIVE)/guest/init: $(call objects,guest,$(GUEST_INIT_SOURCES) runtime/guest/keeper_client.c)
$(NATIVE)/guest/minibox-keeper: $(call objects,guest,runtime/guest/keeper.c) $(GUEST_MONITOR)
GUEST_BROKER_OBJECTS := $(BROKER_OBJECTS) $(GUEST_MONITOR) \
	$(call objects,guest,runtime/broker/transport_guest.c runtime/guest/keeper_client.c)
$(NATIVE)/guest/minibox-broker: $(GUEST_BROKER_OBJECTS)
$(GUEST_PARTS):
	@mkdir -p $(@D)
	@$(CC) -static -s $^ -o $@.new && mv $@.new $@

# Two flat pieces of code, with which a boot under Bochs takes a fifth of the time.
GUEST_BOOT_PARTS := $(addprefix $(NATIVE)/guest/,boot_sector kernel_lead)
$(eval $(call compile,guest-boot,,-m32))
NATIVE_PARTS += $(GUEST_BOOT_PARTS)
$(GUEST_BOOT_PARTS): $(NATIVE)/guest/%: $(BUILD)/guest-boot/runtime/guest/%.o
	@mkdir -p $(@D)
	@ld -m elf_i386 -Ttext 0x7c00 -e 0x7c00 --oformat binary $< -o $@
