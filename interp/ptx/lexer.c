#include "interp/ptx/lexer.h"
#include "platform/platform.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static bool stop(PtxLexer *lexer) {
    lexer->at = "";
    return false;
}

bool tly_ptx_fail(PtxLexer *lexer, const char *format, ...) {
    char reason[256];
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    size_t length = strcspn(lexer->statement, ";\n");
    tly_fail(lexer->error, TLY_ERROR_PROGRAM, lexer->loc, "inline assembly: %s, in '%.*s'", reason,
             (int)TLY_MIN(length, 200), lexer->statement);
    return stop(lexer);
}

bool tly_ptx_past_limit(PtxLexer *lexer, const char *what, unsigned limit) {
    tly_fail(lexer->error, TLY_ERROR_LIMIT, lexer->loc, "inline assembly may have at most %u %s", limit, what);
    return stop(lexer);
}

char tly_ptx_peek(PtxLexer *lexer) {
    for (;;) {
        const char *at = lexer->at += strspn(lexer->at, " \t\r\n\f\v");
        if (at[0] != '/' || (at[1] != '/' && at[1] != '*')) return *at;
        const char *end = at[1] == '/' ? at + strcspn(at, "\n") : strstr(at + 2, "*/");
        if (!end) return tly_ptx_fail(lexer, "a comment is never closed");
        lexer->at = at[1] == '/' ? end : end + 2;
    }
}

bool tly_ptx_accept(PtxLexer *lexer, char punctuation) {
    if (tly_ptx_peek(lexer) != punctuation) return false;
    lexer->at++;
    return true;
}

bool tly_ptx_expect(PtxLexer *lexer, char punctuation) {
    return tly_ptx_accept(lexer, punctuation) || tly_ptx_fail(lexer, "expected '%c'", punctuation);
}

static bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c && strchr("_%.", c)); }

PtxText tly_ptx_word(PtxLexer *lexer) {
    tly_ptx_peek(lexer);
    const char *begin = lexer->at, *at = begin;
    for (;;) {
        if (starts_word(*at) || (at > begin && ptx_is_digit(*at)))
            at++;
        else if ((at[0] == ':' || at[0] == '$') && at[1] == at[0])
            at += 2;
        else if (at > begin && strncmp(at, "${:uid}", 7) == 0) /* LLVM makes a label unique with it */
            at += 7;
        else
            break;
    }
    lexer->at = at;
    return (PtxText){begin, (int)(at - begin)};
}

static uint64_t read_digits(PtxLexer *lexer, const char *begin, int base) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(begin, &end, base);
    if (end == begin || errno) return tly_ptx_fail(lexer, "a number is malformed or too large");
    lexer->at = end + (*end == 'U');
    return value;
}

static bool has_prefix(const char *text, char letter) { return text[0] == '0' && (text[1] | ' ') == letter; }

uint64_t tly_ptx_integer(PtxLexer *lexer) {
    if (!ptx_is_digit(tly_ptx_peek(lexer))) return tly_ptx_fail(lexer, "expected a number");
    return has_prefix(lexer->at, 'b') ? read_digits(lexer, lexer->at + 2, 2) : read_digits(lexer, lexer->at, 0);
}

static uint64_t apply(PtxLexer *lexer, char symbol, uint64_t a, uint64_t b) {
    switch (symbol) {
    case '|': return a | b;
    case '^': return a ^ b;
    case '&': return a & b;
    case '<': return b < 64 ? a << b : 0;
    case '>': return (uint64_t)((int64_t)a >> TLY_MIN(b, 63));
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    default:
        if (!b) return tly_ptx_fail(lexer, "a constant is divided by zero");
        return b == ~0ULL ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
    }
}

/* C's precedence, loosest first. The shifts are spelt twice. */
static const char *const operators[] = {"|", "^", "&", "<>", "+-", "*/"};

static uint64_t expression(PtxLexer *lexer, size_t level);

static uint64_t factor(PtxLexer *lexer) {
    if (lexer->depth == PTX_MAX_DEPTH) return tly_ptx_past_limit(lexer, "levels of nesting", PTX_MAX_DEPTH);
    lexer->depth++;
    uint64_t value;
    if (tly_ptx_accept(lexer, '-')) {
        value = 0 - factor(lexer);
    } else if (tly_ptx_accept(lexer, '~')) {
        value = ~factor(lexer);
    } else if (tly_ptx_accept(lexer, '(')) {
        value = expression(lexer, 0);
        tly_ptx_expect(lexer, ')');
    } else {
        value = tly_ptx_integer(lexer);
    }
    lexer->depth--;
    return value;
}

static uint64_t expression(PtxLexer *lexer, size_t level) {
    if (level == TLY_COUNT(operators)) return factor(lexer);
    uint64_t value = expression(lexer, level + 1);
    for (char symbol; (symbol = tly_ptx_peek(lexer)) && strchr(operators[level], symbol);) {
        lexer->at++;
        if (symbol == '<' || symbol == '>') tly_ptx_expect(lexer, symbol);
        value = apply(lexer, symbol, value, expression(lexer, level + 1));
    }
    return value;
}

/* The host's locale may spell the decimal point otherwise. */
static double read_decimal(PtxLexer *lexer, const char *begin) {
    TlyLocale locale;
    if (!tly_enter_c_locale(&locale)) return tly_fail_memory(lexer->error) || stop(lexer);
    char *end;
    double value = strtod(begin, &end);
    tly_leave_c_locale(&locale);
    lexer->at = end;
    return value;
}

PtxLiteral tly_ptx_literal(PtxLexer *lexer) {
    uint64_t negative = tly_ptx_peek(lexer) == '-';
    const char *digits = lexer->at + negative;
    if (has_prefix(digits, 'f')) return (PtxLiteral){true, read_digits(lexer, digits + 2, 16) ^ negative << 31, true};
    if (has_prefix(digits, 'd')) return (PtxLiteral){true, read_digits(lexer, digits + 2, 16) ^ negative << 63};
    char after = digits[strspn(digits, "0123456789")];
    if (after == '.' || (after | ' ') == 'e') return (PtxLiteral){true, tly_to_bits(read_decimal(lexer, lexer->at))};
    return (PtxLiteral){false, expression(lexer, 0)};
}
