/* The core's life, and the ends of MIEEs that do not come from within. */
#include "state.h"

#include "anchors.h"
#include "console.h"
#include "platform.h"

struct core_state core_state;

void core_boot(const struct core_boot *boot)
{
	frames_boot(boot);
	crypto_boot(boot->seed, boot->root);
	core_state.anchors =
		anchor_table_boot(boot->root ? boot->anchor_index : NULL) ?: boot->anchor_store;
	core_state.features = boot->features;
	core_state.shared_window = boot->shared_window;
	core_state.latest_ns = 1;
	core_state.booted = true;
}

uint64_t state_clock_ns(void)
{
	uint64_t now_ns = platform_clock_ns();

	if (now_ns > core_state.latest_ns)
		core_state.latest_ns = now_ns;
	return core_state.latest_ns;
}

void state_end(struct miee *miee)
{
	if (miee->cpu) {
		platform_stop(miee->cpu);
		/* That CPU finds this at its next event, and tells its RE. */
		miee->cpu->running = NULL;
		miee->cpu = NULL;
	}
	miee->state = MIEE_ENDED;
	anchors_release(miee);
	console_release(miee);
}

uint64_t state_dismantle(struct miee *miee)
{
	uint64_t remaining;

	state_end(miee);
	frames_release_batch(&miee->holding);
	remaining = holding_pages(&miee->holding);
	if (remaining == 0) {
		platform_miee_destroy(miee->holding.slot);
		crypto_wipe(miee, sizeof(*miee));
	}
	return remaining;
}

bool core_touch(struct paddr address)
{
	struct paddr frame = { address.value & ~(MB_PAGE_SIZE - 1) };
	enum frame_state state;

	platform_lock();
	state = frame_state(frame);
	if (state != FRAME_OS && state != FRAME_ABSENT) {
		struct miee *miee = &core_state.slots[frame_slot(frame)];

		state_end(miee);
		frames_release(&miee->holding, (struct frames){ &frame, 1 });
	}
	platform_unlock();
	return state != FRAME_ABSENT;
}

void core_wipe(void)
{
	platform_lock();
	for (unsigned slot = 0; slot < MB_SLOTS; slot++) {
		while (core_state.slots[slot].state != MIEE_FREE)
			state_dismantle(&core_state.slots[slot]);
	}
	crypto_wipe(&core_state, sizeof(core_state));
	crypto_forget();
	platform_unlock();
}
