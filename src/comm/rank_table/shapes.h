/* The shapes that a rank table comes in, all read into one list of ranks. */
#ifndef COMM_RANK_TABLE_SHAPES_H
#define COMM_RANK_TABLE_SHAPES_H

#include "comm/rank_table/fields.h"

#include <plait/rank_table.h>

typedef struct listed_rank {
    int rank;
    plait_rank_entry entry;
    char place[PLACE_BYTES];
} listed_rank;

/* Start from zero, and call listing_free whatever the status. */
typedef struct listing {
    field_reader reader;
    listed_rank *ranks; /* in file order */
    int count;
    size_t capacity;
    json_t *servers; /* the number of each server, under its id */
    bool is_initializing;
} listing;

/* Checks each field, but not that the ranks' numbers fit together. */
plait_status listing_read(listing *l, const json_t *document);

/* Compares the counts that the table declares with what it lists. */
plait_status listing_check_counts(listing *l, const json_t *document);

void listing_free(listing *l);

#endif
