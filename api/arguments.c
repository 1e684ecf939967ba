/* Arguments are kept as they were given, and are checked against the kernel's parameters at each launch. */
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"
#include "compiler/ir/number.h"

enum { DESCRIPTOR_ALIGNMENT = 16 };

typedef enum { UNSET, INTEGER, FLOAT, ARRAY, DEVICE_ADDRESS } Kind;

typedef struct {
    Kind kind;
    uint64_t bits;
    TlyStorage storage;
} Value;

struct TlyArguments {
    size_t count;
    size_t stray; /* an index past the end that was set */
    bool has_stray;
    Value values[];
};

TlyArguments *tly_arguments_create(size_t count) {
    TlyArguments *arguments = count <= UINT32_MAX ? calloc(1, sizeof *arguments + count * sizeof(Value)) : NULL;
    if (arguments) arguments->count = count;
    return arguments;
}

void tly_arguments_free(TlyArguments *arguments) { free(arguments); }

static void set(TlyArguments *arguments, size_t index, Value value) {
    if (!arguments) return;
    if (index < arguments->count) {
        arguments->values[index] = value;
        return;
    }
    arguments->stray = index;
    arguments->has_stray = true;
}

void tly_arguments_set_int(TlyArguments *arguments, size_t index, int64_t value) {
    set(arguments, index, (Value){INTEGER, (uint64_t)value});
}

void tly_arguments_set_float(TlyArguments *arguments, size_t index, double value) {
    set(arguments, index, (Value){FLOAT, tly_to_bits(value)});
}

void tly_arguments_set_array(TlyArguments *arguments, size_t index, void *data, size_t bytes) {
    set(arguments, index, (Value){ARRAY, (uintptr_t)data, {data, bytes}});
}

void tly_arguments_set_const_array(TlyArguments *arguments, size_t index, const void *data, size_t bytes) {
    set(arguments, index, (Value){ARRAY, (uintptr_t)data, {(char *)data, bytes, .read_only = true}});
}

void tly_arguments_set_device_address(TlyArguments *arguments, size_t index, uint64_t address) {
    set(arguments, index, (Value){DEVICE_ADDRESS, address});
}

/* These return what is wrong, or NULL. */

static const char *pack_pointer(const Value *value, bool on_gpu, TlyArg *arg) {
    if (value->kind != ARRAY && value->kind != DEVICE_ADDRESS) return "it needs an array or a device address";
    if (value->kind == DEVICE_ADDRESS && !on_gpu) return "only a GPU can follow a device address";
    if (!value->bits && value->storage.size) return "the array is NULL, but its size is not 0";
    if (value->storage.size > TLY_MIN((uint64_t)PTRDIFF_MAX, ~value->bits)) return "no array can have that size";
    arg->bits = value->bits;
    arg->storage = value->storage;
    arg->place = !value->bits ? TLY_NOWHERE : value->kind == ARRAY ? TLY_ON_HOST : TLY_ON_DEVICE;
    return NULL;
}

static const char *pack_number(const Value *value, TlyElem elem, TlyArg *arg) {
    if (tly_elem_is_float(elem)) {
        if (value->kind != INTEGER && value->kind != FLOAT) return "it needs a number";
        double real = value->kind == FLOAT ? tly_from_bits(value->bits) : (double)(int64_t)value->bits;
        arg->bits = tly_float_encode(elem, real, TLY_ROUND_NEAREST_EVEN);
        return NULL;
    }
    if (value->kind != INTEGER) return "it needs an integer";
    arg->bits = tly_low_bits(value->bits, tly_elem_bits(elem));
    bool fits = arg->bits == value->bits || (uint64_t)tly_sign_extend(arg->bits, tly_elem_bits(elem)) == value->bits;
    return fits ? NULL : "the integer does not fit";
}

static const char *pack(const Value *value, TlyType type, bool on_gpu, TlyArg *arg) {
    *arg = (TlyArg){0};
    if (value->kind == UNSET) return "it was not set";
    if (type.rank && !type.is_descriptor) return "a launch cannot pass a tile";
    return type.is_descriptor || type.elem == TLY_PTR ? pack_pointer(value, on_gpu, arg)
                                                      : pack_number(value, type.elem, arg);
}

/* Its extents and strides follow it. */
static const char *check_descriptor(TlyType type, const TlyArg *base) {
    const TlyArg *extents = base + 1, *strides = extents + type.rank;
    if (base->bits % DESCRIPTOR_ALIGNMENT) return "its base must be 16-byte aligned";
    if (strides[type.rank - 1].bits != 1) return "its last stride must be 1";
    for (unsigned axis = 0; axis < type.rank; axis++) {
        if (tly_sign_extend(extents[axis].bits, 32) <= 0) return "its extents must be positive";
        if (axis + 1 < type.rank && strides[axis].bits * tly_elem_size(type.elem) % DESCRIPTOR_ALIGNMENT)
            return "its outer strides must be multiples of 16 bytes";
    }
    return NULL;
}

static TlyDiagnostic *blame(const TlyFunc *func, uint32_t index, const char *problem) {
    const TlyValue *param = func->body->args[index];
    return tly_api_refuse("%.100s, argument %u (%.100s%s%s): %s", func->name, index, param->name ? param->name : "",
                          param->name ? ": " : "", tly_type_text(param->type).text, problem);
}

/* What the compiler has assumed of the packed values. */
static TlyDiagnostic *check_promises(const TlyFunc *func, const TlyArg *args) {
    for (uint32_t i = 0; i < func->body->arg_count; i++) {
        const TlyValue *param = func->body->args[i];
        const char *problem = param->type.is_descriptor ? check_descriptor(param->type, &args[i]) : NULL;
        if (problem) return blame(func, i, problem);
        /* Only the power of two in a divisor is ever used. */
        uint32_t divisor = param->hints ? param->hints->divisibility[0] & -param->hints->divisibility[0] : 0;
        if (!divisor || tly_elem_is_float(param->type.elem) || args[i].bits % divisor == 0) continue;
        char text[96];
        (void)snprintf(text, sizeof text, "the IR was made for %s that is a multiple of %u",
                       args[i].place ? "an address" : "a value", divisor);
        return blame(func, i, text);
    }
    return NULL;
}

TlyDiagnostic *tly_pack_arguments(const TlyArguments *arguments, const TlyFunc *func, bool on_gpu, TlyArg *args) {
    uint32_t count = func->body->arg_count;
    if (arguments->count != count)
        return tly_api_refuse("%.100s takes %u arguments, but the launch has %zu", func->name, count, arguments->count);
    if (arguments->has_stray)
        return tly_api_refuse("%.100s takes %u arguments, but index %zu was set", func->name, count, arguments->stray);
    unsigned place = TLY_NOWHERE;
    for (uint32_t i = 0; i < count; i++) {
        const char *problem = pack(&arguments->values[i], func->body->args[i]->type, on_gpu, &args[i]);
        if (place && args[i].place && args[i].place != place)
            problem = "a launch takes host arrays or device addresses, not both";
        if (problem) return blame(func, i, problem);
        if (!place) place = args[i].place;
    }
    return check_promises(func, args);
}
