#include "transport/seal.h"

#include "base/error.h"
#include "transport/conn.h"
#include "transport/credential.h"

#include <string.h>

static seal seal_of(const sealed_kind *kind, const void *fields)
{
    seal out = {{kind->mark[0], kind->mark[1]}, .version = WIRE_VERSION};
    const uint32_t checksum = derive_id(0, (const seal *)fields + 1, kind->bytes - sizeof(seal));
    memcpy(out.checksum, &checksum, sizeof(out.checksum));
    return out;
}

void seal_close(const sealed_kind *kind, void *fields, void *out)
{
    *(seal *)fields = seal_of(kind, fields);
    memcpy(out, fields, kind->bytes);
}

plait_status seal_open(const sealed_kind *kind, const void *sealed, void *fields)
{
    if (sealed == NULL)
        return fail_null(kind->argument);
    const seal *found = memcpy(fields, sealed, kind->bytes);
    const seal due = seal_of(kind, fields);
    if (memcmp(found, &due, sizeof(due)) == 0)
        return PLAIT_OK;
    if (memcmp(found->mark, due.mark, sizeof(due.mark)) == 0 && found->version != due.version)
        return fail(PLAIT_ERR_ARG,
                    "the %s is of version %d, and this plait reads version %d; use one version "
                    "of plait everywhere",
                    kind->argument, found->version, due.version);
    return fail(PLAIT_ERR_ARG, "`%s` is not %s, or is damaged; pass all %zu bytes that %s gave",
                kind->argument, kind->noun, kind->bytes, kind->maker);
}
