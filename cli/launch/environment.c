#include "environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RANDOM_BYTES = 16 };

bool environment_has(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0';
}

static bool set_text(const char *name, const char *value)
{
    return setenv(name, value, 1) == 0;
}

static bool set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof(text), "%d", value);
    return set_text(name, text);
}

static bool set_random(const char *name)
{
    unsigned char bytes[RANDOM_BYTES];
    if (getentropy(bytes, sizeof(bytes)) != 0)
        return false;
    char text[2 * RANDOM_BYTES + 1];
    for (size_t i = 0; i < RANDOM_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return set_text(name, text);
}

bool environment_set_job(const job_spec *job)
{
    if (!set_number("PLAIT_SIZE", job->nodes * job->local_ranks) ||
        !set_number("PLAIT_LOCAL_SIZE", job->local_ranks))
        return false;
    if (job->root != NULL)
        return set_text("PLAIT_ROOT", job->root);

    /* No other launcher has to agree, so the job needs no port, key file or outside address. */
    return unsetenv("PLAIT_ROOT") == 0 && set_random("PLAIT_JOB_ID") &&
           (environment_has("PLAIT_TOKEN") || set_random("PLAIT_TOKEN")) &&
           (environment_has("PLAIT_IFNAME") || set_text("PLAIT_IFNAME", "lo"));
}

bool environment_set_rank(const job_spec *job, int local_rank, int times_replaced)
{
    return set_number("PLAIT_RANK", global_rank(job, local_rank)) &&
           set_number("PLAIT_LOCAL_RANK", local_rank) &&
           (times_replaced > 0 ? set_number("PLAIT_RESTARTS", times_replaced)
                               : unsetenv("PLAIT_RESTARTS") == 0);
}
