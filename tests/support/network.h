/* Hosts that a test makes for itself: network namespaces on one switch, which go when it ends.
 * Ranks on different ones cannot share memory. Processes forked afterwards may use them too. */
#ifndef TESTS_SUPPORT_NETWORK_H
#define TESTS_SUPPORT_NETWORK_H

#include "probe.h"

enum { MOST_HOSTS = 32 };

#define IP(...) run_program((const char *[]){"ip", __VA_ARGS__, NULL})

/* Moves this process, which must have one thread, to an empty network that it may configure. */
void leave_the_real_network(void);

/* Does that too. The caller is then the switch. */
void network_create(int hosts);

/* Moves this process to a host, before its first call of plait. */
void network_enter(int host);

const char *network_address(int host);

/* Silently drops all packets between the hosts whose bits are set and the rest; 0 heals. Any
 * process may call it. */
void network_partition(unsigned far_side);

#endif
