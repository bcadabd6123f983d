#include "transfer/loan.h"

#include "transfer/channel.h"

#include <string.h>

enum { MAX_WINDOWS = 4096 };

/* In the order that they are tried. */
static const direct_path *const paths[] = {&direct_mapped, &direct_device_ipc};

/* A LOAN's body is this, the spans, the windows' names, and then any indices. */
typedef struct loan_header {
    uint16_t path, has_indices;
    uint32_t window_count;
    uint64_t span_count;
    pattern pattern;
} loan_header;

typedef struct lent_span {
    uint64_t window, offset, bytes;
} lent_span;

typedef struct window {
    list_node node;
    table_entry by_name;
    const direct_path *path;
    window_name name;
    span open;
    _Atomic size_t loans; /* only the channel's thread raises it */
    bool is_retracted;
} window;

/* ---- The source ---- */

/* The number of distinct names, or 0 if some span is out of the path's reach. */
static size_t locate_spans(channel *ch, const direct_path *path, const view *v, lent_span *lent,
                           window_name *names)
{
    size_t count = 0;
    for (size_t i = 0; i < v->span_count; i++) {
        window_name name = {{0}};
        if (!path->locate(ch, &v->spans[i], &name, &lent[i].offset))
            return 0;
        size_t place = count;
        while (place > 0 && memcmp(&names[place - 1], &name, sizeof(name)) != 0)
            place--;
        if (place == 0 && count == MAX_WINDOWS)
            return 0;
        if (place == 0)
            names[count++] = name;
        lent[i].window = (place > 0 ? place : count) - 1;
        lent[i].bytes = v->spans[i].bytes;
    }
    return count;
}

letter *loan_write(channel *ch, const view *v, const direct_path **path)
{
    const size_t index_bytes = v->indices != NULL ? v->pattern.blocks * sizeof(uint32_t) : 0;
    const size_t most = sizeof(loan_header) + v->span_count * sizeof(lent_span) +
                        min_size(v->span_count, MAX_WINDOWS) * sizeof(window_name) + index_bytes;
    letter *l = most <= MAX_BODY_BYTES ? letter_create(SAY_LOAN, most) : NULL;
    for (size_t p = 0; l != NULL && p < COUNT_OF(paths); p++) {
        loan_header *header = (loan_header *)l->body;
        lent_span *lent = (lent_span *)(header + 1);
        window_name *names = (window_name *)(lent + v->span_count);
        const size_t count = locate_spans(ch, paths[p], v, lent, names);
        if (count == 0)
            continue;
        *header = (loan_header){paths[p]->id, v->indices != NULL, count, v->span_count, v->pattern};
        if (v->indices != NULL)
            memcpy(names + count, v->indices, index_bytes);
        l->header.bytes = (char *)(names + count) + index_bytes - l->body;
        *path = paths[p];
        return l;
    }
    free(l);
    return NULL;
}

/* ---- The sink ---- */

void loan_free(loan *l)
{
    if (l == NULL)
        return;
    for (size_t i = 0; l->windows != NULL && i < l->window_count; i++)
        if (l->windows[i] != NULL)
            l->windows[i]->loans--;
    free(l->windows);
    free(l->view.spans);
    free(l->body);
    free(l);
}

static const direct_path *path_of(const loan_header *header)
{
    for (size_t p = 0; p < COUNT_OF(paths); p++)
        if (paths[p]->id == header->path)
            return paths[p];
    return NULL;
}

static bool has_its_size(const loan_header *header, size_t bytes)
{
    if (bytes < sizeof(*header) || header->span_count > bytes || header->window_count > MAX_WINDOWS)
        return false;
    const uint64_t indices = header->has_indices ? header->pattern.blocks : 0;
    return indices <= bytes && bytes == sizeof(*header) + header->span_count * sizeof(lent_span) +
                                            header->window_count * sizeof(window_name) +
                                            indices * sizeof(uint32_t);
}

static plait_status parse(loan *l, size_t bytes)
{
    const loan_header *header = l->body;
    if (!has_its_size(header, bytes) || (l->path = path_of(header)) == NULL)
        return fail_garbled("a loan");
    l->lent = (const lent_span *)(header + 1);
    l->names = (const window_name *)(l->lent + header->span_count);
    l->window_count = header->window_count;
    l->view =
        (view){allocate(header->span_count * sizeof(span)), header->span_count, header->pattern,
               header->has_indices ? (uint32_t *)(l->names + l->window_count) : NULL};
    l->cursor = (cursor){.view = &l->view};
    l->windows = allocate(l->window_count * sizeof(window *));
    if (l->view.spans == NULL || l->windows == NULL)
        return PLAIT_ERR_NOMEM;
    for (size_t i = 0; i < l->view.span_count; i++) {
        if (l->lent[i].window >= l->window_count)
            return fail_garbled("a loan");
        l->view.spans[i].bytes = l->lent[i].bytes;
    }
    return view_is_sound(&l->view) ? PLAIT_OK : fail_garbled("a loan");
}

plait_status loan_read(void *body, size_t bytes, loan **out)
{
    loan *l = allocate(sizeof(*l));
    if (l == NULL) {
        free(body);
        return PLAIT_ERR_NOMEM;
    }
    l->body = body;
    const plait_status status = parse(l, bytes);
    if (status == PLAIT_OK)
        *out = l;
    else
        loan_free(l);
    return status;
}

/* Device memory is open only to the device that opened it. */
static bool serves(const window *w, const plait_device *reader)
{
    return w->open.device == NULL || w->open.device == reader;
}

/* The one device that holds any of the view, or NULL. */
static plait_device *only_device(const view *v)
{
    plait_device *found = view_device(v);
    for (size_t i = 0; i < v->span_count; i++)
        if (v->spans[i].device != NULL && v->spans[i].device != found)
            return NULL;
    return found;
}

/* Leaves `*out` NULL if the window is still on its way. */
static plait_status hold_window(channel *ch, const direct_path *path, const window_name *name,
                                plait_device *reader, window **out)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof(name->bytes); i++)
        hash = hash * 31 + name->bytes[i];
    for (table_entry *e = table_find(&ch->windows_by_name, hash); e != NULL;
         e = table_find_next(e)) {
        window *known = CONTAINER_OF(e, window, by_name);
        if (known->path == path && serves(known, reader) &&
            memcmp(&known->name, name, sizeof(*name)) == 0) {
            known->loans++;
            *out = known;
            return PLAIT_OK;
        }
    }

    window *w = allocate(sizeof(*w));
    const plait_status status =
        w == NULL ? PLAIT_ERR_NOMEM : path->open(ch, name, reader, &w->open);
    if (status != PLAIT_OK || w->open.memory == NULL) {
        free(w);
        return status;
    }
    w->path = path;
    w->name = *name;
    w->loans = 1;
    list_append(&ch->windows, &w->node);
    table_insert(&ch->windows_by_name, &w->by_name, hash);
    *out = w;
    return PLAIT_OK;
}

plait_status loan_open(loan *l, channel *ch, const view *sink)
{
    /* With patterns, span i goes to span i. */
    const bool is_paired = sink->pattern.blocks > 0 && sink->span_count == l->view.span_count;
    plait_device *sole_reader = only_device(sink);
    for (size_t i = 0; i < l->view.span_count; i++) {
        const lent_span *lent = &l->lent[i];
        window **w = &l->windows[lent->window];
        plait_device *reader = is_paired ? sink->spans[i].device : sole_reader;
        const plait_status status =
            *w != NULL ? PLAIT_OK : hold_window(ch, l->path, &l->names[lent->window], reader, w);
        if (status != PLAIT_OK || *w == NULL)
            return status;
        if (!serves(*w, reader))
            return fail(PLAIT_ERR_UNSUPPORTED, "one allocation would go to several devices");
        const span *open = &(*w)->open;
        if (lent->offset > open->bytes || lent->bytes > open->bytes - lent->offset)
            return fail_garbled("a loan");
        l->view.spans[i] = (span){open->memory + lent->offset, lent->bytes, open->device};
    }
    l->is_open = true;
    return PLAIT_OK;
}

void windows_retract(channel *ch)
{
    list_each (window, w, &ch->windows)
        w->is_retracted = w->path->close != NULL;
    ch->has_retracted_windows = true;
}

void windows_sweep(channel *ch, bool all)
{
    ch->has_retracted_windows = false;
    list_each (window, w, &ch->windows) {
        if (!all && (!w->is_retracted || w->loans > 0)) {
            ch->has_retracted_windows |= w->is_retracted;
            continue;
        }
        if (w->path->close != NULL)
            w->path->close(&w->open);
        list_remove(&w->node);
        table_remove(&ch->windows_by_name, &w->by_name);
        free(w);
    }
}
