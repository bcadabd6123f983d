/* The backup path: a second network between two ranks that each have a backup address, from
 * PLAIT_BACKUP_IFNAME or a rank table. Their traffic moves by itself when the path in use fails. */
#ifndef PLAIT_PATH_H
#define PLAIT_PATH_H

#include <plait/comm.h>

typedef enum plait_path {
    PLAIT_PATH_ONLY = 0, /* the two share memory, or one has no backup address */
    PLAIT_PATH_FIRST = 1,
    PLAIT_PATH_BACKUP = 2,
} plait_path;

/* Moves all traffic of `ranks[i]` to the backup path if `use_backup[i]`, and otherwise to the
 * first. Pairs with only one path stay as they are.
 *
 * All ranks call it with the same arrays; operations may be under way. It returns once this rank's
 * connections have moved, and does not wait for other ranks to call. For each pair the latest call
 * decides, so put a collective between calls that disagree. A path belongs to a pair of processes,
 * and so to all their communicators.
 *
 * PLAIT_ERR_ARG: ranks that have two paths between them are given opposite values; nothing moved.
 * PLAIT_ERR_PEER: a rank does not answer on that path, and its traffic stays on the other.
 * PLAIT_ERR_TIMEOUT: a rank answers on neither; the move goes on in the background.
 * None of these fails the communicator. */
PLAIT_API plait_status plait_comm_use_backup(plait_comm *comm, const int *ranks,
                                             const bool *use_backup, int count);

/* The path between this rank and `rank`. Local, and callable from any thread. */
PLAIT_API plait_status plait_comm_path(const plait_comm *comm, int rank, plait_path *out);

#endif
