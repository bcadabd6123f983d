/* Checks that a worker does not gather descriptors, threads, mappings or memory. */
#ifndef TESTS_CHAOS_HOLDINGS_H
#define TESTS_CHAOS_HOLDINGS_H

#include "ledger.h"

extern const char *const holding_names[HOLDING_COUNT];

/* What malloc keeps for each thread would look like a leak. This may start the program again. */
void holdings_disable_malloc_caches(char **argv);

/* Opens the endpoint, which stays for good, and notes what the process then holds. */
void holdings_begin(void);

/* Call it in each new group of the greatest size. `out` gets the trend so far. */
void holdings_sample(trend *out);

/* With no communicator or engine left, and this many other workers alive. */
void holdings_check_released(int peers);

#endif
