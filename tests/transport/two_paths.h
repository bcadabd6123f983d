/* Two hosts, which the test makes for itself, joined by two separate networks. Each is a veth pair
 * from either host to a bridge, so that it can be cut with neither host noticing. */
#ifndef TESTS_TRANSPORT_TWO_PATHS_H
#define TESTS_TRANSPORT_TWO_PATHS_H

#include <stdbool.h>

enum { FIRST, BACKUP };

/* Processes forked afterwards may use the rest. */
void two_paths_create(void);

/* Before the first call of plait. The interfaces are "path0" and "path1", on 192.0.2.0/24 and
 * 198.51.100.0/24; host h has the address that ends in h + 1. */
void two_paths_enter(int host);

void cut_silently(int path);
void pull_cable(int path); /* host 0 loses its carrier */
void mend(int path);

/* By this process's host. */
unsigned long long bytes_sent_on(int path);

#endif
