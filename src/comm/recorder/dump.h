/* What the flight recorder's files share. */
#ifndef COMM_RECORDER_DUMP_H
#define COMM_RECORDER_DUMP_H

#include "comm/recorder/ring.h"

#include <plait/trace.h>

/* ---- recorder.c ---- */

typedef struct held_record {
    comm_record *record;
    struct standing standing; /* as it was when the record was taken hold of */
} held_record;

typedef struct snapshot {
    held_record *records; /* oldest first */
    size_t count;
    int job_rank;
    ticks first_ticks; /* one moment, long ago, by both clocks */
    instant first_instant;
} snapshot;

/* These take the control lock, and only briefly: the rings are read without it. */
plait_status snapshot_take(snapshot *out);
void snapshot_release(snapshot *taken);

/* ---- json.c ---- */

/* The caller frees `out->json`. */
plait_status dump_compose(const char *reason, plait_trace *out);

/* ---- dump.c ---- */

/* Runs a writer, and gives its failure a text. */
plait_status dump_hand_over(const plait_trace *dump, plait_trace_writer *writer, void *context);

/* Whether there is a writer or a prefix. */
bool dump_has_destination(void);

/* Composes a dump and writes it. The caller holds no lock. */
plait_status dump_now(const char *reason);

/* Has another thread do that. It never waits, and keeps the error text. */
void dump_after_failure(void);

/* ---- request.c ---- */

/* Starts to take requests from other processes, unless it has. Needs the control lock. */
void requests_listen(void);

#endif
