#include "memory/user.h"

#include "memory/pages.h"
#include "memory/shared.h"

/* Sets `fragile` if the pages of a file came after those of another mapping. */
static size_t bring_in(uint64_t address, size_t size, int access, bool *fragile)
{
	const uint64_t end = min(add_saturating(address, size), MB_PROGRAM_END);
	const int enough = access == PROT_WRITE ? PROT_WRITE : PROT_READ | PROT_WRITE | PROT_EXEC;
	uint64_t page = page_down(address);

	while (size > 0 && page < end) {
		const struct mapping *mapping = mapping_at(page);

		if (!mapping || !(mapping->backing.protection & enough))
			break;
		const uint64_t stop = min(page_up(end), mapping->range.end);

		const uint64_t absent = page_set_find(&present_pages, page, stop, false);

		*fragile |=
			mapping->backing.source == SOURCE_FILE && mapping->range.start > address;
		if (access == PROT_WRITE && mapping_writes_file(mapping))
			shared_allow_writing(mapping, page, absent);
		page = absent;
		if (page < stop && !pages_populate(mapping, page, stop))
			break;
	}
	return page > address ? min(page - address, size) : 0;
}

static size_t still_there(uint64_t address, size_t size, int access)
{
	const uint64_t start = page_down(address);
	uint64_t end = page_set_find(&present_pages, start, page_up(address + size), false);

	FOR_EACH_MAPPING (mapping, start, end)
		if (access == PROT_WRITE && mapping_writes_file(mapping)) {
			const uint64_t stop = min(end, mapping->range.end);
			const uint64_t first = max(start, mapping->range.start);
			const uint64_t clean = page_set_find(&written_pages, first, stop, false);

			end = clean < stop ? clean : end;
		}
	return end > address ? min(end - address, size) : 0;
}

size_t user_prepare(uint64_t address, size_t size, int access)
{
	bool fragile = false;

	size = bring_in(address, size, access, &fragile);
	if (!fragile)
		return size;
	/* Bringing a file's page in takes its other copies away, even those in this very range. */
	return still_there(address, bring_in(address, size, access, &fragile), access);
}

bool user_shows_file(uint64_t address, size_t size)
{
	FOR_EACH_MAPPING (mapping, address, address + size)
		if (mapping->backing.source == SOURCE_FILE)
			return true;
	return false;
}

int64_t user_read(void *target, uint64_t address, size_t size)
{
	if (user_prepare(address, size, PROT_READ) < size)
		return -EFAULT;
	memcpy(target, (const void *)address, size);
	return 0;
}

int64_t user_write(uint64_t address, const void *source, size_t size)
{
	if (user_prepare(address, size, PROT_WRITE) < size)
		return -EFAULT;
	memcpy((void *)address, source, size);
	return 0;
}

int64_t user_write_optional(uint64_t address, const void *source, size_t size)
{
	return address ? user_write(address, source, size) : 0;
}

int64_t user_read_string(char *target, uint64_t address, size_t size)
{
	for (size_t length = 0; length < size; length++, address++) {
		if ((length == 0 || address % PAGE == 0) && !user_prepare(address, 1, PROT_READ))
			return -EFAULT;
		target[length] = *(const char *)address;
		if (!target[length])
			return length;
	}
	return size;
}
