/*
 * Physical memory as the OS and its devices reach it, and the platform's calls that move frames.
 *
 * A flush drops only the frames that it names, from only the domain that it names, which is the
 * least that platform.h lets a port do.
 */
#include <string.h>

#include "machine.h"

_Thread_local bool machine_frames_must_stay;

static struct machine_frame *frame_of(struct paddr frame)
{
	if (frame.value % MB_PAGE_SIZE != 0 || frame.value / MB_PAGE_SIZE >= machine.config.pages)
		platform_panic("the core named a frame that does not exist");
	return &machine.frames[frame.value / MB_PAGE_SIZE];
}

static int owner_for(unsigned domain)
{
	return domain == DOMAIN_OS ? HOST_OWNER_OS : (int)domain;
}

static void *bytes_of(unsigned domain, struct paddr frame)
{
	const struct machine_frame *record = frame_of(frame);

	machine_audit(record->unflushed == HOST_OWNER_NONE,
		      "the core used a frame before it flushed the old owner");
	machine_audit(record->owner == owner_for(domain) || record->owner == HOST_OWNER_NONE,
		      "the core reached into a frame of another domain");
	return machine.memory[domain] + frame.value;
}

void *platform_bytes(unsigned domain, struct paddr frame)
{
	machine_pause();
	return bytes_of(domain, frame);
}

void platform_revoke(unsigned domain, struct frames frames)
{
	machine_pause();
	pthread_mutex_lock(&hardware);
	for (size_t i = 0; i < frames.count; i++) {
		struct machine_frame *frame = frame_of(frames.at[i]);

		machine_audit(frame->owner == owner_for(domain),
			      "a frame was revoked from a domain that did not have it");
		frame->unflushed = frame->owner;
		frame->owner = HOST_OWNER_NONE;
	}
	pthread_mutex_unlock(&hardware);
}

static void flush_miee(unsigned slot, struct frames frames)
{
	for (unsigned cpu = 0; cpu < HOST_CPUS; cpu++) {
		struct tlb_entry *tlb = machine.cpus[cpu].tlb[slot];

		for (unsigned line = 0; line < TLB_ENTRIES; line++) {
			for (size_t i = 0; tlb[line].entry != 0 && i < frames.count; i++) {
				if ((tlb[line].entry & ENTRY_FRAME) == frames.at[i].value)
					tlb[line].entry = 0;
			}
		}
	}
}

void platform_flush(unsigned domain, struct frames frames, bool before_scrub)
{
	(void)before_scrub;
	machine_audit(!machine_frames_must_stay, "a hypercall moved frames, and is not said to");
	pthread_mutex_lock(&hardware);
	for (size_t i = 0; i < frames.count; i++) {
		struct machine_frame *frame = frame_of(frames.at[i]);

		if (frame->unflushed == owner_for(domain))
			frame->unflushed = HOST_OWNER_NONE;
		if (domain == DOMAIN_OS)
			memset(frame->os_cached, 0, sizeof(frame->os_cached));
	}
	if (domain != DOMAIN_OS)
		flush_miee(domain, frames);
	pthread_mutex_unlock(&hardware);
}

void platform_scrub(unsigned domain, struct frames frames)
{
	pthread_mutex_lock(&hardware);
	for (size_t i = 0; i < frames.count; i++) {
		struct machine_frame *frame = frame_of(frames.at[i]);

		memset(bytes_of(domain, frames.at[i]), 0, MB_PAGE_SIZE);
		if (domain != DOMAIN_OS && frame->owner == HOST_OWNER_NONE)
			frame->secret = false;
	}
	pthread_mutex_unlock(&hardware);
}

void platform_grant(unsigned domain, struct frames frames)
{
	static const uint8_t zeros[MB_PAGE_SIZE];

	machine_pause();
	pthread_mutex_lock(&hardware);
	for (size_t i = 0; i < frames.count; i++) {
		struct machine_frame *frame = frame_of(frames.at[i]);
		const uint8_t *bytes = machine.memory[domain] + frames.at[i].value;

		machine_audit(frame->owner == HOST_OWNER_NONE, "a frame was given two owners");
		machine_audit(frame->unflushed == HOST_OWNER_NONE,
			      "a frame changed owner without a flush");
		machine_audit(!frame->secret && (domain != DOMAIN_OS ||
						 memcmp(bytes, zeros, sizeof(zeros)) == 0),
			      "a frame left an MIEE without a scrub");
		frame->owner = owner_for(domain);
		frame->secret = domain != DOMAIN_OS;
	}
	pthread_mutex_unlock(&hardware);
}

int host_owner(uint64_t physical)
{
	int owner = HOST_OWNER_NONE;

	pthread_mutex_lock(&hardware);
	if (physical / MB_PAGE_SIZE < machine.config.pages)
		owner = machine.frames[physical / MB_PAGE_SIZE].owner;
	pthread_mutex_unlock(&hardware);
	return owner;
}

/* An access within one page, through one of the OS's caches. False if it is denied. */
static bool try_access(unsigned cache, uint64_t physical, uint8_t *out, const uint8_t *in,
		       size_t size)
{
	struct machine_frame *frame;
	bool allowed;

	if (physical / MB_PAGE_SIZE >= machine.config.pages)
		return false;
	pthread_mutex_lock(&hardware);
	frame = &machine.frames[physical / MB_PAGE_SIZE];
	frame->os_cached[cache] |= frame->owner == HOST_OWNER_OS;
	allowed = frame->os_cached[cache];
	if (allowed && out)
		memcpy(out, machine.memory[DOMAIN_OS] + physical, size);
	if (allowed && in)
		memcpy(machine.memory[DOMAIN_OS] + physical, in, size);
	pthread_mutex_unlock(&hardware);
	return allowed;
}

static void os_access(unsigned cache, uint64_t physical, uint8_t *out, const uint8_t *in,
		      size_t size)
{
	if (out)
		memset(out, 0, size);
	for (size_t done = 0, count; done < size; done += count) {
		struct paddr at = { physical + done };

		count = MB_PAGE_SIZE - at.value % MB_PAGE_SIZE;
		if (count > size - done)
			count = size - done;
		while (!try_access(cache, at.value, out ? out + done : NULL, in ? in + done : NULL,
				   count)) {
			if (cache == IOTLB || !core_touch(at))
				break;
		}
	}
}

void host_os_read(unsigned cpu, uint64_t physical, void *bytes, size_t size)
{
	os_access(cpu, physical, bytes, NULL, size);
}

void host_os_write(unsigned cpu, uint64_t physical, const void *bytes, size_t size)
{
	os_access(cpu, physical, NULL, bytes, size);
}

void host_dma_read(uint64_t physical, void *bytes, size_t size)
{
	os_access(IOTLB, physical, bytes, NULL, size);
}

void host_dma_write(uint64_t physical, const void *bytes, size_t size)
{
	os_access(IOTLB, physical, NULL, bytes, size);
}
