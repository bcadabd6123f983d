#include "comm/rank_table/rank_table.h"

#include "base/interrupt.h"
#include "comm/rank_table/file.h"
#include "comm/rank_table/shapes.h"

#define FIRST_PAUSE (5 * MILLISECOND)
#define LONGEST_PAUSE (400 * MILLISECOND)

struct plait_rank_table {
    json_t *texts; /* owns what the entries point to */
    int ranks, servers;
    plait_rank_entry entries[];
};

static plait_status refuse_duplicate(const listing *l, const listed_rank *second)
{
    const listed_rank *first = l->ranks;
    while (first->rank != second->rank)
        first++;
    return fail(PLAIT_ERR_ARG,
                "%s is a duplicate: rank %d stands twice, first at %s; give each device its own "
                "rank_id",
                second->place, second->rank, first->place);
}

static plait_status put_in_order(const listing *l, plait_rank_entry *entries)
{
    const listed_rank *too_high = NULL;
    for (const listed_rank *listed = l->ranks; listed < l->ranks + l->count; listed++) {
        if (listed->rank >= l->count)
            too_high = listed;
        else if (entries[listed->rank].server_id != NULL)
            return refuse_duplicate(l, listed);
        else
            entries[listed->rank] = listed->entry;
    }
    if (too_high == NULL)
        return PLAIT_OK;
    int missing = 0;
    while (entries[missing].server_id != NULL)
        missing++;
    return fail(PLAIT_ERR_ARG, "rank %d is missing, and %s has rank %d; number the ranks 0 to %d",
                missing, too_high->place, too_high->rank, l->count - 1);
}

static plait_status build(const json_t *document, bool *is_initializing, plait_rank_table **out)
{
    listing l = {0};
    plait_rank_table *table = NULL;
    plait_status status = listing_read(&l, document);
    *is_initializing = l.is_initializing;
    if (status == PLAIT_OK) {
        table = allocate(sizeof(*table) + l.count * sizeof(plait_rank_entry));
        status = table != NULL ? put_in_order(&l, table->entries) : PLAIT_ERR_NOMEM;
    }
    if (status == PLAIT_OK)
        status = listing_check_counts(&l, document);
    if (status == PLAIT_OK) {
        table->texts = json_incref(l.reader.texts);
        table->ranks = l.count;
        table->servers = (int)json_object_size(l.servers);
        *out = table;
    } else {
        free(table);
    }
    listing_free(&l);
    return status;
}

/* A file that is not JSON leaves `*is_initializing` as it was: its writer may be halfway. */
static plait_status read_once(const char *path, instant deadline, bool *is_initializing,
                              plait_rank_table **out)
{
    json_t *document;
    plait_status status = rank_table_load_json(path, deadline, &document);
    if (status == PLAIT_OK)
        status = build(document, is_initializing, out);
    json_decref(document);
    return status;
}

static plait_status choose_path(const char **path)
{
    if (*path == NULL)
        *path = getenv("RANK_TABLE_FILE");
    if (*path != NULL && **path != '\0')
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "no rank table is named; give a path, or set RANK_TABLE_FILE");
}

/* Both the path and the cause may hold anything. */
static plait_status name_file(const char *path, plait_status status)
{
    if (status == PLAIT_OK)
        return status;
    char name[256], cause[ERROR_TEXT_BYTES];
    const bool is_whole = field_escape(name, sizeof(name), path);
    field_escape(cause, sizeof(cause), plait_last_error());
    return fail(status, "%s%s: %s", name, is_whole ? "" : "...", cause);
}

plait_status rank_table_await(const char *path, instant deadline, plait_rank_table **out)
{
    plait_status status = choose_path(&path);
    if (status != PLAIT_OK)
        return status;
    bool is_initializing = false;
    for (instant pause = FIRST_PAUSE;; pause += pause < LONGEST_PAUSE ? pause / 4 : 0) {
        status = read_once(path, deadline, &is_initializing, out);
        if (status == PLAIT_OK || !is_initializing)
            return name_file(path, status);
        const instant left = deadline - clock_now();
        if (left <= 0)
            return name_file(path, fail(PLAIT_ERR_TIMEOUT,
                                        "it was not completed within PLAIT_TIMEOUT_MS: %s",
                                        plait_last_error()));
        if (nap_unless_interrupted(pause < left ? pause : left) != PLAIT_OK)
            return PLAIT_ERR_ABORTED;
    }
}

plait_status plait_rank_table_read(const char *path, plait_rank_table **out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    *out = NULL;
    plait_status status = choose_path(&path);
    if (status == PLAIT_OK)
        status = name_file(path, read_once(path, NEVER, &(bool){false}, out));
    return api_result(__func__, status);
}

void plait_rank_table_free(plait_rank_table *table)
{
    if (table != NULL)
        json_decref(table->texts);
    free(table);
}

int plait_rank_table_ranks(const plait_rank_table *table)
{
    return table != NULL ? table->ranks : -1;
}

int plait_rank_table_servers(const plait_rank_table *table)
{
    return table != NULL ? table->servers : -1;
}

const plait_rank_entry *plait_rank_table_entry(const plait_rank_table *table, int rank)
{
    return rank >= 0 && rank < plait_rank_table_ranks(table) ? &table->entries[rank] : NULL;
}
