#include "trial.h"

#include <stdlib.h>
#include <string.h>

/* Data repeats with this period, so that megabytes cost the reference no more than a few values. */
enum { PERIOD = 251, GUARD_BYTES = 64, GUARD = 0xa5 };

static void copy_plainly(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

const memory ordinary_memory = {malloc, free, copy_plainly, copy_plainly};

static bool reduces(const trial *t)
{
    return t->kind <= REDUCE_SCATTER;
}

trial trial_at_random(uint64_t seed, int rank, int size, size_t most_bytes, const memory *where)
{
    static const plait_op operators[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_MIN,
                                         PLAIT_MAX, PLAIT_AVG,  PREMUL_SUM};
    uint64_t state = mix(seed, 0);
    trial t = {.seed = seed, .rank = rank, .size = size, .memory = where};
    t.kind = random_below(&state, KINDS);
    do /* NCCL lacks these two */
        t.type = random_below(&state, TYPE_COUNT);
    while (t.type == PLAIT_I16 || t.type == PLAIT_U16);
    t.op = operators[random_below(&state, COUNT_OF(operators))];
    const size_t bytes = most_bytes >> random_below(&state, 2) * random_below(&state, 20);
    t.count = 1 + random_below(&state, 1 + bytes / type_bytes(t.type));
    t.root = (int)random_below(&state, size);
    t.in_place = t.kind != RING && random_below(&state, 2);
    return t;
}

static size_t input_blocks(const trial *t)
{
    if (t->kind == BROADCAST || t->kind == SCATTER)
        return t->rank != t->root ? 0 : t->kind == SCATTER ? t->size : 1;
    return t->kind == REDUCE_SCATTER || t->kind == ALL_TO_ALL ? t->size : 1;
}

static size_t output_blocks(const trial *t)
{
    if (t->kind == REDUCE || t->kind == GATHER)
        return t->rank != t->root ? 0 : t->kind == GATHER ? t->size : 1;
    return t->kind == ALL_GATHER || t->kind == ALL_TO_ALL ? t->size : 1;
}

static size_t block_bytes(const trial *t)
{
    return t->count * type_bytes(t->type);
}

static uint64_t input_code(const trial *t, int rank, int block, size_t i)
{
    return sample_code(t->type, mix(mix(t->seed, block), i), rank);
}

static uint64_t output_code(const trial *t, int block, size_t i)
{
    if (t->kind == RING)
        return input_code(t, (t->rank + t->size - 1) % t->size, 0, i);
    const int theirs =
        t->kind == REDUCE_SCATTER || t->kind == ALL_TO_ALL || t->kind == SCATTER ? t->rank : 0;
    if (!reduces(t))
        return input_code(t, t->kind == BROADCAST || t->kind == SCATTER ? t->root : block, theirs,
                          i);
    reduction how = {t->type, t->op, t->size, {0}, {0}};
    uint64_t inputs[MOST_RANKS];
    for (int r = 0; r < t->size; r++) {
        inputs[r] = input_code(t, r, theirs, i);
        how.scalars[r] = t->op == PREMUL_SUM ? sample_scalar(t->type, t->seed, r) : 0;
    }
    return reference_reduce(&how, inputs);
}

static void write_blocks(const trial *t, char *to, size_t blocks, bool is_output)
{
    const size_t element = type_bytes(t->type), bytes = block_bytes(t);
    for (int b = 0; b < (int)blocks; b++, to += bytes) {
        for (size_t i = 0; i < PERIOD && i < t->count; i++) {
            const uint64_t code = is_output ? output_code(t, b, i) : input_code(t, t->rank, b, i);
            memcpy(to + i * element, &code, element);
        }
        for (size_t done = PERIOD * element; done < bytes; done *= 2)
            memcpy(to + done, to, done < bytes - done ? done : bytes - done);
    }
}

/* Buffer 0 holds the input, and the output too if the call is in place. */
typedef struct layout {
    size_t bytes[2], input_at, output_at;
} layout;

static layout lay_out(const trial *t)
{
    const size_t in = input_blocks(t) * block_bytes(t), out = output_blocks(t) * block_bytes(t);
    if (!t->in_place)
        return (layout){{in + 2 * GUARD_BYTES, out + 2 * GUARD_BYTES}, GUARD_BYTES, GUARD_BYTES};
    const size_t own = t->rank * block_bytes(t);
    return (layout){{(in > out ? in : out) + 2 * GUARD_BYTES, 2 * GUARD_BYTES},
                    GUARD_BYTES + (in > 0 && in < out ? own : 0),
                    GUARD_BYTES + (out > 0 && out < in ? own : 0)};
}

static char *image_of(const trial *t, int buffer, bool is_done)
{
    const layout l = lay_out(t);
    char *image = malloc(l.bytes[buffer]);
    CHECK(image != NULL);
    memset(image, GUARD, l.bytes[buffer]);
    if (buffer == 0)
        write_blocks(t, image + l.input_at, input_blocks(t), false);
    if (is_done && buffer == !t->in_place)
        write_blocks(t, image + l.output_at, output_blocks(t), true);
    return image;
}

void trial_begin(trial *t)
{
    const layout l = lay_out(t);
    for (int b = 0; b < 2; b++) {
        char *image = image_of(t, b, false);
        CHECK((t->buffers[b] = t->memory->allocate(l.bytes[b])) != NULL);
        t->memory->store(t->buffers[b], image, l.bytes[b]);
        free(image);
    }
    t->send = input_blocks(t) > 0 ? t->buffers[0] + l.input_at : NULL;
    t->recv = output_blocks(t) > 0 ? t->buffers[!t->in_place] + l.output_at : NULL;
    t->scalar = sample_scalar(t->type, t->seed, t->rank);
}

void trial_end(trial *t)
{
    const layout l = lay_out(t);
    for (int b = 0; b < 2; b++) {
        char *expected = image_of(t, b, true), *got = malloc(l.bytes[b]);
        CHECK(got != NULL);
        t->memory->fetch(got, t->buffers[b], l.bytes[b]);
        if (memcmp(got, expected, l.bytes[b]) != 0) {
            size_t at = 0;
            while (got[at] == expected[at])
                at++;
            FAIL("seed %llu, kind %d, type %d, op %d, count %zu, in place %d: rank %d of %d has a "
                 "wrong byte at %zu of buffer %d",
                 (unsigned long long)t->seed, t->kind, t->type, t->op, t->count, t->in_place,
                 t->rank, t->size, at, b);
        }
        free(got);
        free(expected);
    }
    trial_abandon(t);
}

void trial_abandon(trial *t)
{
    t->memory->release(t->buffers[0]);
    t->memory->release(t->buffers[1]);
}
