/* Typed fields of a table's JSON, with errors that say where they are. A reader keeps the first
 * error and gives harmless values from then on, so the caller checks once. */
#ifndef COMM_RANK_TABLE_FIELDS_H
#define COMM_RANK_TABLE_FIELDS_H

#include "base/error.h"

#include <jansson.h>

enum { PLACE_BYTES = 96 };

typedef struct field_reader {
    plait_status status;
    json_t *texts; /* an array that owns every text handed out */
} field_reader;

/* An object, or an array of them. */
typedef struct node {
    const json_t *json;
    char place[PLACE_BYTES]; /* such as "server_list[1].device"; "" at the top */
} node;

/* Fails `reader` at `key` of `at`; `key` may be "". */
PRINTF_LIKE(4)
void field_refuse(field_reader *reader, const node *at, const char *key, const char *format, ...);

/* A key that is null, blank or "reserve" counts as absent. */
bool field_has(const node *object, const char *key);
void field_require(field_reader *reader, const node *object, const char *key);

/* An absent list is an empty one. */
node field_list(field_reader *reader, const node *object, const char *key);

/* False past the end of the list, and after an error. */
bool field_item(field_reader *reader, const node *list, size_t index, node *out);

/* These take strings and numbers alike. An absent key gives `absent`, or "". */
int field_number(field_reader *reader, const node *object, const char *key, int least, int most,
                 int absent);
const char *field_text(field_reader *reader, const node *object, const char *key);

/* Copies `text`, with escapes for whatever a terminal would obey or hide, and for bytes that are
 * not UTF-8. False if it was cut short. */
bool field_escape(char *buffer, size_t capacity, const char *text);

#endif
