/* Counts and offsets that do not fit in an int. It needs about 5 GiB of memory. */
#include "support/job.h"
#include "support/trial.h"

static void beyond_two_to_the_31(player *me)
{
    check_call(me->comm, (call){.kind = ALL_REDUCE,
                                .type = PLAIT_U8,
                                .op = PLAIT_SUM,
                                .count = ((size_t)1 << 31) + 100003,
                                .in_place = true});
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {ON_BOTH_LINKS(beyond_two_to_the_31, 2)};
    return RUN_JOBS(tests, argv);
}
