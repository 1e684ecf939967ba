/* Channels that are always taken together and released together, as a product's operands are, share their signals.
 * That spares waits, and a multiprocessor is quick with only so many (see tly_pad_shared). */
#include "compiler/gpu/plan/planner.h"

static bool is_handover(const Step *step) { return step->kind == STEP_TAKE || step->kind == STEP_RELEASE; }
static Buffer *channel_of(const Step *step) { return (step->kind == STEP_TAKE ? step->out : step->in)[0]->buffer; }

/* The like step on another channel, if only steps of that kind lie between the two. */
static Step *find_twin(Step *step, const Buffer *channel) {
    Step *other = step;
    while (other->previous && other->previous->kind == step->kind) other = other->previous;
    for (; other && other->kind == step->kind; other = other->next)
        if (channel_of(other) == channel && other->lane == step->lane) return other;
    return NULL;
}

static bool keep_in_step(const Block *block, const Buffer *one, const Buffer *other) {
    for (Step *step = block ? block->first : NULL; step; step = step->next) {
        const Buffer *channel = is_handover(step) ? channel_of(step) : NULL;
        if ((channel == one && !find_twin(step, other)) || (channel == other && !find_twin(step, one))) return false;
        if (!keep_in_step(step->regions[0], one, other) || !keep_in_step(step->regions[1], one, other)) return false;
    }
    return true;
}

/* Then the producer's wait for the leader's slot serves the follower too. */
static bool is_filled_first(const Channels *channels, const Buffer *leader, const Buffer *follower) {
    for (const ChannelLoad *load = channels->loads; load < channels->loads + channels->count; load++) {
        bool is_led = load->slot->buffer != follower;
        for (const ChannelLoad *earlier = channels->loads; earlier < load; earlier++)
            is_led |= earlier->slot->buffer == leader && earlier->block == load->block;
        if (!is_led) return false;
    }
    return true;
}

static void fence_leaders(const Block *block) {
    for (Step *step = block ? block->first : NULL; step; step = step->next) {
        if (step->is_fenced && channel_of(step)->leader) find_twin(step, channel_of(step)->leader)->is_fenced = true;
        for (unsigned i = 0; i < 2; i++) fence_leaders(step->regions[i]);
    }
}

void tly_share_signals(const Planner *planner) {
    const TlyGpuKernel *kernel = planner->kernel;
    for (uint32_t later = 1; later < kernel->channel_count; later++) {
        Buffer *follower = kernel->channels[later];
        for (uint32_t i = 0; i < later && !follower->leader; i++) {
            Buffer *leader = kernel->channels[i];
            if (leader->leader || leader->slots != follower->slots || leader->sharers != follower->sharers ||
                !is_filled_first(planner->channels, leader, follower) || !keep_in_step(kernel->body, leader, follower))
                continue;
            follower->leader = leader;
            follower->signals = leader->signals;
            leader->followers++;
        }
    }
    fence_leaders(kernel->body);
}
