/* The dumps of one job, merged group by group. */
#ifndef CLI_TRACE_JOB_H
#define CLI_TRACE_JOB_H

#include "trace/dump.h"

#include <stdio.h>

typedef struct group {
    const view *eldest; /* from the process that has known the job for longest */
    const view **seats; /* NULL where no dump has the group */
    int size;
    char title[600]; /* its name in quotes, or the start of its id */
} group;

typedef struct job {
    dump **dumps;
    size_t dump_count;
    group *groups; /* oldest first */
    size_t group_count;
    size_t strangers; /* dumps that share no group with the newest, and were set aside */
    size_t unreadable;
} job;

/* Takes the dump. Of two from one process, it keeps the later. */
void job_add(job *j, dump *d);

/* Finds the groups of the job with the newest dump. There must be one. */
void job_merge(job *j);
void job_free(job *j);

/* A rank is known by the number that it gives itself, if it left a dump. */
member group_member(const group *g, int seat);

/* NULL for a view of another job. */
const group *job_group_of(const job *j, const view *v);

/* Adds a dump, or the *.json files of a folder. What it cannot read, it complains of and counts. */
void job_read_path(job *j, const char *path);

/* Adds a running process's dump, and saves it in `folder` unless that is NULL. */
void job_request(job *j, int pid, const char *folder);

/* Prints what is wrong, and returns whether nothing is. */
bool job_diagnose(const job *j);

/* These complain if they return false. */
bool job_write_perfetto(const job *j, const char *path);
bool job_write_pickles(const job *j, const char *folder);

/* For those two. They complain if they fail. */
FILE *export_open(const char *path);
bool export_close(FILE *out, const char *path);

#endif
