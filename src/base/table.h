/* An intrusive hash table. All zeroes is an empty table. Entries may share a hash; a user whose
 * keys are longer than it compares the rest itself. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct table_entry {
    struct table_entry *next;
    uint64_t hash;
} table_entry;

typedef struct table {
    table_entry **buckets; /* NULL while `only_bucket` serves */
    table_entry *only_bucket;
    unsigned bits;
    size_t count;
} table;

/* It cannot fail: a table that cannot grow only gets slower. */
void table_insert(table *t, table_entry *entry, uint64_t hash);

void table_remove(table *t, table_entry *entry);

/* An entry with this hash, and then the others; NULL when there are no more. */
table_entry *table_find(const table *t, uint64_t hash);
table_entry *table_find_next(const table_entry *found);

/* Leaves the entries alone. */
void table_free(table *t);

#endif
