#include "base/table.h"

#include "base/error.h"

#include <stdlib.h>

enum { FIRST_BITS = 4, NEIGHBOURS = 64 };

/* Most hashes are ids that count up. Runs of them stay neighbours, which saves a large table a
 * cache miss for each, and multiplying by 2^64 over the golden ratio spreads the runs. */
static table_entry **bucket_of(const table *t, uint64_t hash)
{
    if (t->buckets == NULL)
        return (table_entry **)&t->only_bucket;
    const uint64_t run = hash / NEIGHBOURS * UINT64_C(0x9e3779b97f4a7c15) >> (64 - t->bits);
    return &t->buckets[(run + hash % NEIGHBOURS) & (((size_t)1 << t->bits) - 1)];
}

static void put(table *t, table_entry *entry)
{
    table_entry **bucket = bucket_of(t, entry->hash);
    entry->next = *bucket;
    *bucket = entry;
}

static void grow(table *t)
{
    table grown = {.bits = t->buckets == NULL ? FIRST_BITS : t->bits + 1, .count = t->count};
    if ((grown.buckets = calloc((size_t)1 << grown.bits, sizeof(table_entry *))) == NULL) {
        observe_nomem(sizeof(table_entry *) << grown.bits);
        return;
    }
    table_entry **old = t->buckets != NULL ? t->buckets : &t->only_bucket;
    for (size_t i = 0; i < (size_t)1 << t->bits; i++) {
        for (table_entry *entry = old[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            put(&grown, entry);
        }
    }
    free(t->buckets);
    *t = grown;
}

void table_insert(table *t, table_entry *entry, uint64_t hash)
{
    if (++t->count > (size_t)1 << t->bits)
        grow(t);
    entry->hash = hash;
    put(t, entry);
}

void table_remove(table *t, table_entry *entry)
{
    table_entry **link = bucket_of(t, entry->hash);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    t->count--;
}

static table_entry *search(table_entry *entry, uint64_t hash)
{
    while (entry != NULL && entry->hash != hash)
        entry = entry->next;
    return entry;
}

table_entry *table_find(const table *t, uint64_t hash)
{
    return search(*bucket_of(t, hash), hash);
}

table_entry *table_find_next(const table_entry *found)
{
    return search(found->next, found->hash);
}

void table_free(table *t)
{
    free(t->buckets);
    *t = (table){0};
}
