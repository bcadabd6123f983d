/* Runs one fold on the selected set and judges it: the plain set against the reference, and any
 * other against the plain set. A failure is described on stderr and counted. */
#ifndef TESTS_KERNEL_TRIAL_H
#define TESTS_KERNEL_TRIAL_H

#include "kernel/kernel.h"

extern int failures;

#define EXPECT(condition) expect((condition), #condition, __FILE__, __LINE__)
void expect(bool holds, const char *text, const char *file, int line);

/* Makes what follows repeatable, and clears `failures`. */
void trials_begin(void);

uint64_t random_below(uint64_t limit);

/* A mix of arbitrary bits, numbers of similar size, and the type's special values. */
void fill_random(plait_dtype type, void *array, size_t count);

/* `bytes` bytes that start `offset` past a cache line, between two guard zones. */
typedef struct buffer {
    unsigned char *block, *data;
    size_t bytes;
} buffer;

buffer buffer_new(size_t bytes, size_t offset);

/* Fails if a guard zone has changed. */
void buffer_free(buffer b);

/* Judges `run(job)`: the destination, the mirror, and that no other source changed. */
void judge_with(void (*run)(const fold *), const fold *job);
void judge(const fold *job);

/* Where the buffers of a trial lie. */
typedef struct layout {
    size_t dst_offset;
    bool mirrored, scaled;
    const int *dst_source, *mirror_source; /* NULL, or the source that it is equal to */
    void (*run)(const fold *);             /* NULL for kernel_fold */
} layout;

/* Gives `job` random sources at random offsets, and the rest of its buffers, and judges it. */
void trial(fold job, layout where);

#endif
