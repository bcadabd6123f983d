/* Every collective gives the reference's result at every size, on every layout. */
#include "support/job.h"
#include "support/trial.h"

/* Paths change where a message, or a rank's share of it, outgrows some power of two. */
static call call_near(uint64_t *state, kind which, size_t boundary, int ranks)
{
    call c = random_call(state, which, boundary, ranks);
    const size_t counts[] = {c.count - (c.count > 0), c.count, c.count + 1,
                             c.count - random_below(state, c.count / 2 + 1)};
    c.count = counts[random_below(state, COUNT_OF(counts))];
    return c;
}

static void small_sizes(player *me)
{
    uint64_t state = mix(me->size, me->variant);
    for (kind which = 0; which < KIND_COUNT; which++) {
        check_call(me->comm, random_call(&state, which, 0, me->size));
        for (size_t bytes = 4; bytes * kind_blocks(which, me->size) <= 256 * KIB; bytes *= 2)
            check_call(me->comm, call_near(&state, which, bytes, me->size));
    }
}

static void large_sizes(player *me)
{
    uint64_t state = mix(me->size, me->variant);
    const size_t most = 32 * MIB / me->size;
    for (kind which = 0; which < KIND_COUNT; which++)
        for (size_t bytes = 64 * KIB; bytes * kind_blocks(which, me->size) <= most; bytes *= 2)
            check_call(me->comm, call_near(&state, which, bytes, me->size));
}

/* Small payloads share a cache line or a frame with their header, up to some odd size. */
static void every_tiny_size(player *me)
{
    uint64_t state = me->size;
    for (size_t bytes = 0; bytes <= 140; bytes++) {
        for (kind which = 0; which < KIND_COUNT; which++) {
            call c = random_call(&state, which, bytes, me->size);
            c.type = PLAIT_U8;
            c.count = bytes;
            check_call(me->comm, c);
        }
    }
}

/* The sweeps leave these to chance. */
static void every_form(player *me)
{
    static const size_t sizes[] = {24, 5000, 300 * KIB + 8};
    uint64_t state = me->size;
    for (kind which = 0; which < KIND_COUNT; which++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            for (int form = 0; form < 2 * MEMORY_COUNT; form++) {
                call c = random_call(&state, which, sizes[i], me->size);
                c.in_place = form % 2;
                c.memory = form / 2;
                check_call(me->comm, c);
            }
        }
    }
}

static void every_root(player *me)
{
    static const kind rooted[] = {REDUCE, BROADCAST, GATHER, SCATTER, SHIFT};
    uint64_t state = me->size;
    for (size_t i = 0; i < COUNT_OF(rooted); i++) {
        for (int root = 0; root < me->size; root++) {
            for (size_t bytes = 16; bytes <= 64 * KIB; bytes *= 64) {
                call c = random_call(&state, rooted[i], bytes, me->size);
                c.root = root;
                check_call(me->comm, c);
            }
        }
    }
}

static void many_ranks(player *me)
{
    check_each_kind(me->comm, 8);
    check_each_kind(me->comm, 1000);
    check_call(me->comm, plain_call(ALL_REDUCE, 100003));
    check_call(me->comm, plain_call(BROADCAST, 100003));
    check_call(me->comm, plain_call(ALL_GATHER, 5003));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(small_sizes, 1, SHM, .up_to = 9),
        JOB(small_sizes, 1, TCP4, .up_to = 9, .variant = 1),
        JOB(small_sizes, 2, TCP6, .up_to = 3, .variant = 2),
        JOB(small_sizes, 3, MIXED, .up_to = 9, .variant = 3),
        JOB(small_sizes, 2, THREADS, .up_to = 5, .variant = 4),
        JOB(small_sizes, 5, SHM_PAIRS, .variant = 5),
        JOB(small_sizes, 4, TCP4_PAIRS, .up_to = 7, .variant = 6),
        WITH_EACH_ALGORITHM(small_sizes, 2, SHM, .up_to = 5, .variant = 7),
        WITH_EACH_ALGORITHM(small_sizes, 6, TCP4, .variant = 8),
        WITH_EACH_ALGORITHM(small_sizes, 7, MIXED, .variant = 9),
        JOB(large_sizes, 2, SHM, .up_to = 3),
        JOB(large_sizes, 2, TCP4, .up_to = 3, .variant = 1),
        JOB(large_sizes, 8, SHM),
        JOB(large_sizes, 5, MIXED),
        JOB(large_sizes, 4, TCP6),
        JOB(large_sizes, 3, THREADS, .variant = 2),
        ON_BOTH_LINKS(every_tiny_size, 2, .up_to = 3),
        ON_BOTH_LINKS(every_form, 1, .up_to = 2),
        ON_MAIN_LAYOUTS(every_form, 4),
        WITH_EACH_ALGORITHM(every_form, 3, TCP4),
        ON_MAIN_LAYOUTS(every_root, 5),
        JOB(many_ranks, 64, SHM),
        JOB(many_ranks, 33, TCP4),
        JOB(many_ranks, 33, MIXED),
    };
    return RUN_JOBS(tests, argv);
}
