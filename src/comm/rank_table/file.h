/* A file of JSON, however it was saved. */
#ifndef COMM_RANK_TABLE_FILE_H
#define COMM_RANK_TABLE_FILE_H

#include "base/util.h"

#include <jansson.h>

/* The deadline matters only for a pipe. The error text does not name the file. */
plait_status rank_table_load_json(const char *path, instant deadline, json_t **out);

#endif
