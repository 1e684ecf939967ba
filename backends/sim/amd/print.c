/* The device library's printf, whose own code calls the host through a buffer that only AMD's runtime serves.
 * A message is begun, and then given its format and values piece by piece; they gather in local memory here. */
#include <stdlib.h>

#include "backends/sim/amd/intrinsic.h"

enum { MAX_WORDS = 64, VALUES_AT_ONCE = 7 };

typedef struct {
    uint64_t is_error, count;
    uint64_t words[MAX_WORDS]; /* the format's address, then the values; a string is its address */
} Message;

/* The immediate is the message's place in local memory. */
static char *message_of(const SimWarp *warp, const SimInstr *instr, size_t lane) {
    return warp->local + lane * warp->cluster->kernel->local_bytes + instr->immediate;
}

/* The source says whether it is for standard error. */
static SIM_HANDLES(begin) {
    SIM_EACH(lane, mask)
    memcpy(message_of(warp, instr, lane), &(Message){sim_source(warp, instr, 0)[lane]}, sizeof(Message));
    return SIM_DONE;
}

/* A failed assertion is a message in HIP's words, which a trap follows. */
static bool finish(SimWarp *warp, const SimInstr *instr, unsigned lane, const Message *message) {
    static const char opening[] = "Assertion `", closing[] = "` failed.\n";
    uint64_t values = sim_window(SIM_LOCAL) + instr->immediate + offsetof(Message, words[1]);
    char *text = sim_format(warp, instr, lane, message->words[0], values, sizeof *message->words);
    const char *start = text && message->is_error ? strstr(text, opening) : NULL;
    if (!start) return sim_print(warp, text);
    start += strlen(opening);
    sim_fail_assert(warp, instr, lane, start, strlen(start) - TLY_MIN(strlen(start), strlen(closing)));
    free(text);
    return false;
}

/* Sources: whether these are the last, how many there are, and the words. */
static SIM_HANDLES(append) {
    SIM_EACH(lane, mask) {
        Message message;
        memcpy(&message, message_of(warp, instr, lane), sizeof message);
        uint64_t count = TLY_MIN(sim_source(warp, instr, 1)[lane], instr->source_count - 2U);
        if (message.count > MAX_WORDS - count)
            return sim_status(sim_fail(warp, instr, lane, TLY_ERROR_LIMIT, "too many values to print",
                                       "the simulator allows %d", MAX_WORDS - 1));
        for (unsigned i = 0; i < count; i++) message.words[message.count++] = sim_source(warp, instr, 2 + i)[lane];
        memcpy(message_of(warp, instr, lane), &message, sizeof message);
        if (sim_source(warp, instr, 0)[lane] && !finish(warp, instr, lane, &message)) return SIM_FAILED;
    }
    return SIM_DONE;
}

bool amd_prints(const char *name) {
    return strncmp(name, "__ockl_printf_", strlen("__ockl_printf_")) == 0 ||
           strncmp(name, "__ockl_fprintf_", strlen("__ockl_fprintf_")) == 0;
}

bool amd_translate_print(SimBuilder *builder, const SimCall *call) {
    TlySimKernel *kernel = builder->kernel;
    if (!builder->message_end)
        builder->message_end = kernel->local_bytes = (kernel->local_bytes + 7) / 8 * 8 + sizeof(Message);
    SimReg sources[2 + VALUES_AT_ONCE] = {sim_constant(builder, strstr(call->name, "stderr") != NULL), SIM_TRUE};
    unsigned count = 1;
    if (strstr(call->name, "append_string_n") && call->arg_count == 4) {
        sources[2] = call->args[1].regs[0];
        count = 3;
    } else if (strstr(call->name, "append_args") && call->arg_count == 3 + VALUES_AT_ONCE) {
        for (; count < TLY_COUNT(sources); count++) sources[count] = call->args[count].regs[0];
    } else if (strstr(call->name, "begin")) {
        kernel->prints |= sources[0] == SIM_ZERO;
    } else {
        return false;
    }
    if (count > 1) sources[0] = call->args[call->arg_count - 1].regs[0];
    sim_handle(builder, count > 1 ? append : begin, NULL, 0, sources, count)->immediate =
        builder->message_end - sizeof(Message);
    return true;
}
