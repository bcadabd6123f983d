#include "base/sized.h"

#include "base/error.h"
#include "base/util.h"

#include <string.h>

#define MAX_STRUCT_BYTES (4 * KIB)

static plait_status check_size(const char *name, const void *given, size_t least)
{
    if (given == NULL)
        return fail_null(name);
    const size_t size = *(const size_t *)given;
    if (size >= least && size <= MAX_STRUCT_BYTES)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%s->size is %zu; start from the struct's _INIT macro", name, size);
}

plait_status sized_check(const char *name, const void *given, size_t bytes)
{
    const plait_status status = check_size(name, given, bytes);
    for (size_t i = bytes; status == PLAIT_OK && i < *(const size_t *)given; i++)
        if (((const char *)given)[i] != 0)
            return fail(PLAIT_ERR_ARG, "`%s` sets a field that this plait lacks; upgrade it", name);
    return status;
}

plait_status sized_read(const char *name, const void *given, void *out, size_t bytes)
{
    const plait_status status = sized_check(name, given, bytes);
    if (status == PLAIT_OK)
        memcpy(out, given, bytes);
    return status;
}

plait_status sized_write(void *out, const void *filled, size_t bytes)
{
    const plait_status status = check_size("out", out, bytes);
    if (status != PLAIT_OK)
        return status;
    const size_t skipped = sizeof(size_t);
    memcpy((char *)out + skipped, (const char *)filled + skipped, bytes - skipped);
    memset((char *)out + bytes, 0, *(size_t *)out - bytes);
    return PLAIT_OK;
}
