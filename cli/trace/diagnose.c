/* Says who is missing, late or mismatched in each group, and at which call. */
#include "trace/words.h"

#include <inttypes.h>
#include <plait/plait.h>
#include <stdlib.h>
#include <string.h>

/* A dump of a running job catches calls in flight; only one this old is waiting for somebody. */
#define LONG_WAIT_NS 100000000

#define ONLY_AN_OLD_DUMP "left only a dump from before the failure"

enum { NO_CALL = -1, MOST_MESSAGES = 10 };

/* In the order in which they are printed. */
typedef enum verdict { MISSING, LATE, MISMATCHED, WAITING, AHEAD, FINE } verdict;

static const char *const verdict_names[] = {"missing", "late", "mismatched", "waiting", "ahead"};

/* Its words suit one rank or several, so that ranks with the same finding can share a line. */
typedef struct finding {
    verdict verdict;
    words what;
} finding;

typedef struct inquest {
    const job *job;
    const group *group;
    const view *first_to_fail; /* or NULL */
    int64_t call;              /* the collective that holds the group up, or NO_CALL */
    int64_t most_finished;
    bool calls_differ, all_left;
    size_t stuck_messages;
} inquest;

static bool is_stuck(const view *v, const entry *e)
{
    const int64_t since_ns = e->started_ns != 0 ? e->started_ns : e->queued_ns;
    return e->state != FINISHED &&
           (v->error != NULL || v->dump->time_ns - since_ns >= LONG_WAIT_NS);
}

static bool is_stuck_in_collective(const view *v)
{
    const entry *e = view_find_collective(v, v->last_finished + 1);
    return e != NULL ? is_stuck(v, e) : v->error != NULL && v->last_started > v->last_finished;
}

static void survey_view(inquest *q, const view *v)
{
    if (v->error != NULL &&
        (q->first_to_fail == NULL || v->failed_ns < q->first_to_fail->failed_ns))
        q->first_to_fail = v;
    if (is_stuck_in_collective(v) && v->last_finished + 1 > q->call)
        q->call = v->last_finished + 1;
    if (v->last_finished > q->most_finished)
        q->most_finished = v->last_finished;
    q->all_left &= v->has_left;
    for (size_t i = 0; i < v->entry_count; i++)
        q->stuck_messages += v->entries[i].is_message && is_stuck(v, &v->entries[i]);
}

static inquest survey(const job *j, const group *g)
{
    inquest q = {.job = j, .group = g, .call = NO_CALL, .all_left = true};
    for (int seat = 0; seat < g->size; seat++)
        if (g->seats[seat] != NULL)
            survey_view(&q, g->seats[seat]);
    const entry *first = NULL;
    for (int seat = 0; seat < g->size && q.call != NO_CALL; seat++) {
        const entry *e =
            g->seats[seat] != NULL ? view_find_collective(g->seats[seat], q.call) : NULL;
        if (first == NULL)
            first = e;
        q.calls_differ |= e != NULL && strcmp(e->call, first->call) != 0;
    }
    return q;
}

static bool is_troubled(const inquest *q)
{
    return q->first_to_fail != NULL || q->call != NO_CALL || q->stuck_messages > 0;
}

/* ---- Collectives ---- */

static void append_call(words *to, const group *g, const view *v, int64_t number)
{
    const entry *e = view_find_collective(v, number);
    if (e != NULL)
        append(to, "%s", name_entry(g, e).text);
    else if (number == 0)
        append(to, "the call that forms the group");
    else
        append(to, "call %" PRId64, number);
}

/* A rank is often late for one call because it is stuck in another. */
static void append_other_wait(words *to, const inquest *q, const view *late)
{
    for (size_t k = 0; k < late->dump->view_count; k++) {
        const view *v = &late->dump->views[k];
        const group *g = job_group_of(q->job, v);
        const bool failed_before = v->error != NULL && v->failed_ns < late->formed_ns;
        for (size_t i = 0; i < v->entry_count && g != NULL && !failed_before; i++) {
            const entry *e = &v->entries[i];
            if (view_rank(v) != view_rank(late) || !is_stuck(v, e) || (v == late && !e->is_message))
                continue;
            append(to, "; held up in %s", name_entry(g, e).text);
            if (v != late)
                append(to, ", of group %s", g->title);
            return;
        }
    }
}

static finding judge_absent(const inquest *q, int seat)
{
    const member who = group_member(q->group, seat);
    bool has_dump = false, is_recent = false;
    for (size_t i = 0; i < q->job->dump_count; i++) {
        const bool is_its = q->job->dumps[i]->pid == who.pid && q->job->dumps[i]->rank == who.rank;
        has_dump |= is_its;
        is_recent |= is_its && (q->first_to_fail == NULL ||
                                q->job->dumps[i]->time_ns >= q->first_to_fail->failed_ns);
    }
    if (!is_troubled(q) && (has_dump || q->all_left))
        return (finding){.verdict = FINE};
    if (has_dump && !is_recent)
        return (finding){MISSING, {ONLY_AN_OLD_DUMP}};
    return has_dump ? (finding){MISSING, {"had not joined this group, or had long left it"}}
                    : (finding){MISSING, {"left no dump"}};
}

static finding judge_late(const inquest *q, const view *v)
{
    finding f = {.verdict = LATE};
    append(&f.what, "had %s call %" PRId64,
           v->has_left && v->error == NULL ? "left the group before" : "not made", q->call);
    if (v->last_started > 0) {
        append(&f.what, "; the last was ");
        append_call(&f.what, q->group, v, v->last_started);
        if (v->last_finished < v->last_started)
            append(&f.what, ", unfinished");
    } else {
        append(&f.what, ", or any other");
    }
    append_other_wait(&f.what, q, v);
    return f;
}

static finding judge(const inquest *q, int seat)
{
    const view *v = q->group->seats[seat];
    if (v == NULL)
        return judge_absent(q, seat);
    /* Every rank that is still there hears of a failure, and dumps again. */
    if (q->first_to_fail != NULL && v->error == NULL && !v->has_left &&
        v->dump->time_ns < q->first_to_fail->failed_ns)
        return (finding){MISSING, {ONLY_AN_OLD_DUMP}};
    finding f = {.verdict = FINE};
    if (q->call == NO_CALL)
        return f;
    const entry *e = view_find_collective(v, q->call);
    if (v->last_started < q->call - 1 && v->error == NULL) {
        /* Others have finished a call that it had not begun, which takes every rank. */
        f.verdict = MISSING;
        append(&f.what, "left only an earlier dump, from before call %" PRId64, q->call - 1);
        return f;
    }
    if (v->error != NULL && v->last_started == q->call - 1 && v->last_finished < v->last_started) {
        /* The failure caught it one call earlier than those who were quicker. */
        f.verdict = WAITING;
        append(&f.what, "made ");
        append_call(&f.what, q->group, v, v->last_started);
        return f;
    }
    if (e == NULL && v->last_started < q->call)
        return judge_late(q, v);

    const bool finished = v->last_finished >= q->call;
    const bool queued = e != NULL && e->state == QUEUED;
    f.verdict = finished ? AHEAD : q->calls_differ ? MISMATCHED : queued ? LATE : WAITING;
    append(&f.what, "%s ",
           finished ? "had finished"
           : queued ? "had queued but not started"
                    : "made");
    append_call(&f.what, q->group, v, q->call);
    return f;
}

/* Prints the findings of one verdict, with ranks that have the same words on one line. */
static void say_findings(const group *g, finding *findings, verdict which)
{
    int *alike = allocate(g->size, sizeof(int));
    for (int first = 0; first < g->size; first++) {
        if (findings[first].verdict != which)
            continue;
        int count = 0;
        for (int seat = first; seat < g->size; seat++) {
            if (findings[seat].verdict != which ||
                strcmp(findings[seat].what.text, findings[first].what.text) != 0)
                continue;
            alike[count++] = seat;
            findings[seat].verdict = FINE;
        }
        say("  %s: %s %s", verdict_names[which], name_seats(g, alike, count).text,
            findings[first].what.text);
    }
    free(alike);
}

/* ---- Messages ---- */

static void say_message(const inquest *q, const view *v, const entry *e)
{
    const group *g = q->group;
    const view *other = e->peer != PLAIT_ANY_SOURCE ? g->seats[e->peer] : NULL;
    const entry *half = other != NULL ? view_find_other_half(other, v->seat, e) : NULL;
    words own = {""};
    append(&own, "%s made %s", name_seat(g, v->seat).text, name_entry(g, e).text);

    if (half != NULL &&
        (half->tag != e->tag || half->count != e->count || strcmp(half->type, e->type) != 0)) {
        if (e->is_send && is_stuck(other, half))
            return; /* the receiver's line shows both */
        say("  mismatched: %s, but %s made %s", own.text, name_seat(g, e->peer).text,
            name_entry(g, half).text);
    } else if (other != NULL && half == NULL) {
        say("  late: %s had not made the matching %s when %s", name_seat(g, e->peer).text,
            e->is_send ? "recv" : "send", own.text);
    } else {
        say("  waiting: %s", own.text);
    }
}

static void say_messages(const inquest *q)
{
    size_t said = 0;
    for (int seat = 0; seat < q->group->size; seat++) {
        const view *v = q->group->seats[seat];
        for (size_t i = 0; v != NULL && i < v->entry_count; i++)
            if (v->entries[i].is_message && is_stuck(v, &v->entries[i]) && said++ < MOST_MESSAGES)
                say_message(q, v, &v->entries[i]);
    }
    if (said > MOST_MESSAGES)
        say("  waiting: %zu more messages", said - MOST_MESSAGES);
}

/* ---- Groups ---- */

static void say_heading(const inquest *q, bool is_well)
{
    words state = {""};
    if (is_troubled(q))
        append(&state, "%s", q->first_to_fail != NULL ? "failed" : "is held up");
    else
        append(&state, "%s after %" PRId64 " collective call%s",
               is_well ? "is well" : "lacks dumps", q->most_finished,
               q->most_finished == 1 ? "" : "s");
    if (q->call > 0)
        append(&state, " at call %" PRId64, q->call);
    else if (q->call == 0)
        append(&state, " while forming");
    say("Group %s, of %s, %s%s", q->group->title, name_seats(q->group, NULL, q->group->size).text,
        state.text, is_well ? "." : ":");
}

static void say_error(const group *g, const view *v)
{
    bool is_renumbered = false;
    for (int seat = 0; seat < g->size; seat++)
        is_renumbered |= group_member(g, seat).rank != seat;
    say("  first error, on rank %d%s: %s", view_rank(v),
        is_renumbered ? " (it numbers ranks within the group)" : "", v->error);
}

static bool diagnose_group(const job *j, const group *g)
{
    const inquest q = survey(j, g);
    finding *findings = allocate(g->size, sizeof(finding));
    bool is_well = !is_troubled(&q);
    for (int seat = 0; seat < g->size; seat++) {
        findings[seat] = judge(&q, seat);
        is_well &= findings[seat].verdict == FINE;
    }
    say_heading(&q, is_well);
    for (verdict which = MISSING; which < FINE; which++)
        say_findings(g, findings, which);
    say_messages(&q);
    if (q.first_to_fail != NULL)
        say_error(g, q.first_to_fail);
    free(findings);
    return is_well;
}

bool job_diagnose(const job *j)
{
    bool is_well = true;
    for (size_t i = 0; i < j->group_count; i++)
        is_well &= diagnose_group(j, &j->groups[i]);
    return is_well;
}
