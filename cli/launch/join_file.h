/* The file in which surviving ranks leave an invitation for a replacement. The launcher only names
 * it, and notices when it is read. */
#ifndef CLI_LAUNCH_JOIN_FILE_H
#define CLI_LAUNCH_JOIN_FILE_H

#include <stdbool.h>

/* Sets PLAIT_JOIN_FILE to a path in a new private folder, unless the user has set it. False after
 * saying what went wrong. */
bool join_file_prepare(void);

/* Removes that folder, if there is one. */
void join_file_clean_up(void);

/* A descriptor for join_file_was_read, or -1 if the file cannot be watched. */
int join_file_watch(void);

/* Whether a process on this host has read the file since the last call; true if that is unknown. */
bool join_file_was_read(int watch);

#endif
