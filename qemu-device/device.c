/* SPDX-License-Identifier: GPL-2.0-or-later */
/* `-device minibox`: its options, its life cycle, and the platform's small services. */
#include "port.h"

#include "crypto/random.h"
#include "hosted/anchor_file.h"
#include "hw/i386/pc.h"
#include "hw/qdev-properties-system.h"
#include "hw/qdev-properties.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/reset.h"
#include "system/tcg.h"

#include <minibox/utpm.h>

struct minibox {
	DeviceState parent;
	char *root_path;
	char *anchors_path;
	const struct core_anchor_store *anchors;
	CharBackend console;
	/* Kept, because the core forgets it at each reset. */
	uint8_t root[MB_ROOT_SIZE];
	/* NULL until the core has booted. */
	struct core_frame *frames;
};

void platform_lock(void)
{
	if (!bql_locked())
		platform_panic("the core was called without QEMU's lock");
}

void platform_unlock(void)
{
}

_Noreturn void platform_panic(const char *reason)
{
	error_report("minibox: internal error: %s", reason);
	abort();
}

uint64_t platform_clock_ns(void)
{
	return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

/* BearSSL runs on the host's registers, which no guest sees. */
void platform_crypto_begin(void)
{
}

void platform_crypto_end(void)
{
}

static void boot_core(struct minibox *device)
{
	uint8_t seed[CORE_SEED_SIZE];
	struct core_boot boot = {
		.shared_window = { PAGING_SHARED_WINDOW },
		.seed = seed,
		.root = device->root_path ? device->root : NULL,
		.anchor_store = device->anchors,
		.features = MB_FEATURE_HIDES_FROM_OS | MB_FEATURE_HIDES_FROM_DMA,
	};

	if (qemu_chr_fe_backend_connected(&device->console))
		boot.features |= MB_FEATURE_CONSOLE;
	boot.ram = vault_ram(&boot.ram_count);
	const struct core_range *last = &boot.ram[boot.ram_count - 1];

	boot.frame_count = last->start.value / MB_PAGE_SIZE + last->pages;
	boot.frames = device->frames = g_new0(struct core_frame, boot.frame_count);
	/* Not the guest's generator, which `-seed` makes predictable. */
	qcrypto_random_bytes(seed, sizeof(seed), &error_fatal);
	core_boot(&boot);
	explicit_bzero(seed, sizeof(seed));
}

/* The first phase of a reset, so the pages are the OS's again before any ROM is loaded. */
static void reset(Object *object, ResetType type G_GNUC_UNUSED)
{
	struct minibox *device = (struct minibox *)object;

	if (device->frames) {
		vault_report_touches();
		core_wipe();
		g_free(device->frames);
	}
	world_reset();
	boot_core(device);
}

static bool read_root(struct minibox *device, Error **errp)
{
	/* One byte more shows a file that is too long. */
	uint8_t bytes[MB_ROOT_SIZE + 1];
	int file = open(device->root_path, O_RDONLY | O_CLOEXEC);
	ssize_t size = file < 0 ? -1 : read(file, bytes, sizeof(bytes));

	if (size < 0)
		error_setg_errno(errp, errno, "cannot read the root secret %s", device->root_path);
	else if (size != MB_ROOT_SIZE)
		error_setg(errp, "the root secret %s does not have exactly %lu bytes",
			   device->root_path, MB_ROOT_SIZE);
	else
		memcpy(device->root, bytes, MB_ROOT_SIZE);
	if (file >= 0)
		close(file);
	explicit_bzero(bytes, sizeof(bytes));
	return size == MB_ROOT_SIZE;
}

/* It stays open for as long as QEMU runs. */
static bool open_anchors(struct minibox *device, Error **errp)
{
	device->anchors = anchor_file_open(open(device->anchors_path, O_RDWR | O_CLOEXEC));
	if (!device->anchors)
		error_setg_errno(errp, errno, "cannot open the anchors %s", device->anchors_path);
	return device->anchors != NULL;
}

static const char *obstacle(void)
{
	bool several = false;

	if (!tcg_enabled())
		return "minibox needs the TCG accelerator (-accel tcg)";
	if (!object_dynamic_cast(qdev_get_machine(), TYPE_PC_MACHINE))
		return "minibox needs a PC (-M q35)";
	if (!(cpu_env(first_cpu)->features[FEAT_8000_0001_EDX] & CPUID_EXT2_LM))
		return "minibox needs a 64-bit CPU (-cpu max)";
	object_resolve_path_type("", TYPE_MINIBOX, &several);
	return several ? "a machine can have only one minibox" : NULL;
}

static void realize(DeviceState *state, Error **errp)
{
	struct minibox *device = (struct minibox *)state;
	const char *reason = obstacle();

	if (reason) {
		error_setg(errp, "%s", reason);
		return;
	}
	if (device->root_path && !read_root(device, errp))
		return;
	if (device->anchors_path && !open_anchors(device, errp))
		return;
	if (!vault_create(OBJECT(state), errp))
		return;
	console_connect(&device->console);
	world_create();
	events_hook();
	/* It is on no bus, so that the guest has no way to reset or unplug it alone. */
	qemu_register_resettable(OBJECT(state));
}

/* A saved machine would put MIEEs' memory in a file, and could be run twice. */
static const VMStateDescription refuse_migration = {
	.name = TYPE_MINIBOX,
	.unmigratable = true,
};

static const Property properties[] = {
	DEFINE_PROP_STRING("root", struct minibox, root_path),
	DEFINE_PROP_STRING("anchors", struct minibox, anchors_path),
	DEFINE_PROP_CHR("console", struct minibox, console),
};

static void init_class(ObjectClass *class, void *data G_GNUC_UNUSED)
{
	DeviceClass *device = DEVICE_CLASS(class);

	device->desc = "MiniBox monitor";
	device->realize = realize;
	device->hotpluggable = false;
	device->vmsd = &refuse_migration;
	set_bit(DEVICE_CATEGORY_MISC, device->categories);
	device_class_set_props(device, properties);
	object_class_property_set_description(class, "root", "file that holds the root secret");
	object_class_property_set_description(class, "anchors", "file that holds the anchors");
	object_class_property_set_description(class, "console", "chardev of the trusted console");
	RESETTABLE_CLASS(class)->phases.enter = reset;
}

static const TypeInfo types[] = { {
	.name = TYPE_MINIBOX,
	.parent = TYPE_DEVICE,
	.instance_size = sizeof(struct minibox),
	.class_init = init_class,
} };

DEFINE_TYPES(types)
