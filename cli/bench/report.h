/* Prints a sweep as it goes: in nccl-tests' columns, or as one JSON object. */
#ifndef CLI_BENCH_REPORT_H
#define CLI_BENCH_REPORT_H

#include "measure.h"

enum { OUT_OF_PLACE, IN_PLACE, FORMS };

typedef struct report {
    const bench *bench;
    const collective *table; /* whose rows are being printed */
    int busbw_count;
    double busbw_sum; /* of that table */
    uint64_t wrong;
} report;

void report_begin(report *r, const bench *b);

/* A row for the bench's current call. */
void report_row(report *r, size_t bytes, const measurement forms[FORMS]);

void report_end(report *r);

#endif
