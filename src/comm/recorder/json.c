/* The text of a dump, as docs/tracing.md describes it. It is printed, an entry on each line, since
 * a tree of a full ring would take ten times the memory. */
#include "comm/recorder/dump.h"

#include "base/text.h"
#include "transport/endpoint.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct printer {
    FILE *out;
    ticks now;
    int64_t unix_now_ns;
    double ns_per_tick;
} printer;

static printer printer_for(FILE *out, const snapshot *taken)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    const instant elapsed = clock_now() - taken->first_instant;
    const ticks now = ticks_now();
    return (printer){out, now, wall.tv_sec * SECOND + wall.tv_nsec,
                     (double)elapsed / (double)max_size(now - taken->first_ticks, 1)};
}

static void print_time(const printer *p, const char *key, ticks when)
{
    if (when != NOT_TIMED)
        fprintf(p->out, ", \"%s\": %" PRId64, key,
                p->unix_now_ns - (int64_t)((double)(int64_t)(p->now - when) * p->ns_per_tick));
}

/* Names are any bytes, and an error's text may be cut in mid-character, but JSON is UTF-8. */
static void print_text(const printer *p, const char *key, const char *text)
{
    fprintf(p->out, ", \"%s\": \"", key);
    for (size_t bytes; *text != '\0'; text += max_size(bytes, 1)) {
        uint32_t code;
        bytes = text_decode_character(text, &code);
        if (bytes == 0 || (code >= 0xd800 && code <= 0xdfff))
            fputs("\\ufffd", p->out);
        else if (code < ' ' || code == 0x7f || code == '"' || code == '\\')
            fprintf(p->out, "\\u%04x", code);
        else
            fwrite(text, 1, bytes, p->out);
    }
    fputc('"', p->out);
}

static void print_entry(const printer *p, const ring_entry *entry)
{
    static const char *const states[STATE_COUNT] = {[STATE_FINISHED] = "finished",
                                                    [STATE_FAILED] = "failed",
                                                    [STATE_QUEUED] = "queued",
                                                    [STATE_STARTED] = "started"};
    const signature *call = &entry->call.signature;
    fprintf(p->out,
            "\n  {\"number\": %" PRIu64 ", \"call\": \"%s\", \"state\": \"%s\", \"kind\": \"%s\", "
            "\"count\": %" PRIu64 ", \"type\": \"%s\"",
            entry->call.number, signature_describe(call).text, states[entry->state],
            calls[call->kind].name, call->count, dtypes[call->type].name);
    if (signature_is_message(call))
        fprintf(p->out, ", \"peer\": %d, \"tag\": %d", call->root, entry->call.tag);
    print_time(p, "queued_ns", entry->queued);
    print_time(p, "started_ns", entry->started);
    print_time(p, "ended_ns", entry->ended);
    fputc('}', p->out);
}

static void print_standing(const printer *p, const struct standing *standing)
{
    fprintf(p->out, ", \"last_started\": %" PRId64 ", \"last_finished\": %" PRId64 ", \"left\": %s",
            (int64_t)standing->calls_entered - 1, (int64_t)standing->calls_done - 1,
            standing->has_left ? "true" : "false");
    print_time(p, "failed_ns", standing->failed);
    if (standing->failed != NOT_TIMED)
        print_text(p, "error", standing->error.text);
}

static bool print_group(const printer *p, const held_record *held)
{
    const comm_record *record = held->record;
    ring_entry *entries = malloc(record->ring.capacity * sizeof(*entries));
    if (entries == NULL)
        return false;
    const size_t count = ring_read(&record->ring, entries);

    fprintf(p->out, "\n {\"id\": \"%016" PRIx64 "\"", record->id);
    print_text(p, "name", record->name);
    fprintf(p->out, ", \"rank\": %d, \"timeout_ms\": %" PRId64, record->rank,
            record->timeout / MILLISECOND);
    print_time(p, "formed_ns", record->seated);
    print_standing(p, &held->standing);
    fputs(",\n  \"members\": [", p->out);
    for (int r = 0; r < record->size; r++)
        fprintf(p->out, "%s{\"rank\": %d, \"pid\": %d}", r > 0 ? ", " : "",
                record->members[r].job_rank, record->members[r].pid);
    fputs("],\n  \"entries\": [", p->out);
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? "," : "", p->out);
        print_entry(p, &entries[i]);
    }
    fputs("]}", p->out);
    free(entries);
    return true;
}

static bool print_dump(FILE *out, const snapshot *taken, const char *reason)
{
    const printer p = printer_for(out, taken);
    fprintf(out,
            "{\"format\": \"" PLAIT_TRACE_FORMAT "\", \"version\": %d, \"reason\": \"%s\", "
            "\"rank\": %d, \"pid\": %d",
            PLAIT_TRACE_VERSION, reason, taken->job_rank, self.card.pid);
    print_text(&p, "host", self.card.host);
    print_time(&p, "time_ns", p.now);
    fputs(",\n\"groups\": [", out);
    for (size_t i = 0; i < taken->count; i++) {
        fputs(i > 0 ? "," : "", out);
        if (!print_group(&p, &taken->records[i]))
            return false;
    }
    fputs("]}\n", out);
    return !ferror(out);
}

plait_status dump_compose(const char *reason, plait_trace *out)
{
    snapshot taken;
    const plait_status status = snapshot_take(&taken);
    if (status != PLAIT_OK)
        return status;
    char *json = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&json, &bytes);
    bool printed = stream != NULL && print_dump(stream, &taken, reason);
    if (stream != NULL && fclose(stream) != 0)
        printed = false;
    *out = (plait_trace){taken.job_rank, self.card.pid, json, bytes};
    snapshot_release(&taken);
    if (printed)
        return PLAIT_OK;
    free(json);
    observe_nomem(0);
    return fail(PLAIT_ERR_NOMEM, "there is no memory for a dump; lower PLAIT_TRACE_ENTRIES");
}
