/* Reading a rank table: bytes become JSON (ranktable_file.c), the JSON of each shape becomes a list
 * of ranks (ranktable_shapes.c), and the list is checked and put in order (ranktable.c). */
#ifndef COMM_RANKTABLE_H
#define COMM_RANKTABLE_H

#include "base/util.h"

#include <plait/ranktable.h>

/* Like plait_rank_table_read, but waits until `deadline` for a table that is still initializing. */
plait_status ranktable_await(const char *path, instant deadline, plait_rank_table **out);

typedef enum host_form { NOT_A_HOST, HOST_ADDRESS, HOST_NAME } host_form;

host_form ranktable_host_form(const char *text);

#endif
