/* Reading a rank table: bytes become JSON (file.c), the JSON of each shape becomes a
 * list of ranks (shapes.c), and the list is checked and put in order (rank_table.c). */
#ifndef COMM_RANK_TABLE_RANK_TABLE_H
#define COMM_RANK_TABLE_RANK_TABLE_H

#include "base/util.h"

#include <plait/rank_table.h>

/* Like plait_rank_table_read, but waits until `deadline` for a table that is still initializing. */
plait_status rank_table_await(const char *path, instant deadline, plait_rank_table **out);

typedef enum host_form { NOT_A_HOST, HOST_ADDRESS, HOST_NAME } host_form;

host_form rank_table_host_form(const char *text);

#endif
