/* The IR as text: TTIR, as Triton 3.6 prints it. docs/ir.md describes the format. */
#pragma once

#include "compiler/ir/ir.h"

enum { TLY_TEXT_VERSION = 1 };

/* The text of a verified module, for the caller to free. NULL when memory runs out. */
char *tly_print_module(const TlyModule *module, bool with_locations, TlyError *error);

/* A verified module, or NULL. Then the message starts with file:line:column, and error->loc is NULL.
 * An op for which the text gives no location gets its place in `file`. */
TlyModule *tly_read_module(const char *text, size_t length, const char *file, TlyError *error);
