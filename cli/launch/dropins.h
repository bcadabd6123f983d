/* Has a job's programs load plait's drop-ins in place of the vendors' libraries. */
#ifndef CLI_LAUNCH_DROPINS_H
#define CLI_LAUNCH_DROPINS_H

#include <stdbool.h>

typedef struct dropin_choice {
    bool nccl, hccl, proxy;
    int host_devices; /* 0 leaves the vendor's runtime alone */
} dropin_choice;

/* Sets this process's variables, for its ranks to inherit. False after saying what went wrong. */
bool dropins_prepare(const dropin_choice *choice);

#endif
