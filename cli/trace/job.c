/* Merging. Views meet by their group's id and their seat in it, never by rank, so a process that
 * replaces another is not taken for it. */
#include "trace/job.h"

#include <stdlib.h>
#include <string.h>

void job_add(job *j, dump *d)
{
    for (size_t i = 0; i < j->dump_count; i++) {
        dump *old = j->dumps[i];
        if (old->pid != d->pid || old->rank != d->rank || strcmp(old->host, d->host) != 0)
            continue;
        const bool is_later = d->time_ns > old->time_ns;
        j->dumps[i] = is_later ? d : old;
        dump_free(is_later ? old : d);
        return;
    }
    dump **grown = allocate(j->dump_count + 1, sizeof(dump *));
    for (size_t i = 0; i < j->dump_count; i++)
        grown[i] = j->dumps[i];
    free(j->dumps);
    j->dumps = grown;
    j->dumps[j->dump_count++] = d;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* The pids too, in case a launcher gives two runs the same id. */
static int compare_groups(const view *a, const view *b)
{
    int order = strcmp(a->id, b->id);
    if (order == 0)
        order = compare(a->size, b->size);
    for (int seat = 0; order == 0 && seat < a->size; seat++)
        order = compare(a->members[seat].pid, b->members[seat].pid);
    return order;
}

static int by_group_then_age(const void *first, const void *second)
{
    const view *a = *(const view *const *)first, *b = *(const view *const *)second;
    const int order = compare_groups(a, b);
    return order != 0 ? order : compare(a->dump->views[0].formed_ns, b->dump->views[0].formed_ns);
}

static int by_forming(const void *first, const void *second)
{
    const view *a = ((const group *)first)->eldest, *b = ((const group *)second)->eldest;
    return compare(a->formed_ns, b->formed_ns);
}

/* The views are of one group, eldest first. Two may claim one seat, as when a job runs again in
 * containers that give it the same pids; the later dump has it. A view with no seat may be freed.
 */
static group group_of(const view *const *views, size_t count)
{
    const view **seats = allocate(views[0]->size, sizeof(view *));
    for (size_t i = 0; i < count; i++) {
        const view **seat = &seats[views[i]->seat];
        if (*seat == NULL || (*seat)->dump->time_ns <= views[i]->dump->time_ns)
            *seat = views[i];
    }
    while (seats[(*views)->seat] != *views)
        views++;
    const view *eldest = *views;
    group g = {eldest, seats, eldest->size, ""};
    if (eldest->name[0] != '\0')
        snprintf(g.title, sizeof(g.title), "\"%s\"", eldest->name);
    else
        snprintf(g.title, sizeof(g.title), "%.8s", eldest->id);
    return g;
}

static void find_groups(job *j)
{
    size_t count = 0;
    for (size_t i = 0; i < j->dump_count; i++)
        count += j->dumps[i]->view_count;
    const view **views = allocate(count, sizeof(view *));
    count = 0;
    for (size_t i = 0; i < j->dump_count; i++)
        for (size_t k = 0; k < j->dumps[i]->view_count; k++)
            views[count++] = &j->dumps[i]->views[k];
    qsort(views, count, sizeof(view *), by_group_then_age);

    j->groups = allocate(count, sizeof(group));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_groups(views[first], views[end]) == 0)
            end++;
        j->groups[j->group_count++] = group_of(views + first, end - first);
    }
    free(views);
}

static bool touches_job(const group *g)
{
    for (int seat = 0; seat < g->size; seat++)
        if (g->seats[seat] != NULL && g->seats[seat]->dump->in_job)
            return true;
    return false;
}

/* Returns whether that brought in another dump. */
static bool take_in_members(const group *g)
{
    bool grew = false;
    for (int seat = 0; seat < g->size; seat++) {
        dump *d = g->seats[seat] != NULL ? (dump *)g->seats[seat]->dump : NULL;
        if (d != NULL && !d->in_job)
            d->in_job = grew = true;
    }
    return grew;
}

static void mark_newest_job(job *j)
{
    dump *newest = j->dumps[0];
    for (size_t i = 1; i < j->dump_count; i++)
        if (j->dumps[i]->time_ns > newest->time_ns)
            newest = j->dumps[i];
    newest->in_job = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < j->group_count; i++)
            grew |= touches_job(&j->groups[i]) && take_in_members(&j->groups[i]);
    }
}

static void drop_other_jobs(job *j)
{
    size_t kept = 0;
    for (size_t i = 0; i < j->group_count; i++) {
        if (touches_job(&j->groups[i]))
            j->groups[kept++] = j->groups[i];
        else
            free(j->groups[i].seats);
    }
    j->group_count = kept;
    kept = 0;
    for (size_t i = 0; i < j->dump_count; i++) {
        if (j->dumps[i]->in_job)
            j->dumps[kept++] = j->dumps[i];
        else
            dump_free(j->dumps[i]);
    }
    j->strangers = j->dump_count - kept;
    j->dump_count = kept;
}

void job_merge(job *j)
{
    find_groups(j);
    mark_newest_job(j);
    drop_other_jobs(j);
    qsort(j->groups, j->group_count, sizeof(group), by_forming);
}

member group_member(const group *g, int seat)
{
    return (g->seats[seat] != NULL ? g->seats[seat] : g->eldest)->members[seat];
}

const group *job_group_of(const job *j, const view *v)
{
    for (size_t i = 0; i < j->group_count; i++)
        if (v->seat < j->groups[i].size && j->groups[i].seats[v->seat] == v)
            return &j->groups[i];
    return NULL;
}

void job_free(job *j)
{
    for (size_t i = 0; i < j->group_count; i++)
        free(j->groups[i].seats);
    for (size_t i = 0; i < j->dump_count; i++)
        dump_free(j->dumps[i]);
    free(j->groups);
    free(j->dumps);
}
