#include "trace/words.h"

#include <inttypes.h>
#include <plait/plait.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void append(words *to, const char *format, ...)
{
    const size_t used = strlen(to->text);
    va_list values;
    va_start(values, format);
    vsnprintf(to->text + used, sizeof(to->text) - used, format, values);
    va_end(values);
}

void say(const char *format, ...)
{
    char line[2 * sizeof(words)];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof(line), format, values);
    va_end(values);
    for (char *c = line; *c != '\0'; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    puts(line);
}

words name_seat(const group *g, int seat)
{
    const member who = group_member(g, seat);
    words out = {""};
    append(&out, "rank %d (pid %d", who.rank, who.pid);
    if (g->seats[seat] != NULL)
        append(&out, " on %s", g->seats[seat]->dump->host);
    append(&out, ")");
    return out;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

words name_seats(const group *g, const int *seats, int count)
{
    enum { MOST_RUNS = 32 };
    if (count == 1)
        return name_seat(g, seats != NULL ? seats[0] : 0);
    int *ranks = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++)
        ranks[i] = group_member(g, seats != NULL ? seats[i] : i).rank;
    qsort(ranks, count, sizeof(int), ascending);

    words out = {"ranks "};
    int first = 0;
    for (int runs = 0; first < count && runs < MOST_RUNS; runs++) {
        int last = first;
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        append(&out, "%s%d", first > 0 ? ", " : "", ranks[first]);
        if (last > first)
            append(&out, "%s%d", last > first + 1 ? "-" : ", ", ranks[last]);
        first = last + 1;
    }
    if (first < count)
        append(&out, " and %d more", count - first);
    free(ranks);
    return out;
}

words name_entry(const group *g, const entry *e)
{
    words out = {""};
    if (!e->is_message)
        append(&out, "call %" PRId64 ", %s", e->number, e->call);
    else if (e->peer == PLAIT_ANY_SOURCE)
        append(&out, "%s from any rank with tag %d", e->call, e->tag);
    else
        append(&out, "%s %s rank %d with tag %d", e->call, e->is_send ? "to" : "from",
               group_member(g, e->peer).rank, e->tag);
    return out;
}
