/* Brings an operand of a dot from wherever it lies into rows of the type that accumulates, in one pass. */
#include "interp/isa/small_floats.h"

ALWAYS_INLINE Words load_wide(TlyElem elem, const char *from, uint32_t kept_bits) {
    const Bytes *bytes = (const Bytes *)from;
    switch (elem) {
    case TLY_I8: return sign_extend(from_bytes(bytes), 8);
    case TLY_F8E4NV: return widen_F8E4NV(from_bytes(bytes), (Words){0});
    case TLY_F8E5: return widen_f16(to_halves(from_bytes(bytes) << 8));
    case TLY_F16: return widen_f16(*(const Halves *)from);
    case TLY_BF16: return from_halves(*(const Halves *)from) << 16;
    default: return *(const Words *)from & kept_bits;
    }
}

/* Short rows far apart defeat the hardware's prefetcher. */
enum { ROWS_AHEAD = 8 };

ALWAYS_INLINE void widen_rows(Plane to, Plane from, size_t rows, size_t columns, TlyElem elem, uint32_t kept_bits) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column += WORDS) {
            const char *source = plane_at(from, row, column).data;
            __builtin_prefetch((const void *)((uintptr_t)source + ROWS_AHEAD * from.row));
            *(Words *)plane_at(to, row, column).data = load_wide(elem, source, kept_bits);
        }
    }
}

ALWAYS_INLINE void widen_columns(Plane to, Plane from, size_t rows, size_t columns, TlyElem elem, uint32_t kept_bits) {
    for (size_t column = 0; column < columns; column += WORDS) {
        for (size_t row = 0; row < rows; row += WORDS) {
            Words block[WORDS];
            const char *source = plane_at(from, row, column).data;
            UNROLLED for (int i = 0; i < WORDS; i++, source += from.column) block[i] =
                load_wide(elem, source, kept_bits);
            transpose_square(block);
            char *target = plane_at(to, row, column).data;
            UNROLLED for (int i = 0; i < WORDS; i++, target += to.row) * (Words *)target = block[i];
        }
    }
}

ALWAYS_INLINE void widen_as(Plane to, Plane from, size_t rows, size_t columns, TlyElem elem, int64_t size,
                            uint32_t kept_bits) {
    if (from.column == size && columns % WORDS == 0) {
        widen_rows(to, (Plane){from.data, from.row, size}, rows, columns, elem, kept_bits);
        return;
    }
    if (from.row == size && rows % WORDS == 0 && columns % WORDS == 0) {
        widen_columns(to, (Plane){from.data, size, from.column}, rows, columns, elem, kept_bits);
        return;
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column += WORDS) {
            char raw[VECTOR_BYTES] = {0};
            size_t count = TLY_MIN(columns - column, WORDS);
            for (size_t i = 0; i < count; i++) memcpy(raw + i * size, plane_at(from, row, column + i).data, size);
            Words wide = load_wide(elem, raw, kept_bits);
            memcpy(plane_at(to, row, column).data, &wide, count * sizeof(uint32_t));
        }
    }
}

void PER_ISA(widen)(void *out, size_t pitch, const Factor *factor, size_t rows, size_t columns) {
    Plane to = {out, (int64_t)pitch, sizeof(uint32_t)}, from = factor->plane;
    switch (factor->elem) {
    case TLY_I8: widen_as(to, from, rows, columns, TLY_I8, 1, 0); break;
    case TLY_F8E4NV: widen_as(to, from, rows, columns, TLY_F8E4NV, 1, 0); break;
    case TLY_F8E5: widen_as(to, from, rows, columns, TLY_F8E5, 1, 0); break;
    case TLY_F16: widen_as(to, from, rows, columns, TLY_F16, 2, 0); break;
    case TLY_BF16: widen_as(to, from, rows, columns, TLY_BF16, 2, 0); break;
    case TLY_F64:
        PER_ISA(copy)((Plane){out, (int64_t)pitch, sizeof(double)}, from, rows, columns, sizeof(double));
        break;
    default: widen_as(to, from, rows, columns, TLY_F32, 4, factor->to_tf32 ? TLY_TF32_BITS : ~0U);
    }
}
