/* The process's records, one for each communicator, and the numbers that they give to ranks. */
#include "comm/recorder/recorder.h"

#include "base/array.h"
#include "base/log.h"
#include "base/options.h"
#include "comm/comm.h"
#include "comm/recorder/dump.h"

/* Records of freed communicators that are kept. */
enum { MOST_RETIRED = 8 };

/* A rank that this process has shared a group with. */
typedef struct acquaintance {
    uint64_t id; /* of its endpoint */
    int job_rank;
    uint64_t seating; /* the last in which it was given a seat */
} acquaintance;

/* Under the control lock. */
static struct recorder {
    list records;
    size_t retired;
    size_t capacity; /* of each ring */
    uint64_t seatings;
    acquaintance *known;
    size_t known_count, known_capacity;
    int job_rank;
    ticks first_ticks;
    instant first_instant;
} recorder;

static void forget_in_child(void)
{
    list_each (comm_record, record, &recorder.records)
        free(record);
    free(recorder.known);
    recorder = (struct recorder){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* ---- Job ranks: each keeps the number that it had in the first group that we shared ---- */

/* The search goes on from `from`, since most groups keep their ranks in order. */
static acquaintance *find_unseated(uint64_t id, size_t from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        acquaintance *known = &recorder.known[(from + i) % count];
        if (known->id == id && known->seating != recorder.seatings)
            return known;
    }
    return NULL;
}

static bool number_members(comm_record *record, const plait_comm *comm)
{
    const size_t known_before = recorder.known_count;
    if (ARRAY_RESERVE(recorder.known, recorder.known_capacity, known_before + comm->size) !=
        PLAIT_OK)
        return false;
    size_t from = 0;
    for (int r = 0; r < comm->size; r++) {
        const card *who = &comm->members[r].peer->card;
        acquaintance *known = find_unseated(who->id, from, known_before);
        if (known != NULL) {
            from = known - recorder.known + 1;
        } else {
            known = &recorder.known[recorder.known_count++];
            *known = (acquaintance){.id = who->id, .job_rank = r};
        }
        known->seating = recorder.seatings;
        record->members[r].job_rank = known->job_rank;
        record->members[r].pid = who->pid;
    }
    if (known_before == 0 && comm->size == 1)
        recorder.known_count = 0; /* a group of one says nothing of the job */
    else if (known_before == 0)
        recorder.job_rank = comm->rank;
    return true;
}

/* ---- Records ---- */

static comm_record *record_create(const plait_comm *comm)
{
    const size_t head = sizeof(comm_record) + comm->size * sizeof(recorded_member);
    comm_record *record = allocate(head + CACHE_LINE + recorder.capacity * sizeof(ring_slot));
    if (record == NULL || !number_members(record, comm)) {
        free(record);
        return NULL;
    }
    record->ring.slots = (ring_slot *)round_up((uintptr_t)record + head, CACHE_LINE);
    record->ring.capacity = recorder.capacity;
    record->id = comm->id;
    record->rank = comm->rank;
    record->size = comm->size;
    memcpy(record->name, comm->name, sizeof(record->name));
    record->timeout = comm->timeout;
    record->seated = ticks_now();
    record->holders = 1;
    record->comm = comm;
    return record;
}

static void record_release(comm_record *record)
{
    if (--record->holders == 0)
        free(record);
}

static void refresh_standing(comm_record *record)
{
    if (record->comm == NULL)
        return;
    record->standing.calls_done = record->comm->calls_done;
    record->standing.calls_entered = record->comm->calls_entered;
    record->standing.has_left = record->comm->has_left;
}

void recorder_comm_seated(plait_comm *comm)
{
    if (recorder.seatings++ == 0) {
        recorder.capacity = option_number(OPTION_TRACE_ENTRIES);
        recorder.first_instant = clock_now();
        recorder.first_ticks = ticks_now();
    }
    requests_listen();
    comm->record = record_create(comm);
    if (comm->record != NULL)
        list_append(&recorder.records, &comm->record->node);
    else
        log_warn("there is no memory to record the calls of \"%s\"; lower PLAIT_TRACE_ENTRIES",
                 comm->name);
}

void recorder_comm_derived(plait_comm *comm, const plait_comm *parent, const int *ranks)
{
    for (int r = 0; comm->record != NULL && parent->record != NULL && r < comm->size; r++)
        comm->record->members[r].job_rank = parent->record->members[ranks[r]].job_rank;
}

void recorder_comm_failed(plait_comm *comm)
{
    if (comm->record == NULL)
        return;
    comm->record->standing.failed = ticks_now();
    comm->record->standing.error = comm->error;
    dump_after_failure();
}

void recorder_call_failed(const plait_comm *comm)
{
    /* The first dump may have been taken before this call was in the ring. */
    if (!atomic_exchange(&comm->record->has_failed_call, true))
        dump_after_failure();
}

void recorder_comm_freed(plait_comm *comm)
{
    if (comm->record == NULL)
        return;
    refresh_standing(comm->record);
    comm->record->comm = NULL;
    recorder.retired++;
    list_each (comm_record, record, &recorder.records) {
        if (recorder.retired <= MOST_RETIRED)
            break;
        if (record->comm != NULL || record == comm->record)
            continue;
        recorder.retired--;
        list_remove(&record->node);
        record_release(record);
    }
}

/* ---- Messages ---- */

void recorder_note_source(const plait_comm *comm, ring_slot *slot, int source)
{
    recorded_member *other = &comm->record->members[source];
    /* Relaxed: it only numbers entries. */
    const uint64_t earlier =
        atomic_fetch_add_explicit(&other->wild_receives, 1, memory_order_relaxed);
    ring_entry entry;
    slot_read(slot, &entry);
    entry.call.signature.root = source;
    slot_set_signature(slot, &entry.call.signature);
    RELAXED_STORE(slot->number, RELAXED_LOAD(other->receives) + earlier + 1);
}

/* ---- Snapshots ---- */

static plait_status hold_records(snapshot *out)
{
    size_t count = 0;
    list_each (comm_record, record, &recorder.records)
        count++;
    if (count == 0)
        return fail(PLAIT_ERR_USAGE, "nothing is recorded yet; first create a communicator");
    *out = (snapshot){.records = allocate(count * sizeof(held_record)),
                      .job_rank = recorder.job_rank,
                      .first_ticks = recorder.first_ticks,
                      .first_instant = recorder.first_instant};
    if (out->records == NULL)
        return PLAIT_ERR_NOMEM;
    list_each (comm_record, record, &recorder.records) {
        refresh_standing(record);
        record->holders++;
        out->records[out->count++] = (held_record){record, record->standing};
    }
    return PLAIT_OK;
}

plait_status snapshot_take(snapshot *out)
{
    control_lock();
    const plait_status status = hold_records(out);
    control_unlock();
    return status;
}

void snapshot_release(snapshot *taken)
{
    control_lock();
    for (size_t i = 0; i < taken->count; i++)
        record_release(taken->records[i].record);
    control_unlock();
    free(taken->records);
}
