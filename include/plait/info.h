/* What this build can do on this machine. */
#ifndef PLAIT_INFO_H
#define PLAIT_INFO_H

#include <plait/status.h>

/* The loaded library's version, such as "0.1.0". */
PLAIT_API const char *plait_version(void);

/* One fact. Its strings are never NULL, and are valid during the visit only. */
typedef struct plait_fact {
    const char *section; /* "cpu", "links", "devices" or "options" */
    const char *name;
    const char *value; /* never a secret */
    const char *help;  /* may be "" */
} plait_fact;

typedef void plait_fact_visitor(const plait_fact *fact, void *context);

/* Visits every fact, section by section. It connects to nothing. If a PLAIT_* variable is
 * mistyped, it still visits the options and then returns PLAIT_ERR_ARG. */
PLAIT_API plait_status plait_describe(plait_fact_visitor *visit, void *context);

#endif
