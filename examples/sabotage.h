/* Makes ranks kill themselves at random moments, to give the elastic example something to survive.
 */
#ifndef EXAMPLES_SABOTAGE_H
#define EXAMPLES_SABOTAGE_H

#include <plait/plait.h>

/* To be called after each step. Every 20 steps the seed picks one or two ranks, never all, and they
 * get SIGKILL within the next few steps, whatever they are doing then. */
void sabotage(uint64_t seed, const plait_comm *comm, int64_t steps);

#endif
