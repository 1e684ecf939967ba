/* A draft as a Python module: the lines that its effects need, their helpers, and the launch. */
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/writer.h"
#include "conformance/generate/vocabulary.h"

static bool is_removed(const Draft *d, int index) {
    for (; index != NO_LINE; index = d->lines[index].parent)
        if (d->lines[index].is_removed) return true;
    return false;
}

int tly_enclosing_block(const Draft *d, const Line *line) {
    int outer = line->parent;
    while (outer != NO_LINE && d->lines[outer].is_unwrapped) outer = d->lines[outer].parent;
    return outer;
}

unsigned tly_depth_inside(const Draft *d, int header) {
    return header == NO_LINE ? 0 : 1 + tly_depth_inside(d, tly_enclosing_block(d, &d->lines[header]));
}

/* What a line shows: nothing, for an unwrapped branch. */
static const char *text_of(const Line *line) { return line->is_unwrapped ? line->first_iteration : line->text; }

static void mark_live(const Draft *d, int index, bool *live);

static void mark_names(const Draft *d, const char *text, bool *live) {
    for (int used; text && (used = tly_next_name(&text, "v")) >= 0;) mark_live(d, used, live);
}

static void mark_live(const Draft *d, int index, bool *live) {
    if (index == NO_LINE || index >= (int)d->line_count || live[index] || is_removed(d, index)) return;
    const Line *line = &d->lines[index];
    live[index] = true;
    mark_names(d, text_of(line), live);
    mark_names(d, line->observer, live);
    mark_live(d, tly_enclosing_block(d, line), live);
    if (line->other_branch < index) mark_live(d, line->other_branch, live);
    for (int later = index; later < (int)d->line_count; later++)
        if (d->lines[later].updated == index) mark_live(d, later, live);
}

void tly_draft_find_live(const Draft *d, bool *live) {
    memset(live, 0, MAX_LINES * sizeof *live);
    for (unsigned i = 0; i < d->line_count; i++)
        if (d->lines[i].is_effect || d->lines[i].observer) mark_live(d, (int)i, live);
}

static void write_indented(TlyWriter *out, const char *text, int depth) {
    while (text && *text) {
        size_t length = strcspn(text, "\n");
        tly_writef(out, "%*s%.*s\n", 4 * depth, "", (int)length, text);
        text += length + (text[length] != 0);
    }
}

static void write_body(TlyWriter *out, const Draft *d) {
    bool live[MAX_LINES];
    tly_draft_find_live(d, live);
    int empty_block = 1; /* the depth of a block that has no line yet, or 0 */
    for (unsigned i = 0; i < d->line_count; i++) {
        const Line *line = &d->lines[i];
        if (!live[i] || !text_of(line)) continue;
        int depth = 1 + (int)tly_depth_inside(d, tly_enclosing_block(d, line));
        if (depth < empty_block) write_indented(out, "pass", empty_block);
        write_indented(out, text_of(line), depth);
        write_indented(out, line->observer, depth);
        empty_block = line->is_header && !line->is_unwrapped ? depth + 1 : 0;
    }
    if (empty_block) write_indented(out, "pass", empty_block);
}

/* A helper comes in the table before those that it uses. */
static void write_helpers(TlyWriter *out, const char *body) {
    bool used[HELPER_COUNT] = {0};
    for (unsigned i = 0; i < HELPER_COUNT; i++) {
        used[i] = strstr(body, tly_helpers[i].name);
        for (unsigned user = 0; user < i; user++)
            used[i] |= used[user] && strstr(tly_helpers[user].definition, tly_helpers[i].name);
        if (used[i]) tly_writef(out, "%s\n\n\n", tly_helpers[i].definition);
    }
}

static void write_module(TlyWriter *out, const Draft *d, const char *body) {
    bool used[MAX_PARAMS] = {0};
    const char *rest = d->ir ? d->ir : body;
    for (int param; (param = tly_next_name(&rest, "psd")) >= 0;) used[TLY_MIN(param, MAX_PARAMS - 1)] = true;
    bool has_descriptor = false;
    for (unsigned i = 0; i < d->param_count; i++) has_descriptor |= used[i] && d->params[i].name[0] == 'd';

    tly_writef(out, "%sfrom tilery.conformance.cases import Array, Case%s\n%s\n\n",
               d->ir ? "" : "import tilery\nimport tilery.language as tl\n", has_descriptor ? ", Descriptor" : "",
               strstr(body, "libdevice.") ? "from tilery.language.extra import libdevice\n" : "");
    if (d->ir) {
        tly_writef(out, "kernel = \"\"\"\n%s\"\"\"\n", d->ir);
    } else {
        write_helpers(out, body);
        tly_write(out, "@tilery.jit\ndef kernel(");
        for (unsigned i = 0, written = 0; i < d->param_count; i++)
            if (used[i]) tly_writef(out, "%s%s", written++ ? ", " : "", d->params[i].name);
        tly_writef(out, "):\n%s", body);
    }
    tly_write(out, "\n\narguments = [\n");
    for (unsigned i = 0; i < d->param_count; i++)
        if (used[i]) tly_writef(out, "    %s,  # %s\n", d->params[i].argument, d->params[i].name);
    tly_writef(out, "]\ncase = Case(kernel, (%u, %u, %u), arguments, num_warps=%u, num_stages=%u%s)\n", d->grid[0],
               d->grid[1], d->grid[2], 1U << d->log2_warps, d->stages, d->options);
}

/* The body if `body` is NULL, and else the module around it. NULL when memory runs out. */
static char *written(const Draft *d, const char *body) {
    TlyWriter out = {0};
    if (body)
        write_module(&out, d, body);
    else
        write_body(&out, d);
    return tly_writer_finish(&out);
}

bool tly_draft_render(const Draft *d, TlyCase *item, TlyError *error) {
    char *body = d->failed ? NULL : written(d, NULL);
    item->source = body ? written(d, body) : NULL;
    item->floats_race = d->floats_race;
    free(body);
    return item->source || tly_fail_memory(error);
}
