/* Large crates are cut from registered slabs, which all wires share and which are kept for reuse.
 */
#include "transport/ucx/internal.h"

#include <sys/mman.h>

#define SMALL_BYTES (32 * KIB)
#define SLAB_BYTES (CRATES_PER_SLAB * CRATE_BYTES)

enum { CRATES_PER_SLAB = 8 };

typedef struct slab {
    list_node node;
    crate crates[CRATES_PER_SLAB];
} slab;

static list slabs;
static list spare; /* the last is the likeliest to be in cache */

static plait_status add_slab(void)
{
    slab *s = allocate(sizeof(*s));
    char *memory =
        mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const ucp_mem_map_params_t range = {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, memory, SLAB_BYTES};
    ucp_mem_h registration = NULL;
    plait_status status = PLAIT_OK;
    if (s == NULL || memory == MAP_FAILED)
        status = fail_nomem(SLAB_BYTES);
    else if (ucp.ucp_mem_map(ucx.context, &range, &registration) != UCS_OK)
        status = fail(PLAIT_ERR_NOMEM, "UCX cannot register memory; raise `ulimit -l`");
    if (status != PLAIT_OK) {
        if (memory != MAP_FAILED)
            munmap(memory, SLAB_BYTES);
        free(s);
        return status;
    }

    for (size_t i = 0; i < CRATES_PER_SLAB; i++) {
        s->crates[i] = (crate){.data = memory + i * CRATE_BYTES, .registration = registration};
        list_append(&spare, &s->crates[i].node);
    }
    list_append(&slabs, &s->node);
    return PLAIT_OK;
}

crate *crate_take(size_t bytes)
{
    crate *c;
    if (bytes <= SMALL_BYTES) {
        if ((c = malloc(sizeof(*c) + bytes)) == NULL) {
            error_set_nomem(bytes);
            return NULL;
        }
        *c = (crate){.data = (char *)(c + 1)};
    } else {
        if (list_empty(&spare) && add_slab() != PLAIT_OK)
            return NULL;
        c = (crate *)spare.last;
        list_remove(&c->node);
    }
    c->bytes = bytes;
    c->is_filling = false;
    return c;
}

void crate_return(crate *c)
{
    list_remove(&c->node);
    if (c->registration != NULL)
        list_append(&spare, &c->node);
    else
        free(c);
}

ucp_request_param_t crate_parameters(crate *c)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                     UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                     (c->registration != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0),
                                 .user_data = c,
                                 .memory_type = UCS_MEMORY_TYPE_HOST,
                                 .memh = c->registration};
}

/* The memory stays, since another thread may be copying while the process exits. */
void crates_unregister(void)
{
    list_each (slab, s, &slabs)
        ucp.ucp_mem_unmap(ucx.context, s->crates[0].registration);
}
