/* Reads a dump, and trusts none of it. */
#include "trace/dump.h"

#include "args.h"

#include <jansson.h>
#include <limits.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Leaves room to add and subtract times and numbers. */
#define LARGEST (INT64_MAX / 2)

const char *const state_names[ENTRY_STATES] = {"queued", "started", "finished", "failed"};

void *allocate(size_t count, size_t bytes_each)
{
    void *memory = calloc(count + (count == 0), bytes_each);
    if (memory != NULL)
        return memory;
    complain("out of memory; give it fewer dumps at a time");
    exit(EXIT_USAGE);
}

const entry *view_find_collective(const view *v, int64_t number)
{
    for (size_t i = v->entry_count; i-- > 0;)
        if (!v->entries[i].is_message && v->entries[i].number == number)
            return &v->entries[i];
    return NULL;
}

const entry *view_find_other_half(const view *peer, int seat, const entry *message)
{
    for (size_t i = 0; i < peer->entry_count; i++) {
        const entry *e = &peer->entries[i];
        if (e->number == message->number && e->is_message && e->is_send != message->is_send &&
            e->peer == seat)
            return e;
    }
    return NULL;
}

/* It keeps the first fault, and its getters go on with harmless values. */
typedef struct reader {
    char place[64];
    char fault[200];
} reader;

static void reject(reader *r, const char *key, const char *wanted)
{
    if (r->fault[0] == '\0')
        snprintf(r->fault, sizeof(r->fault), "%s%s should be %s", r->place, key, wanted);
}

static bool has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value != NULL && !json_is_null(value);
}

static int64_t get_number(reader *r, const json_t *object, const char *key, int64_t least,
                          int64_t most)
{
    const json_t *value = json_object_get(object, key);
    const int64_t number = json_integer_value(value);
    if (json_is_integer(value) && number >= least && number <= most)
        return number;
    reject(r, key, json_is_integer(value) ? "within its range" : "a whole number");
    return least;
}

static int64_t get_optional_time(reader *r, const json_t *object, const char *key)
{
    return has(object, key) ? get_number(r, object, key, 0, LARGEST) : 0;
}

static const char *get_text(reader *r, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (text == NULL)
        reject(r, key, "a string");
    return text != NULL ? text : "";
}

static void copy_text(reader *r, const json_t *object, const char *key, char *out, size_t capacity)
{
    if ((size_t)snprintf(out, capacity, "%s", get_text(r, object, key)) >= capacity)
        reject(r, key, "shorter");
}

static const json_t *get_list(reader *r, const json_t *object, const char *key)
{
    const json_t *list = json_object_get(object, key);
    if (!json_is_array(list))
        reject(r, key, "a list");
    return list;
}

static void read_entry(reader *r, const json_t *object, int size, entry *e)
{
    e->number = get_number(r, object, "number", 0, LARGEST);
    e->count = get_number(r, object, "count", 0, INT64_MAX);
    copy_text(r, object, "call", e->call, sizeof(e->call));
    copy_text(r, object, "kind", e->kind, sizeof(e->kind));
    copy_text(r, object, "type", e->type, sizeof(e->type));
    const char *state = get_text(r, object, "state");
    while (e->state < FAILED && strcmp(state, state_names[e->state]) != 0)
        e->state++;
    if (strcmp(state, state_names[e->state]) != 0)
        reject(r, "state", "queued, started, finished or failed");
    e->is_send = strcmp(e->kind, "send") == 0;
    e->is_message = e->is_send || strcmp(e->kind, "recv") == 0;
    if (e->is_message) {
        e->peer = (int)get_number(r, object, "peer", e->is_send ? 0 : PLAIT_ANY_SOURCE, size - 1);
        e->tag = (int)get_number(r, object, "tag", 0, INT_MAX);
    }
    e->queued_ns = get_number(r, object, "queued_ns", 0, LARGEST);
    e->started_ns = get_optional_time(r, object, "started_ns");
    e->ended_ns = get_optional_time(r, object, "ended_ns");
}

static void read_view(reader *r, const json_t *object, size_t place, view *v)
{
    snprintf(r->place, sizeof(r->place), "groups[%zu].", place);
    const json_t *members = get_list(r, object, "members");
    const json_t *entries = get_list(r, object, "entries");
    if (json_array_size(members) < 1 || json_array_size(members) > PLAIT_MAX_RANKS) {
        reject(r, "members", "a list of the group's ranks");
        return;
    }
    v->size = (int)json_array_size(members);
    copy_text(r, object, "id", v->id, sizeof(v->id));
    copy_text(r, object, "name", v->name, sizeof(v->name));
    v->seat = (int)get_number(r, object, "rank", 0, v->size - 1);
    v->timeout_ms = get_number(r, object, "timeout_ms", 0, LARGEST);
    v->formed_ns = get_number(r, object, "formed_ns", 0, LARGEST);
    v->failed_ns = get_optional_time(r, object, "failed_ns");
    v->last_started = get_number(r, object, "last_started", -1, LARGEST);
    v->last_finished = get_number(r, object, "last_finished", -1, LARGEST);
    if (!json_is_boolean(json_object_get(object, "left")))
        reject(r, "left", "true or false");
    v->has_left = json_is_true(json_object_get(object, "left"));
    if (has(object, "error")) {
        const char *error = get_text(r, object, "error");
        v->error = memcpy(allocate(strlen(error) + 1, 1), error, strlen(error) + 1);
    }

    v->members = allocate(v->size, sizeof(member));
    for (int seat = 0; seat < v->size; seat++) {
        snprintf(r->place, sizeof(r->place), "groups[%zu].members[%d].", place, seat);
        const json_t *who = json_array_get(members, seat);
        v->members[seat].rank = (int)get_number(r, who, "rank", 0, PLAIT_MAX_RANKS - 1);
        v->members[seat].pid = (int)get_number(r, who, "pid", 0, INT_MAX);
    }
    v->entry_count = json_array_size(entries);
    v->entries = allocate(v->entry_count, sizeof(entry));
    for (size_t i = 0; i < v->entry_count; i++) {
        snprintf(r->place, sizeof(r->place), "groups[%zu].entries[%zu].", place, i);
        read_entry(r, json_array_get(entries, i), v->size, &v->entries[i]);
    }
}

static void read_dump(reader *r, const json_t *root, dump *d)
{
    d->rank = (int)get_number(r, root, "rank", 0, PLAIT_MAX_RANKS - 1);
    d->pid = (int)get_number(r, root, "pid", 0, INT_MAX);
    copy_text(r, root, "host", d->host, sizeof(d->host));
    d->time_ns = get_number(r, root, "time_ns", 0, LARGEST);
    const json_t *groups = get_list(r, root, "groups");
    d->view_count = json_array_size(groups);
    if (d->view_count == 0)
        reject(r, "groups", "a list of one or more");
    d->views = allocate(d->view_count, sizeof(view));
    for (size_t i = 0; i < d->view_count; i++) {
        d->views[i].dump = d;
        read_view(r, json_array_get(groups, i), i, &d->views[i]);
    }
}

static reading read_root(const char *origin, const json_t *root, dump **out)
{
    reader r = {0};
    if (strcmp(get_text(&r, root, "format"), PLAIT_TRACE_FORMAT) != 0) {
        complain("%s is not a plait dump: it lacks \"format\": \"" PLAIT_TRACE_FORMAT "\"", origin);
        return IS_FOREIGN;
    }
    const int version = (int)get_number(&r, root, "version", 1, INT_MAX);
    if (version > PLAIT_TRACE_VERSION) {
        complain("%s has format version %d, but this plait reads only %d; use the plait that "
                 "wrote it",
                 origin, version, PLAIT_TRACE_VERSION);
        return IS_DAMAGED;
    }
    dump *d = allocate(1, sizeof(*d));
    read_dump(&r, root, d);
    if (r.fault[0] == '\0') {
        *out = d;
        return WAS_READ;
    }
    complain("%s is damaged: %s; use the file as plait wrote it", origin, r.fault);
    dump_free(d);
    return IS_DAMAGED;
}

static reading explain_bad_json(const char *origin, const char *text, size_t bytes,
                                const json_error_t *error)
{
    if (bytes == 0) {
        complain("%s is empty; copy it again", origin);
    } else if (bytes >= 4 && memchr(text, '\0', 4) != NULL && memchr(text, '{', bytes) != NULL) {
        complain("%s is UTF-16 or binary, but dumps are UTF-8; copy it again, unconverted", origin);
    } else if (json_error_code(error) == json_error_premature_end_of_input) {
        complain("%s is cut short at line %d; copy it again", origin, error->line);
    } else if (memmem(text, bytes, PLAIT_TRACE_FORMAT, strlen(PLAIT_TRACE_FORMAT)) != NULL) {
        complain("%s is damaged at line %d: %s; use the file as plait wrote it", origin,
                 error->line, error->text);
    } else {
        complain("%s is not a plait dump: it is not JSON", origin);
        return IS_FOREIGN;
    }
    return IS_DAMAGED;
}

reading dump_parse(const char *origin, const char *text, size_t bytes, dump **out)
{
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    const size_t mark = sizeof(byte_order_mark);
    if (bytes >= mark && memcmp(text, byte_order_mark, mark) == 0)
        text += mark, bytes -= mark;
    json_error_t error;
    json_t *root = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &error);
    if (root == NULL)
        return explain_bad_json(origin, text, bytes, &error);
    const reading result = read_root(origin, root, out);
    json_decref(root);
    return result;
}

void dump_free(dump *d)
{
    for (size_t i = 0; i < d->view_count; i++) {
        free(d->views[i].members);
        free(d->views[i].error);
        free(d->views[i].entries);
    }
    free(d->views);
    free(d);
}
