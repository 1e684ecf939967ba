/* launch KERNEL.ttir PROGRAMS DATA: runs a kernel of three pointers on the thirds of a file, and rewrites it. */
#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir/text/text.h"
#include "runtime/kernel.h"

enum { ARRAYS = 3, MOST_BYTES = 1 << 22 };

static size_t read_file(const char *path, char *bytes) {
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, MOST_BYTES, file) : 0;
    if (file) fclose(file);
    return size < MOST_BYTES ? size : 0;
}

int main(int count, char **words) {
    static _Alignas(64) char text[MOST_BYTES], data[MOST_BYTES];
    size_t length = count == 4 ? read_file(words[1], text) : 0, size = length ? read_file(words[3], data) / ARRAYS : 0;
    if (!size) return fprintf(stderr, "usage: launch KERNEL.ttir PROGRAMS DATA, with files below 4 MiB\n"), 2;
    TlyArg args[ARRAYS];
    for (size_t i = 0; i < ARRAYS; i++) args[i] = (TlyArg){(uintptr_t)(data + i * size), {data + i * size, size}};
    TlyLaunch launch = {{(uint32_t)strtoul(words[2], NULL, 10), 1, 1}, args, ARRAYS, .threads = 3};
    TlyError error = {0};
    TlyModule *module = tly_read_module(text, length, words[1], &error);
    TlyKernel *kernel = module ? tly_kernel_create(module, &error) : NULL;
    if (!kernel || !tly_kernel_launch(kernel, &launch, &error)) return fprintf(stderr, "%s\n", error.message), 1;
    FILE *file = fopen(words[3], "wb");
    bool written = file && fwrite(data, ARRAYS, size, file) == size;
    return !(file && fclose(file) == 0 && written);
}
