/* A timeline in the JSON trace-event format, which Perfetto and chrome://tracing open: a process
 * for each rank, and in it a track for each group. */
#include "trace/words.h"

#include <jansson.h>
#include <plait/plait.h>

typedef struct timeline {
    FILE *out;
    int64_t origin_ns; /* taken off all times, which would not fit a double */
    int64_t events;
} timeline;

static void emit(timeline *t, json_t *event)
{
    if (event == NULL)
        return;
    fputs(t->events++ > 0 ? ",\n" : "\n", t->out);
    json_dumpf(event, t->out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
}

static double microseconds(int64_t ns)
{
    return (double)ns / 1e3;
}

/* Numbered from 1, since 0 stands for the idle process. */
static json_t *event_on(const view *v, int track, const char *phase, const char *name)
{
    return json_pack("{ss ss si si}", "ph", phase, "name", name, "pid", view_rank(v) + 1, "tid",
                     track);
}

static json_t *with(json_t *event, const char *key, json_t *value)
{
    json_object_set_new(event, key, value);
    return event;
}

static json_t *at(const timeline *t, json_t *event, int64_t ns)
{
    return with(event, "ts", json_real(microseconds(ns - t->origin_ns)));
}

static void emit_name(timeline *t, const view *v, int track, const char *what, const char *name)
{
    emit(t, with(event_on(v, track, "M", what), "args", json_pack("{ss}", "name", name)));
}

static void emit_entry(timeline *t, const group *g, const view *v, int track, const entry *e)
{
    const int64_t begin = e->started_ns != 0 ? e->started_ns : e->queued_ns;
    int64_t end = e->state == QUEUED || e->state == STARTED ? v->dump->time_ns : e->ended_ns;
    if (end < begin)
        end = begin;
    json_t *details =
        json_pack("{ss ss sf}", "call", name_entry(g, e).text, "state", state_names[e->state],
                  "queued_for_us", microseconds(begin - e->queued_ns));
    /* A group's collectives run one at a time; the rest may overlap, and so are asynchronous. */
    if (!e->is_message && e->started_ns != 0) {
        json_t *event = with(at(t, event_on(v, track, "X", e->kind), begin), "args", details);
        emit(t, with(event, "dur", json_real(microseconds(end - begin))));
        return;
    }
    const int64_t id = t->events;
    json_t *ends[] = {with(at(t, event_on(v, track, "b", e->kind), begin), "args", details),
                      at(t, event_on(v, track, "e", e->kind), end)};
    for (int i = 0; i < 2; i++)
        emit(t, with(with(ends[i], "cat", json_string("plait")), "id", json_integer(id)));
}

static void emit_view(timeline *t, const group *g, const view *v, int track)
{
    words process = {""}, thread = {""};
    append(&process, "rank %d", view_rank(v));
    append(&thread, "group %s", g->title);
    emit_name(t, v, track, "process_name", process.text);
    emit_name(t, v, track, "thread_name", thread.text);
    for (size_t i = 0; i < v->entry_count; i++)
        emit_entry(t, g, v, track, &v->entries[i]);
    if (v->error != NULL)
        emit(t, with(at(t, event_on(v, track, "i", "failure"), v->failed_ns), "args",
                     json_pack("{ss}", "error", v->error)));
}

bool job_write_perfetto(const job *j, const char *path)
{
    timeline t = {.out = export_open(path), .origin_ns = INT64_MAX};
    if (t.out == NULL)
        return false;
    for (size_t i = 0; i < j->dump_count; i++)
        if (j->dumps[i]->views[0].formed_ns < t.origin_ns)
            t.origin_ns = j->dumps[i]->views[0].formed_ns;

    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", t.out);
    int track = PLAIT_MAX_RANKS; /* tracks and processes share their numbers */
    for (const group *g = j->groups; g < j->groups + j->group_count; g++)
        for (int seat = 0; seat < g->size; seat++)
            if (g->seats[seat] != NULL)
                emit_view(&t, g, g->seats[seat], ++track);
    fputs("\n]}\n", t.out);
    return export_close(t.out, path);
}
