/* Arguments that the bindings of KV engines and of their transfers share. */
#ifndef PYTHON_KV_H
#define PYTHON_KV_H

#include "binding.h"

_Static_assert(sizeof(unsigned long) == sizeof(uint64_t), "Py_BuildValue gets a uint64_t as `k`");

plait_kv *take_engine(call *c);

/* (kind, id, model, life) */
plait_kv_key take_key(call *c);

static inline const uint64_t *take_blocks(call *c, size_t *count)
{
    return take_integers(c, "blocks", sizeof(uint64_t), count);
}

#endif
