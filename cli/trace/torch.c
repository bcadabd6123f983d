/* The dumps in the form that PyTorch's torchfrtrace reads: a pickle for each rank.
 *
 * That tool aborts on a back end or an operation that it does not know, and misjudges messages in a
 * group of more than two. So all calls are "nccl:" ones, and each sender and receiver get a group
 * of their own. It also takes a call that one ring has forgotten for a missing rank, so only those
 * that all remember are written. */
#include "trace/pickle.h"
#include "trace/words.h"

#include "args.h"

#include <errno.h>
#include <limits.h>
#include <plait/plait.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* A buffer's elements: none, the count, or the count for each rank. */
typedef enum extent { NO_BLOCK, ONE_BLOCK, ALL_BLOCKS } extent;

/* Per-rank counts have no shape, since the tool flags all uneven ones. */
static const struct operation {
    const char *kind, *name;
    extent input, output;
} operations[] = {
    {"barrier", "barrier", NO_BLOCK, NO_BLOCK},
    {"all_reduce", "all_reduce", ONE_BLOCK, ONE_BLOCK},
    {"reduce", "reduce", ONE_BLOCK, ONE_BLOCK},
    {"broadcast", "broadcast", ONE_BLOCK, ONE_BLOCK},
    {"all_gather", "all_gather", ONE_BLOCK, ALL_BLOCKS},
    {"reduce_scatter", "reduce_scatter", ALL_BLOCKS, ONE_BLOCK},
    {"all_to_all", "all_to_all", ALL_BLOCKS, ALL_BLOCKS},
    {"gather", "gather", ONE_BLOCK, ALL_BLOCKS},
    {"scatter", "scatter", ALL_BLOCKS, ONE_BLOCK},
    {"all_gather_v", "all_gather uneven", NO_BLOCK, NO_BLOCK},
    {"reduce_scatter_v", "reduce_scatter uneven", NO_BLOCK, NO_BLOCK},
    {"all_to_all_v", "all_to_all uneven", NO_BLOCK, NO_BLOCK},
    {"all_gather_matmul", "all_gather", ONE_BLOCK, ALL_BLOCKS},
    {"matmul_reduce_scatter", "reduce_scatter uneven", NO_BLOCK, NO_BLOCK},
    {"matmul_all_reduce", "all_reduce", ONE_BLOCK, ONE_BLOCK},
    {"send", "send", ONE_BLOCK, ONE_BLOCK},
    {"recv", "recv", ONE_BLOCK, ONE_BLOCK},
};

static const char *const type_names[][2] = {
    {"i8", "Char"},
    {"u8", "Byte"},
    {"i16", "Short"},
    {"u16", "UInt16"},
    {"i32", "Int"},
    {"u32", "UInt32"},
    {"i64", "Long"},
    {"u64", "UInt64"},
    {"f16", "Half"},
    {"f32", "Float"},
    {"bf16", "BFloat16"},
    {"f64", "Double"},
    {"e4m3", "Float8_e4m3fn"},
    {"e5m2", "Float8_e5m2"},
};

static const struct operation *operation_of(const entry *e)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (strcmp(e->kind, operations[i].kind) == 0)
            return &operations[i];
    return NULL;
}

static const char *type_of(const entry *e)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        if (strcmp(e->type, type_names[i][0]) == 0)
            return type_names[i][1];
    return e->type;
}

/* ---- Which entries ---- */

typedef struct pick {
    const group *group;
    const view *view;
    const entry *entry;
} pick;

/* The lowest number of a collective that no rank has forgotten. */
static int64_t first_common_call(const group *g)
{
    int64_t common = 0;
    for (int seat = 0; seat < g->size; seat++) {
        const view *v = g->seats[seat];
        if (v == NULL)
            continue;
        size_t i = 0;
        while (i < v->entry_count && v->entries[i].is_message)
            i++;
        const int64_t first = i < v->entry_count ? v->entries[i].number : v->last_started + 1;
        common = first > common ? first : common;
    }
    return common;
}

/* A finished message whose other half is not in the peer's ring has most likely been forgotten. */
static bool is_worth_showing(const pick *p, int64_t first_call)
{
    const entry *e = p->entry;
    if (!e->is_message)
        return operation_of(e) != NULL && e->number >= first_call;
    if (e->peer == PLAIT_ANY_SOURCE || group_member(p->group, e->peer).rank == view_rank(p->view))
        return false;
    const view *other = p->group->seats[e->peer];
    return e->state != FINISHED ||
           (other != NULL && view_find_other_half(other, p->view->seat, e) != NULL);
}

static int by_time(const void *first, const void *second)
{
    const entry *a = ((const pick *)first)->entry, *b = ((const pick *)second)->entry;
    if (a->queued_ns != b->queued_ns)
        return a->queued_ns > b->queued_ns ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

/* A rank that was replaced goes on in its successor's entries. */
static pick *pick_entries(const job *j, const int64_t *first_calls, int rank, size_t *count)
{
    size_t most = 0;
    for (size_t i = 0; i < j->dump_count; i++)
        for (const view *v = j->dumps[i]->views; v < j->dumps[i]->views + j->dumps[i]->view_count;
             v++)
            most += view_rank(v) == rank ? v->entry_count : 0;
    pick *picks = allocate(most + 1, sizeof(pick));
    *count = 0;
    for (size_t k = 0; k < j->group_count; k++) {
        const group *g = &j->groups[k];
        for (int seat = 0; seat < g->size; seat++) {
            const view *v = g->seats[seat];
            for (size_t i = 0; v != NULL && view_rank(v) == rank && i < v->entry_count; i++) {
                picks[*count] = (pick){g, v, &v->entries[i]};
                *count += is_worth_showing(&picks[*count], first_calls[k]);
            }
        }
    }
    qsort(picks, *count, sizeof(pick), by_time);
    return picks;
}

/* ---- Their form ---- */

/* The tool wants the list as a string. It takes `ranks`. */
static void configure(json_t *configs, const char *name, const char *description, json_t *ranks)
{
    char *text = json_dumps(ranks, 0);
    json_object_set_new(configs, name,
                        json_pack("{ss ss ss}", "name", name, "desc", description, "ranks", text));
    free(text);
    json_decref(ranks);
}

static void configure_group(json_t *configs, const group *g)
{
    json_t *ranks = json_array();
    for (int seat = 0; seat < g->size; seat++)
        json_array_append_new(ranks, json_integer(group_member(g, seat).rank));
    configure(configs, g->eldest->id, g->eldest->name, ranks);
}

static void configure_pair(json_t *configs, const group *g, int from, int to, words *name)
{
    append(name, "%s %d->%d", g->eldest->id, from, to);
    configure(configs, name->text, g->eldest->name,
              json_pack("[ii]", from < to ? from : to, from < to ? to : from));
}

/* Names the entry's group and operation. Messages number the two ranks in ascending order. */
static void name_pick(json_t *configs, const pick *p, words *group_name, words *operation)
{
    const entry *e = p->entry;
    append(operation, "nccl:%s", operation_of(e)->name);
    if (!e->is_message) {
        append(group_name, "%s", p->view->id);
        return;
    }
    const int own = view_rank(p->view), other = group_member(p->group, e->peer).rank;
    configure_pair(configs, p->group, e->is_send ? own : other, e->is_send ? other : own,
                   group_name);
    append(operation, " %d%s%d", own > other, e->is_send ? "->" : "<-", own < other);
}

static json_t *shapes(const pick *p, extent blocks)
{
    const uint64_t times = blocks == ALL_BLOCKS ? p->view->size : blocks == ONE_BLOCK;
    const uint64_t elements = p->entry->count * times;
    return json_pack("[[I]]", (json_int_t)elements);
}

static json_t *time_or_none(int64_t ns)
{
    return ns != 0 ? json_integer(ns) : json_null();
}

static json_t *torch_entry(json_t *configs, const pick *p, size_t place, json_int_t group_number)
{
    const entry *e = p->entry;
    words group_name = {""}, operation = {""};
    name_pick(configs, p, &group_name, &operation);
    const bool finished = e->state == FINISHED;
    const int64_t ended = !finished ? 0 : e->ended_ns != 0 ? e->ended_ns : e->started_ns;
    const char *state = finished ? "completed" : e->state == QUEUED ? "scheduled" : "started";

    json_t *out =
        json_pack("{sI sI sI s[ss] ss ss}", "record_id", (json_int_t)place, "op_id",
                  (json_int_t)place, "pg_id", group_number, "process_group", group_name.text,
                  p->group->eldest->name, "profiling_name", operation.text, "state", state);
    json_object_set_new(out, "collective_seq_id", json_integer(e->number));
    json_object_set_new(out, "p2p_seq_id", json_integer(e->is_message ? e->number : 0));
    json_object_set_new(out, "is_p2p", json_boolean(e->is_message));
    json_object_set_new(out, "input_sizes", shapes(p, operation_of(e)->input));
    json_object_set_new(out, "output_sizes", shapes(p, operation_of(e)->output));
    json_object_set_new(out, "input_dtypes", json_pack("[s]", type_of(e)));
    json_object_set_new(out, "output_dtypes", json_pack("[s]", type_of(e)));
    json_object_set_new(out, "time_created_ns", json_integer(e->queued_ns));
    json_object_set_new(out, "time_discovered_started_ns", time_or_none(e->started_ns));
    json_object_set_new(out, "time_discovered_completed_ns", time_or_none(ended));
    json_object_set_new(out, "timeout_ms", json_integer(p->view->timeout_ms));
    json_object_set_new(out, "retired", json_boolean(finished || e->state == FAILED));
    json_object_set_new(out, "frames", json_array());
    if (finished && e->ended_ns != 0)
        json_object_set_new(out, "duration_ms", json_real((double)(ended - e->started_ns) / 1e6));
    return out;
}

static json_t *torch_dump(const job *j, const int64_t *first_calls, int rank)
{
    json_t *configs = json_object(), *entries = json_array();
    for (const group *g = j->groups; g < j->groups + j->group_count; g++)
        for (int seat = 0; seat < g->size; seat++)
            if (group_member(g, seat).rank == rank)
                configure_group(configs, g);
    size_t count;
    pick *picks = pick_entries(j, first_calls, rank, &count);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(entries,
                              torch_entry(configs, &picks[i], i, picks[i].group - j->groups));
    free(picks);
    return json_pack("{ss ss so so}", "version", "2.10", "comm_lib_version", plait_version(),
                     "pg_config", configs, "entries", entries);
}

static bool write_rank(const job *j, const int64_t *first_calls, int rank, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/rank_%d", folder, rank);
    FILE *out = export_open(path);
    if (out == NULL)
        return false;
    json_t *root = torch_dump(j, first_calls, rank);
    pickle_write(out, root, "process_group");
    json_decref(root);
    return export_close(out, path);
}

bool job_write_pickles(const job *j, const char *folder)
{
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
        complain("cannot make the folder %s: %s", folder, strerror(errno));
        return false;
    }
    bool *is_member = allocate(PLAIT_MAX_RANKS, sizeof(bool));
    int64_t *first_calls = allocate(j->group_count, sizeof(int64_t));
    for (size_t k = 0; k < j->group_count; k++) {
        first_calls[k] = first_common_call(&j->groups[k]);
        for (int seat = 0; seat < j->groups[k].size; seat++)
            is_member[group_member(&j->groups[k], seat).rank] = true;
    }
    /* A rank with no dump gets a file with no entries, or the tool would refuse to start. */
    bool written = true;
    for (int rank = 0; rank < PLAIT_MAX_RANKS && written; rank++)
        written = !is_member[rank] || write_rank(j, first_calls, rank, folder);
    free(first_calls);
    free(is_member);
    return written;
}
