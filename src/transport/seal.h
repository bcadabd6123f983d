/* Ids, roots and descriptors are structs that users carry between processes as plain bytes. Each
 * starts with a seal, which tells it from any other kind, another version, and a damaged copy. */
#ifndef TRANSPORT_SEAL_H
#define TRANSPORT_SEAL_H

#include <plait/status.h>

/* Of bytes only, so that its holder has a use for the eighth. */
typedef struct seal {
    char mark[2];
    uint8_t version;
    uint8_t checksum[4];
} seal;

typedef struct sealed_kind {
    const char *mark;
    size_t bytes;
    const char *argument, *noun, *maker; /* for errors */
} sealed_kind;

/* Seals `fields`, and copies them to the user. Both functions need crypto_start. */
void seal_close(const sealed_kind *kind, void *fields, void *out);

/* Copies the user's bytes, which may be NULL, to `fields`, and checks them. */
plait_status seal_open(const sealed_kind *kind, const void *sealed, void *fields);

#endif
