/* The layouts are those of Intel's manual, volume 1, chapters 10.5 and 13.4. */
#include "core/vector.h"

#include <cpuid.h>

#include "memory/user.h"

#define X87_AND_SSE 0x03
#define AVX 0x04
#define AVX_512 0xe0
#define MXCSR_MASK_SHIFT 7
#define EXCEPTIONS 0x3f

/* The components that XSAVE handles here. Zero if there is only FXSAVE. */
static uint64_t components;
static uint32_t mxcsr_mask;
static struct vector_state scratch;

static struct _xstate *area_of(struct vector_state *state)
{
	return (struct _xstate *)(((uintptr_t)state + VECTOR_ALIGNMENT - 1) & -VECTOR_ALIGNMENT);
}

static size_t area_size(void)
{
	if (components & AVX_512)
		return VECTOR_SIZE_MAX - FP_XSTATE_MAGIC2_SIZE;
	if (components & AVX)
		return sizeof(struct _xstate);
	return components ? offsetof(struct _xstate, ymmh) : sizeof(struct _fpstate);
}

bool vector_is_extended(void)
{
	return components != 0;
}

size_t vector_frame_size(void)
{
	return area_size() + (components ? FP_XSTATE_MAGIC2_SIZE : 0);
}

void vector_save(struct vector_state *state)
{
	if (components)
		__asm__ volatile("xsave64 (%0)" ::"r"(area_of(state)), "a"(components), "d"(0)
				 : "memory");
	else
		__asm__ volatile("fxsave64 (%0)" ::"r"(area_of(state)) : "memory");
}

void vector_restore(struct vector_state *state)
{
	if (components)
		__asm__ volatile("xrstor64 (%0)" ::"r"(area_of(state)), "a"(components), "d"(0)
				 : "memory");
	else
		__asm__ volatile("fxrstor64 (%0)" ::"r"(area_of(state)) : "memory");
}

void vector_get_legacy(struct vector_state *state, void *legacy)
{
	memcpy(legacy, area_of(state), sizeof(struct _fpstate));
}

void vector_set_legacy(struct vector_state *state, const void *legacy)
{
	struct _xstate *area = memcpy(area_of(state), legacy, sizeof(struct _fpstate));

	area->fpstate.mxcsr &= mxcsr_mask;
	area->xstate_hdr.xfeatures |= X87_AND_SSE;
}

void vector_begin(void)
{
	uint32_t eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if (ecx & bit_OSXSAVE) {
		__asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
		components = eax & (X87_AND_SSE | AVX | AVX_512);
	}
	vector_save(&scratch);
	mxcsr_mask = area_of(&scratch)->fpstate.mxcsr_mask;
}

void vector_reset(void)
{
	struct _xstate *area = area_of(&scratch);

	area->fpstate = (struct _fpstate){ .cwd = 0x37f, .mxcsr = 0x1f80 };
	area->xstate_hdr = (struct _header){ 0 };
	vector_restore(&scratch);
}

int64_t vector_export(uint64_t address)
{
	struct _xstate *area = area_of(&scratch);

	memset(area, 0, vector_frame_size());
	vector_save(&scratch);
	if (components) {
		area->xstate_hdr.xfeatures |= X87_AND_SSE;
		area->fpstate.sw_reserved = (struct _fpx_sw_bytes){
			.magic1 = FP_XSTATE_MAGIC1,
			.extended_size = vector_frame_size(),
			.xfeatures = components,
			.xstate_size = area_size(),
		};
		*(uint32_t *)((char *)area + area_size()) = FP_XSTATE_MAGIC2;
	}
	return user_write(address, area, vector_frame_size());
}

int64_t vector_import(uint64_t address)
{
	struct _xstate *area = area_of(&scratch);
	uint64_t present = X87_AND_SSE;

	if (user_read(area, address, sizeof(area->fpstate)) || area->fpstate.mxcsr & ~mxcsr_mask)
		return -EFAULT;
	if (components && area->fpstate.sw_reserved.magic1 == FP_XSTATE_MAGIC1) {
		if (user_read(area, address, area_size()) || area->fpstate.mxcsr & ~mxcsr_mask)
			return -EFAULT;
		present = area->xstate_hdr.xfeatures & components;
	}
	/* Any other bit in the header would make XRSTOR fault. */
	area->xstate_hdr = (struct _header){ .xfeatures = present };
	vector_restore(&scratch);
	return 0;
}

uint32_t vector_exceptions(bool simd)
{
	const struct _fpstate *state = &area_of(&scratch)->fpstate;

	__asm__ volatile("fxsave64 (%0)" ::"r"(state) : "memory");
	if (simd)
		return state->mxcsr & ~(state->mxcsr >> MXCSR_MASK_SHIFT) & EXCEPTIONS;
	return state->swd & ~state->cwd & EXCEPTIONS;
}
