/* The one table of PLAIT_* variables. Values are read from the environment on each use. */
#ifndef BASE_OPTIONS_H
#define BASE_OPTIONS_H

#include <plait/info.h>

#define TIMEOUT_MS_MAX UINT64_C(31536000000) /* a year */

typedef enum option {
    OPTION_TIMEOUT_MS,
    OPTION_SILENCE_MS,
    OPTION_ORDER,
    OPTION_TRANSPORTS,
    OPTION_IFNAME,
    OPTION_BACKUP_IFNAME,
    OPTION_IP_VERSION,
    OPTION_ROOT,
    OPTION_TOKEN,
    OPTION_JOIN_FILE,
    OPTION_TRACE_PREFIX,
    OPTION_TRACE_ENTRIES,
    OPTION_ALGORITHM,
    OPTION_KERNELS,
    OPTION_MATMUL_THREADS,
    OPTION_LOG,
    OPTION_PROXY,
    OPTION_PROXY_MAX_RESTARTS,
    OPTION_PROXY_SILENCE_MS,
    OPTION_HOST_DEVICES,
    OPTION_RANK,
    OPTION_SIZE,
    OPTION_LOCAL_RANK,
    OPTION_LOCAL_SIZE,
    OPTION_JOB_ID,
    OPTION_RESTARTS,
    OPTION_COUNT,
} option;

/* Refuses a bad value, and an unknown PLAIT_* name that looks like a slip. The getters below
 * assume that it has passed. */
plait_status options_check(void);

/* The value, else the default; "" for none. */
const char *option_text(option which);

bool option_is_set(option which);

uint64_t option_number(option which);

/* The value's place among the option's choices. */
int option_choice(option which);

/* Whether a list of choices includes `word`. */
bool option_includes(option which, const char *word);

void options_describe(plait_fact_visitor *visit, void *context);

#endif
