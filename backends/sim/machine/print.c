/* printf, failed assertions and traps. The kernel's format never reaches the host's printf as it stands. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/sim/machine/machine.h"

enum { MAX_FIELD = 4096 };

typedef struct {
    SimWarp *warp;
    const SimInstr *instr;
    unsigned lane;
    uint64_t values; /* the address of the next one */
    size_t slot;     /* the least room that one takes */
    FILE *stream;
} Printer;

static bool read_char(Printer *printer, uint64_t address, char *letter) {
    return sim_transfer(printer->warp, printer->instr, printer->lane, SIM_READ, address, letter, 1);
}

/* The caller frees it. NULL after a fault. */
static char *read_string(Printer *printer, uint64_t address) {
    size_t length = 0;
    for (char letter = 1; letter; length++)
        if (!read_char(printer, address + length, &letter)) return NULL;
    char *text = calloc(length + 1, 1);
    if (!text) tly_fail_memory(&printer->warp->cluster->worker->error);
    for (size_t i = 0; text && i < length; i++) read_char(printer, address + i, &text[i]);
    return text;
}

static bool next_value(Printer *printer, size_t size, uint64_t *value) {
    size_t room = TLY_MAX(size, printer->slot);
    printer->values = (printer->values + room - 1) / room * room + room;
    *value = 0;
    return sim_transfer(printer->warp, printer->instr, printer->lane, SIM_READ, printer->values - room, value, size);
}

/* Digits, or a star that takes the next value. */
static bool read_field(Printer *printer, const char **at, int *field) {
    uint64_t value = 0;
    if (**at == '*' && !next_value(printer, sizeof(int32_t), &value)) return false;
    char *end = (char *)*at + 1;
    long number = **at == '*' ? (int32_t)value : strtol(*at, &end, 10);
    *at = end;
    *field = (int)TLY_MAX(TLY_MIN(number, MAX_FIELD), -MAX_FIELD);
    return true;
}

/* `*at` is just past a percent sign. */
static bool print_value(Printer *printer, const char **at) {
    const char *flags = *at;
    int flag_count = (int)strspn(flags, "-+ #0"), width, precision = -1;
    *at += flag_count;
    if (!read_field(printer, at, &width)) return false;
    if (**at == '.' && (++*at, !read_field(printer, at, &precision))) return false;
    size_t longs = strspn(*at, "lzjt"), shorts = strspn(*at, "h");
    *at += longs + shorts;
    char letter = **at, format[24];
    if (!letter || !strchr("diuoxXcpsfFeEgGaA", letter))
        return sim_fail(printer->warp, printer->instr, printer->lane, TLY_ERROR_PROGRAM, "invalid printf format",
                        "'%%%.*s' is not a conversion", (int)(*at - flags) + 1, flags);
    ++*at;
    bool is_integer = strchr("diuoxX", letter);
    unsigned bits = letter == 'c' || (is_integer && !longs) ? 32 : 64;
    uint64_t value;
    if (!next_value(printer, bits / 8, &value)) return false;
    if (is_integer && shorts) bits = shorts == 1 ? 16 : 8;
    snprintf(format, sizeof format, "%%%.*s*.*%s%c", TLY_MIN(flag_count, 8), flags, is_integer ? "ll" : "", letter);
    if (letter == 'p') {
        fprintf(printer->stream, "0x%llx", (unsigned long long)value);
    } else if (letter == 's') {
        char *text = read_string(printer, value);
        if (!text) return false;
        fprintf(printer->stream, format, width, precision, text);
        free(text);
    } else if (letter == 'c') {
        fprintf(printer->stream, format, width, precision, (int)value);
    } else if (is_integer) {
        bool is_signed = letter == 'd' || letter == 'i';
        fprintf(printer->stream, format, width, precision,
                is_signed ? (long long)tly_sign_extend(value, bits) : (long long)tly_low_bits(value, bits));
    } else {
        fprintf(printer->stream, format, width, precision, tly_from_bits(value));
    }
    return true;
}

static bool print_lane(Printer *printer, uint64_t address) {
    char *format = read_string(printer, address);
    bool printed = format;
    for (const char *at = format; printed && *at;) {
        char letter = *at++;
        if (letter == '%' && *at != '%') {
            printed = print_value(printer, &at);
        } else {
            fputc(letter, printer->stream);
            at += letter == '%';
        }
    }
    free(format);
    return printed;
}

char *sim_format(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t format, uint64_t values, size_t slot) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    bool printed = stream && print_lane(&(Printer){warp, instr, lane, values, slot, stream}, format);
    if (!stream || fclose(stream) != 0) printed = tly_fail_memory(&warp->cluster->worker->error);
    if (printed) return text;
    free(text);
    return NULL;
}

bool sim_print(SimWarp *warp, char *text) {
    const TlyHost *host = &warp->cluster->worker->run->launch->host;
    if (!text) return false;
    if (host->print) host->print(host->context, text, strlen(text));
    free(text);
    return true;
}

bool sim_fail_assert(SimWarp *warp, const SimInstr *instr, unsigned lane, const char *message, size_t length) {
    return sim_fail(warp, instr, lane, TLY_ERROR_ASSERT, "device-side assert failed", "%.*s",
                    (int)TLY_MIN(length, TLY_MESSAGE_SIZE), message);
}

SIM_HANDLES(sim_printf) {
    SIM_EACH(lane, mask) {
        uint64_t format = sim_source(warp, instr, 0)[lane], values = sim_source(warp, instr, 1)[lane];
        if (!sim_print(warp, sim_format(warp, instr, lane, format, values, 1))) return SIM_FAILED;
    }
    return SIM_DONE;
}

SIM_HANDLES(sim_failed_assert) {
    Printer printer = {warp, instr, sim_first(mask)};
    char *message = read_string(&printer, sim_source(warp, instr, 0)[printer.lane]);
    if (message) sim_fail_assert(warp, instr, printer.lane, message, strlen(message));
    free(message);
    return SIM_FAILED;
}

SIM_HANDLES(sim_trap) {
    return sim_status(
        sim_fail(warp, instr, sim_first(mask), TLY_ERROR_PROGRAM, "trap", "%s", (const char *)instr->data));
}
