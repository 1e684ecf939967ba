/* The contents of a case's arrays, made from a short description with exact arithmetic only. */
#include "compiler/ir/number.h"
#include "conformance/generate/draft.h"

enum { MAX_BYTES = 1 << 30, MAX_BINADE = 1000 };
#define MAX_MAGNITUDE (1LL << 53)

typedef struct {
    const TlyArrayData *data;
    DType dtype;
    TlyElem elem;
    FillKind kind;
    uint64_t random;
} Filler;

static Filler filler_of(const TlyArrayData *data) {
    Filler filler = {data, .random = data->seed};
    while (filler.dtype < DTYPE_COUNT && strcmp(name_of(filler.dtype), data->dtype) != 0) filler.dtype++;
    while (filler.kind < FILL_COUNT && strcmp(fill_names[filler.kind], data->fill) != 0) filler.kind++;
    if (filler.dtype < DTYPE_COUNT) filler.elem = dtypes[filler.dtype].elem;
    return filler;
}

static uint64_t encode(TlyElem elem, double value) { return tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN); }

static uint64_t whole(const Filler *filler, int64_t value) {
    return is_float(filler->dtype) ? encode(filler->elem, (double)value) : (uint64_t)value;
}

static int64_t whole_between(Filler *filler, int64_t low, int64_t high) {
    return low + (int64_t)(next_random(&filler->random) % (uint64_t)(high - low + 1));
}

static double fraction(Filler *filler) { return ldexp((double)(next_random(&filler->random) >> 11), -53); }

static uint64_t spread(Filler *filler, int64_t low, int64_t high) {
    double value = 2 * fraction(filler) - 1;
    return encode(filler->elem, ldexp(value, (int)whole_between(filler, low, high)));
}

static uint64_t integer_edge(unsigned bits, size_t index) {
    const uint64_t sign = 1ULL << (bits - 1), root = 1ULL << bits / 2, fives = UINT64_MAX / 3;
    const uint64_t edges[EDGE_COUNT] = {0,        1,      2,        3,        7,        10,       100,
                                        -1ULL,    -2ULL,  -3ULL,    -100ULL,  sign,     sign + 1, sign - 1,
                                        fives,    ~fives, root,     root - 1, sign / 2, bits - 1, bits,
                                        bits + 1, 128,    sign - 2, 255,      257,      2049,     0x1000001};
    return edges[index];
}

static uint64_t float_edge(TlyElem elem, size_t index) {
    static const double values[] = {
        0,        -0.0,      1,  -1, 2, 3, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 1e10, 88.5, -100, 300.7, 3.141592653589793,
        INFINITY, -INFINITY, NAN};
    if (index < TLY_COUNT(values)) return encode(elem, values[index]);
    const uint64_t sign = 1ULL << (tly_elem_bits(elem) - 1), one = encode(elem, 1), normal = encode(elem, 2) - one;
    const uint64_t infinity = encode(elem, INFINITY), signed_nan = sign | infinity | normal / 2 | 1;
    const uint64_t codes[EDGE_COUNT - TLY_COUNT(values)] = {
        1, sign | (normal - 1), normal, infinity - 1, sign | (infinity - 1), one + 1, one - 1, signed_nan};
    return codes[index - TLY_COUNT(values)];
}

static uint64_t edge(const Filler *filler, size_t index) {
    return is_float(filler->dtype) ? float_edge(filler->elem, index) : integer_edge(bits_of(filler->dtype), index);
}

/* Halfway between two numbers of some float format, or a last place away from there. */
static uint64_t near_tie(Filler *filler) {
    TlyElem format = (TlyElem)whole_between(filler, TLY_F8E4NV, TLY_F32);
    uint64_t code = tly_low_bits(next_random(&filler->random), tly_elem_bits(format));
    double tie = (tly_float_decode(format, code) + tly_float_decode(format, code ^ 1)) / 2;
    return encode(filler->elem, tie) + (uint64_t)whole_between(filler, -1, 1);
}

/* A power of two, which may be a limit of some integer type, or its neighbour. */
static uint64_t near_power(Filler *filler) {
    int exponent = (int)whole_between(filler, 0, is_float(filler->dtype) ? 64 : bits_of(filler->dtype) - 1);
    bool negative = next_random(&filler->random) & 1;
    uint64_t power = is_float(filler->dtype) ? encode(filler->elem, ldexp(negative ? -1 : 1, exponent))
                                             : (negative ? UINT64_MAX : 1) << exponent;
    return power + (uint64_t)whole_between(filler, -1, 1);
}

/* Arrays with periods 1 and EDGE_COUNT hold every pair of edges between them. */
static uint64_t awkward(Filler *filler, size_t index) {
    const size_t pairs = (size_t)EDGE_COUNT * EDGE_COUNT;
    if (among(filler->dtype, FP8S))
        return filler->data->count >= 256 && index < 256 ? index : next_random(&filler->random);
    if (filler->data->count >= pairs && index < pairs)
        return edge(filler, index / (size_t)TLY_MAX(filler->data->low, 1) % EDGE_COUNT);
    bool floats = is_float(filler->dtype);
    switch (whole_between(filler, 0, 5)) {
    case 0: return edge(filler, (size_t)whole_between(filler, 0, EDGE_COUNT - 1));
    case 1: return near_power(filler);
    case 2: return floats ? near_tie(filler) : (uint64_t)whole_between(filler, 0, bits_of(filler->dtype) - 1);
    case 3: return next_random(&filler->random);
    default: return floats ? spread(filler, -2, 7) : (uint64_t)whole_between(filler, -100, 100);
    }
}

static uint64_t element(Filler *filler, size_t index) {
    int64_t low = filler->data->low, high = filler->data->high;
    switch (filler->kind) {
    case FILL_EDGES: return awkward(filler, index);
    case FILL_INTEGERS: return whole(filler, whole_between(filler, low, high));
    case FILL_UNIFORM: return encode(filler->elem, (double)low + (double)(high - low) * fraction(filler));
    case FILL_SPREAD: return spread(filler, low, high);
    case FILL_PERMUTATION: return whole(filler, (int64_t)index);
    default: return next_random(&filler->random);
    }
}

static const char *objection(const Filler *filler) {
    const TlyArrayData *data = filler->data;
    if (filler->dtype == DTYPE_COUNT) return "there is no such dtype";
    if (filler->kind == FILL_COUNT) return "the fill must be bits, edges, integers, uniform, spread or permutation";
    if (data->count == 0 || data->count > MAX_BYTES / size_of(filler->dtype)) return "it must have 1 byte to 1 GiB";
    if (data->low > data->high) return "low is above high";
    int64_t limit = filler->kind == FILL_SPREAD ? MAX_BINADE : MAX_MAGNITUDE;
    if (data->low < -limit || data->high > limit) return "low or high is too far from 0";
    bool needs_floats = filler->kind == FILL_UNIFORM || filler->kind == FILL_SPREAD;
    return needs_floats && !is_float(filler->dtype) ? "that fill needs floats" : NULL;
}

size_t tly_array_data_size(const TlyArrayData *data, TlyError *error) {
    Filler filler = filler_of(data);
    const char *problem = objection(&filler);
    if (!problem) return data->count * size_of(filler.dtype);
    tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "cannot make an array of '%s' filled with '%s': %s", data->dtype,
             data->fill, problem);
    return 0;
}

void tly_array_data_write(const TlyArrayData *data, char *bytes) {
    Filler filler = filler_of(data);
    if (objection(&filler)) return;
    size_t size = size_of(filler.dtype);
    for (size_t i = 0; i < data->count; i++) {
        uint64_t bits = tly_low_bits(element(&filler, i), bits_of(filler.dtype));
        size_t place = filler.kind == FILL_PERMUTATION ? (size_t)whole_between(&filler, 0, (int64_t)i) : i;
        memmove(bytes + i * size, bytes + place * size, size);
        memcpy(bytes + place * size, &bits, size);
    }
}
