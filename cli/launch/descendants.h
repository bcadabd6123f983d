#ifndef CLI_LAUNCH_DESCENDANTS_H
#define CLI_LAUNCH_DESCENDANTS_H

/* Signals every process below this one, whatever its group or session, and returns how many. One
 * that is being forked meanwhile may be missed. */
int signal_descendants(int number);

#endif
