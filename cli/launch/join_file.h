/* The file in which surviving ranks leave an invitation for a replacement. The launcher only names
 * it, and notices when it is used. */
#ifndef CLI_LAUNCH_JOIN_FILE_H
#define CLI_LAUNCH_JOIN_FILE_H

#include <stdbool.h>

/* Sets PLAIT_JOIN_FILE to a path in a new private folder, unless the user has set it. False after
 * saying what went wrong. */
bool join_file_prepare(void);

/* Removes that folder, if there is one. */
void join_file_clean_up(void);

typedef struct join_watch {
    int fd;       /* for the caller to close; -1 if the file cannot be watched */
    bool is_read; /* the invitation that is there now */
} join_watch;

join_watch join_file_watch(void);

/* Whether an invitation has been used since the last call; true if that is unknown. One is used if
 * a process on this host read it and it then went away. Only a dead writer leaves it there. */
bool join_file_was_used(join_watch *watch);

#endif
