#include "trial.h"

#include "base/dtype.h"
#include "reference.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64, GUARD_BYTES = 2 * LINE, GUARD = 0xa5, FAILURES_SHOWN = 10 };

int failures;
static uint64_t random_state;

void expect(bool holds, const char *text, const char *file, int line)
{
    if (!holds && failures++ < FAILURES_SHOWN)
        fprintf(stderr, "%s:%d: on %s, expected %s\n", file, line, kernel_selected(), text);
}

void trials_begin(void)
{
    failures = 0;
    random_state = 1;
}

/* The top halves of two steps of a linear congruential generator. */
static uint64_t random_bits(void)
{
    uint64_t bits = 0;
    for (int half = 0; half < 2; half++) {
        random_state = random_state * 6364136223846793005U + 1;
        bits = bits << 32 | random_state >> 32;
    }
    return bits;
}

uint64_t random_below(uint64_t limit)
{
    return random_bits() % limit;
}

static uint64_t random_special(plait_dtype type)
{
    /* With the sign, neighbours of these give zeros, denormals, extremes, and both kinds of NaN. */
    const uint64_t sign = (uint64_t)1 << (8 * dtype_size(type) - 1);
    const uint64_t infinity = dtypes[type].is_float ? reference_encode(type, INFINITY) : 0;
    const uint64_t centres[] = {0, 0, infinity, infinity + 1};
    const uint64_t centre = centres[random_below(4)] + random_below(2) * sign;
    return centre + random_below(3) - 1;
}

void fill_random(plait_dtype type, void *array, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = random_bits(), kind = random_below(8);
        if (kind < 2)
            element_set(type, array, i, random_special(type));
        else if (kind < 4 || !dtypes[type].is_float)
            element_set(type, array, i, bits);
        else
            element_set(type, array, i, reference_encode(type, (double)(int64_t)bits * 0x1p-61));
    }
}

static void *allocate(size_t bytes)
{
    void *memory = aligned_alloc(LINE, (bytes / LINE + 1) * LINE);
    if (memory == NULL)
        abort();
    return memory;
}

buffer buffer_new(size_t bytes, size_t offset)
{
    const size_t total = GUARD_BYTES + offset + bytes + GUARD_BYTES;
    unsigned char *block = memset(allocate(total), GUARD, total);
    return (buffer){block, block + GUARD_BYTES + offset, bytes};
}

void buffer_free(buffer b)
{
    bool guards_intact = true;
    for (size_t i = 0; i < GUARD_BYTES; i++)
        guards_intact &= *(b.data - 1 - i) == GUARD && b.data[b.bytes + i] == GUARD;
    EXPECT(guards_intact);
    free(b.block);
}

static void compare(const fold *job, const char *what, const void *got, const void *wanted)
{
    const plait_dtype type = job->type;
    if (memcmp(got, wanted, job->count * dtype_size(type)) == 0 || failures++ >= FAILURES_SHOWN)
        return;

    size_t i = 0;
    while (element_get(type, got, i) == element_get(type, wanted, i))
        i++;
    fprintf(stderr,
            "on %s, %s %s of %d sources (%sscaled, divisor %d, %sstreaming): "
            "%s[%zu of %zu] is %#" PRIx64 ", not %#" PRIx64 "\n",
            kernel_selected(), dtypes[type].name, plait_op_name(job->op), job->sources,
            job->scales != NULL ? "" : "not ", job->divisor, job->streaming ? "" : "not ", what, i,
            job->count, element_get(type, got, i), element_get(type, wanted, i));
}

static void predict(fold job, void *result)
{
    const char *set = kernel_selected();
    job.dst = result;
    job.mirror = NULL;
    if (strcmp(set, "plain") == 0) {
        reference_fold(&job);
        return;
    }
    EXPECT(kernel_select("plain"));
    kernel_fold(&job);
    EXPECT(kernel_select(set));
}

void judge_with(void (*run)(const fold *), const fold *job)
{
    const size_t bytes = job->count * dtype_size(job->type);
    char *wanted = allocate(bytes), *before = allocate(bytes * job->sources);
    predict(*job, wanted);
    for (int s = 0; s < job->sources; s++)
        memcpy(before + s * bytes, job->src[s], bytes);

    run(job);

    compare(job, "dst", job->dst, wanted);
    if (job->mirror != NULL)
        compare(job, "mirror", job->mirror, wanted);
    for (int s = 0; s < job->sources; s++) {
        if (job->src[s] != job->dst && job->src[s] != job->mirror)
            compare(job, "source", job->src[s], before + s * bytes);
    }
    free(before);
    free(wanted);
}

void judge(const fold *job)
{
    judge_with(kernel_fold, job);
}

void trial(fold job, layout where)
{
    const size_t size = dtype_size(job.type), bytes = job.count * size;
    buffer *sources = allocate(job.sources * sizeof(*sources));
    const void **src = allocate(job.sources * sizeof(*src));
    for (int s = 0; s < job.sources; s++) {
        const bool is_dst = where.dst_source != NULL && *where.dst_source == s;
        sources[s] = buffer_new(bytes, is_dst ? where.dst_offset : random_below(LINE));
        fill_random(job.type, sources[s].data, job.count);
        src[s] = sources[s].data;
    }
    const buffer dst = buffer_new(bytes, where.dst_offset);
    const buffer mirror = buffer_new(bytes, random_below(LINE));
    const buffer scales = buffer_new(job.sources * size, random_below(LINE));
    fill_random(job.type, scales.data, job.sources);

    job.src = src;
    job.scales = where.scaled ? scales.data : NULL;
    job.dst = where.dst_source != NULL ? sources[*where.dst_source].data : dst.data;
    job.mirror = where.mirrored ? mirror.data : NULL;
    if (where.mirror_source != NULL)
        job.mirror = sources[*where.mirror_source].data;
    judge_with(where.run != NULL ? where.run : kernel_fold, &job);

    buffer_free(scales);
    buffer_free(mirror);
    buffer_free(dst);
    for (int s = 0; s < job.sources; s++)
        buffer_free(sources[s]);
    free(src);
    free(sources);
}
