/* HCCL rank tables: JSON files that list each rank's server, device and addresses. */
#ifndef PLAIT_RANK_TABLE_H
#define PLAIT_RANK_TABLE_H

#include <plait/comm.h>

#define PLAIT_RANK_TABLE_PORT 29450 /* where ranks meet if rank 0 has no host_port */

typedef struct plait_rank_table plait_rank_table;

/* One rank. What the table leaves out is "" for text, 0 for a port and -1 for the device. Text is
 * UTF-8 and safe to print. Later versions may add fields at the end. */
typedef struct plait_rank_entry {
    const char *server_id;
    const char *host_ip; /* an IP address or a host name */
    const char *device_ip;
    const char *backup_ip;
    int server; /* servers are numbered from 0, in file order */
    int device_id;
    int host_port;
    int device_port;
    int backup_port;
} plait_rank_entry;

/* Reads and checks the table at `path`, or for NULL the one named by RANK_TABLE_FILE. It connects
 * to nothing. A table that is faulty or not completed is PLAIT_ERR_ARG, and a file that cannot be
 * read PLAIT_ERR_SYSTEM; then `*out` is NULL. */
PLAIT_API plait_status plait_rank_table_read(const char *path, plait_rank_table **out);

/* NULL is fine. */
PLAIT_API void plait_rank_table_free(plait_rank_table *table);

/* These return -1 for a NULL table. */
PLAIT_API int plait_rank_table_ranks(const plait_rank_table *table);
PLAIT_API int plait_rank_table_servers(const plait_rank_table *table);

/* Valid until the table is freed; NULL if there is no such rank. */
PLAIT_API const plait_rank_entry *plait_rank_table_entry(const plait_rank_table *table, int rank);

/* Joins, as `rank`, the group that a table describes; otherwise like plait_comm_init_rank. Ranks
 * meet at PLAIT_ROOT if it is set, else at rank 0's server.
 *
 * While the table's status is "initializing" the call waits, even inside a group. That wait and the
 * forming of the group each have the deadline of `options`. */
PLAIT_API plait_status plait_comm_init_rank_table(const char *path, int rank,
                                                  const plait_comm_options *options,
                                                  plait_comm **out);

#endif
