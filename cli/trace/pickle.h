/* Python's pickle, protocol 2. */
#ifndef CLI_TRACE_PICKLE_H
#define CLI_TRACE_PICKLE_H

#include <jansson.h>
#include <stdio.h>

/* Writes a whole pickle. Arrays become lists, but those under `tuple_key` become tuples. */
void pickle_write(FILE *out, json_t *value, const char *tuple_key);

#endif
