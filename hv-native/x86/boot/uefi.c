/*
 * Started as a UEFI application (version 2.10 of the specification, chapters 4, 7, 9 and 13). It
 * reads Linux from its own volume and ends the boot services. Linux never sees the firmware.
 */
#include "boot.h"
#include "x86/map.h"
#include "x86/tpm/tpm.h"

#define UEFI __attribute__((ms_abi))
#define SUCCESS 0
#define OPEN_TO_READ 1
#define ALLOCATE_BELOW 1
#define END_OF_FILE UINT64_MAX
/* Getting the map's buffer, and the firmware's own events, can add entries. */
#define MAP_SLACK 0x2000
#define EXIT_TRIES 8
#define LOG_OF_TPM_2 2
#define EVENT_ACTION 0x80000007
/* Not volatile, and open to boot services and to runtime services. */
#define LASTING_VARIABLE 7

enum memory_type {
	LOADER_CODE = 1,
	LOADER_DATA = 2,
	BOOT_SERVICES_CODE = 3,
	BOOT_SERVICES_DATA = 4,
	CONVENTIONAL = 7,
	UNUSABLE = 8,
	ACPI_RECLAIM = 9,
	ACPI_NVS = 10,
	MAPPED_IO = 11,
	PERSISTENT = 14,
};

/* As its two little-endian halves. */
struct guid {
	uint64_t low, high;
};

struct descriptor {
	uint32_t type;
	uint64_t start;
	uint64_t virtual_start;
	uint64_t pages;
};

/* Each structure names only the members that are used. */
struct boot_services {
	uint64_t before_allocate[5];
	uint64_t(UEFI *allocate_pages)(int how, enum memory_type type, uint64_t pages,
				       uint64_t *address);
	uint64_t before_map;
	uint64_t(UEFI *get_memory_map)(uint64_t *size, void *map, uint64_t *key, uint64_t *stride,
				       uint32_t *version);
	uint64_t before_handle[11];
	uint64_t(UEFI *handle_protocol)(void *handle, const struct guid *protocol, void *interface);
	uint64_t before_exit[9];
	uint64_t(UEFI *exit_boot_services)(void *image, uint64_t key);
	uint64_t before_locate[10];
	uint64_t(UEFI *locate_protocol)(const struct guid *protocol, void *key, void *interface);
};

struct system_table {
	uint64_t before_runtime[11];
	const struct {
		uint64_t before_set[11];
		uint64_t(UEFI *set_variable)(const uint16_t *name, const struct guid *guid,
					     uint32_t attributes, uint64_t size, const void *bytes);
	} * runtime;
	const struct boot_services *services;
	uint64_t table_count;
	const struct {
		struct guid guid;
		uint64_t address;
	} * tables;
};

struct loaded_image {
	uint64_t before_device[3];
	void *device;
};

struct open_file {
	uint64_t revision;
	uint64_t(UEFI *open)(struct open_file *folder, struct open_file **file,
			     const uint16_t *path, uint64_t mode, uint64_t attributes);
	uint64_t before_read[2];
	uint64_t(UEFI *read)(struct open_file *file, uint64_t *size, void *bytes);
	uint64_t write;
	uint64_t(UEFI *get_position)(struct open_file *file, uint64_t *position);
	uint64_t(UEFI *set_position)(struct open_file *file, uint64_t position);
};

struct file_system {
	uint64_t revision;
	uint64_t(UEFI *open_volume)(struct file_system *system, struct open_file **root);
};

/* These two are from the TCG EFI Protocol Specification. */
struct __attribute__((packed)) event {
	uint32_t size;
	uint32_t header_size;
	uint16_t header_version;
	uint32_t pcr;
	uint32_t type;
	char text[sizeof(MB_ROOT_TAKEN_EVENT)];
};

struct measurer {
	uint64_t get_capability;
	uint64_t(UEFI *get_event_log)(struct measurer *measurer, uint32_t format,
				      const uint8_t **first, const uint8_t **last, bool *truncated);
	uint64_t(UEFI *measure)(struct measurer *measurer, uint64_t flags, const void *bytes,
				uint64_t size, const struct event *event);
};

/* 607f766c-7455-42be-930b-e4d76db2720f */
static const struct guid measurer_guid = { 0x42be7455607f766c, 0x0f72b26dd7e40b93 };
/* 5b1b31a1-9562-11d2-8e3f-00a0c969723b */
static const struct guid loaded_image_guid = { 0x11d295625b1b31a1, 0x3b7269c9a0003f8e };
/* 964e5b22-6459-11d2-8e39-00a0c969723b */
static const struct guid file_system_guid = { 0x11d26459964e5b22, 0x3b7269c9a000398e };
/* 8868e871-e4f1-11d3-bc22-0080c73c8881 */
static const struct guid acpi_guid = { 0x11d3e4f18868e871, 0x81883cc7800022bc };
/* e20939be-32d4-41be-a150-897f85d49829 */
static const struct guid overwrite_guid = { 0x41be32d4e20939be, 0x2998d4857f8950a1 };

static const struct boot_services *services;

static void require(uint64_t status, const char *action)
{
	if (status != SUCCESS)
		panic("the firmware cannot %s: status 0x%lx", action, status);
}

static void *allocate(uint64_t size)
{
	uint64_t address = 4 * GIB - 1;

	require(services->allocate_pages(ALLOCATE_BELOW, LOADER_DATA, size / MB_PAGE_SIZE + 1,
					 &address),
		"give enough memory");
	return (void *)address;
}

static struct open_file *open_own_volume(void *handle)
{
	struct loaded_image *image;
	struct file_system *system;
	struct open_file *root;

	require(services->handle_protocol(handle, &loaded_image_guid, &image),
		"describe the image");
	require(services->handle_protocol(image->device, &file_system_guid, &system),
		"read files where the hypervisor came from");
	require(system->open_volume(system, &root), "open the hypervisor's volume");
	return root;
}

/* A file that is absent has no bytes. */
static struct file read_file(struct open_file *root, const uint16_t *path)
{
	struct open_file *file;
	uint64_t size;
	uint8_t *bytes;

	if (root->open(root, &file, path, OPEN_TO_READ, 0) != SUCCESS)
		return (struct file){ NULL, 0 };
	require(file->set_position(file, END_OF_FILE), "seek in a file");
	require(file->get_position(file, &size), "tell a file's size");
	require(file->set_position(file, 0), "seek in a file");
	bytes = allocate(size);
	require(file->read(file, &size, bytes), "read a file");
	return (struct file){ bytes, size };
}

/*
 * Returns the event log. The firmware does the extending, because it can reach any TPM: one left as
 * it is now would give the root to the OS, or vouch for the OS as if it were the hypervisor.
 */
static struct file take_root(bool may_create)
{
	struct event event = { .header_size = offsetof(struct event, text) - sizeof(event.size),
			       .header_version = 1,
			       .pcr = MB_BOOT_PCR,
			       .type = EVENT_ACTION,
			       .text = MB_ROOT_ABSENT_EVENT };
	struct measurer *measurer;
	const uint8_t *first = NULL;
	const uint8_t *last;
	size_t size = sizeof(MB_ROOT_ABSENT_EVENT) - 1;
	uint64_t status;
	bool truncated;

	if (services->locate_protocol(&measurer_guid, NULL, &measurer) != SUCCESS) {
		tpm_note_absent();
		return (struct file){ NULL, 0 };
	}
	measurer->get_event_log(measurer, LOG_OF_TPM_2, &first, &last, &truncated);
	if (!first) {
		tpm_note_absent();
	} else if (tpm_take_root(may_create)) {
		size = sizeof(MB_ROOT_TAKEN_EVENT) - 1;
		memcpy(event.text, MB_ROOT_TAKEN_EVENT, size);
	}
	event.size = offsetof(struct event, text) + size;
	status = measurer->measure(measurer, 0, event.text, size, &event);
	if (!first)
		return (struct file){ NULL, 0 };
	require(status, "extend a PCR");
	require(measurer->get_event_log(measurer, LOG_OF_TPM_2, &first, &last, &truncated),
		"give its event log");
	/* The log now ends with the text, after a digest for each of the TPM's banks. */
	while (last - first <= (long)MB_EVENT_LOG_SIZE && memcmp(last, event.text, size) != 0)
		last++;
	return (struct file){ first, last + size - first };
}

static void report(const struct descriptor *entry)
{
	static const enum range_kind kinds[] = {
		/* The firmware's page tables, which are still in use, lie among these. */
		[LOADER_CODE] = RANGE_LOADED,	     [LOADER_DATA] = RANGE_LOADED,
		[BOOT_SERVICES_CODE] = RANGE_LOADED, [BOOT_SERVICES_DATA] = RANGE_LOADED,
		[CONVENTIONAL] = RANGE_RAM,	     [UNUSABLE] = RANGE_UNUSABLE,
		[ACPI_RECLAIM] = RANGE_ACPI,	     [ACPI_NVS] = RANGE_NVS,
		[PERSISTENT] = RANGE_PERSISTENT,
	};
	enum range_kind kind = entry->type < COUNT(kinds) ? kinds[entry->type] : RANGE_HOLE;

	/* Some firmware lists whole PCI windows as mapped I/O, and Linux needs those. */
	if (entry->type != MAPPED_IO)
		map_set(&machine_map, entry->start, entry->pages * MB_PAGE_SIZE,
			kind == RANGE_HOLE ? RANGE_RESERVED : kind);
}

static void leave_firmware(void *handle)
{
	uint64_t room = 0;
	uint64_t size;
	uint64_t key;
	uint64_t stride;
	uint32_t version;
	uint64_t status;
	unsigned tries = 0;
	uint8_t *map;

	services->get_memory_map(&room, NULL, &key, &stride, &version);
	room += MAP_SLACK;
	map = allocate(room);
	do {
		size = room;
		require(services->get_memory_map(&size, map, &key, &stride, &version),
			"give its memory map");
		status = services->exit_boot_services(handle, key);
	} while (status != SUCCESS && ++tries < EXIT_TRIES);
	require(status, "end its boot services");
	__asm__ volatile("cli");
	for (uint64_t at = 0; at < size; at += stride)
		report((const struct descriptor *)(map + at));
}

_Noreturn void uefi_main(void *handle, const struct system_table *system)
{
	static struct loaded loaded;
	struct open_file *root;
	struct file line;

	console_boot(COM1);
	services = system->services;
	root = open_own_volume(handle);
	loaded.kernel = read_file(root, u"\\minibox\\linux");
	loaded.initramfs = read_file(root, u"\\minibox\\initrd");
	line = read_file(root, u"\\minibox\\cmdline");
	if (!loaded.kernel.bytes)
		panic("the hypervisor's volume has no \\minibox\\linux");
	boot_set_command_line(&loaded, (const char *)line.bytes, line.size);
	for (uint64_t i = 0; i < system->table_count; i++) {
		if (memcmp(&system->tables[i].guid, &acpi_guid, sizeof(acpi_guid)) == 0)
			loaded.acpi_pointer = system->tables[i].address;
	}
	/* TCG Platform Reset Attack Mitigation: the next boot clears RAM, whatever causes it. */
	system->runtime->set_variable(u"MemoryOverwriteRequestControl", &overwrite_guid,
				      LASTING_VARIABLE, 1, "\x11");
	loaded.event_log = take_root(read_file(root, u"\\minibox\\new-root").bytes != NULL);
	leave_firmware(handle);
	boot_machine(&loaded);
}
