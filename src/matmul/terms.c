#include "matmul/terms.h"

#include "base/text.h"

_Static_assert(sizeof(terms) == 32, "terms have no padding, and fit in a note's first line");

terms terms_of(const problem *p)
{
    const plait_matmul_args *a = &p->args;
    if (problem_reduces(p))
        return (terms){NOWHERE, a->m, a->n, .slices = a->slices, .type = a->y_type};

    terms t = {NOWHERE, a->m, a->k, .type = a->x1_type};
    if (a->gather_x2) {
        t = (terms){NOWHERE, a->k, a->n, .type = a->x2_type, .x2_layout = 1 + p->gemm.layout};
        t.bias_type = a->bias != NULL ? p->gemm.bias_type : PLAIT_MATMUL_UNSET;
    }
    t.slices = p->device != NULL ? a->slices : 0; /* on the host they only set the pace */
    const size_t scale_bytes = a->gather_x2 ? p->x2_scale_bytes : p->x1_scale_bytes;
    t.scaling = scale_bytes > 0 ? a->scaling : PLAIT_SCALING_NONE;
    if (t.scaling == PLAIT_SCALING_BLOCK)
        t.group_across = a->gather_x2 ? a->group_n : a->group_m, t.group_k = a->group_k;
    return t;
}

signature terms_signature(const problem *p, const terms *t)
{
    return (signature){.count = (uint64_t)t->rows * t->columns,
                       .root = (int32_t)t->columns,
                       .kind = p->kind,
                       .type = type_stored_as(t->type),
                       .op = PLAIT_SUM,
                       .route = p->device != NULL ? ROUTE_VENDOR : ROUTE_WHOLE};
}

#define APPEND(...) text_append(out.text, sizeof(out.text), __VA_ARGS__)

static const char *name_of(uint8_t type)
{
    return plait_matmul_type_name(type) != NULL ? plait_matmul_type_name(type) : "unknown";
}

static call_text describe(const problem *p, const terms *t)
{
    call_text out = {""};
    APPEND("%s of %u x %u, %s",
           problem_reduces(p) ? "y"
           : t->x2_layout > 0 ? "x2"
                              : "x1",
           t->rows, t->columns, name_of(t->type));
    if (t->x2_layout == 1 + STORED_BY_COLUMN)
        APPEND(", transposed");
    if (problem_reduces(p) || p->device != NULL)
        APPEND(", slices %u", t->slices);
    if (!problem_reduces(p))
        APPEND(", %s scales", scaling_name(t->scaling));
    if (t->group_k > 0)
        APPEND(" for %u x %u along k", t->group_across, t->group_k);
    if (t->bias_type != PLAIT_MATMUL_UNSET)
        APPEND(", %s bias", name_of(t->bias_type));
    return out;
}

plait_status terms_compare(const problem *p, const terms *by_rank)
{
    const terms *own = &by_rank[p->rank];
    for (int r = 0; r < p->size; r++) {
        terms theirs = by_rank[r];
        theirs.loan = own->loan;
        if (memcmp(own, &theirs, sizeof(theirs)) != 0)
            return fail(PLAIT_ERR_MISMATCH,
                        "rank %d called %s(%s), but rank %d called %s(%s); all ranks must agree on "
                        "these",
                        p->rank, calls[p->kind].name, describe(p, own).text, r, calls[p->kind].name,
                        describe(p, &theirs).text);
    }
    return PLAIT_OK;
}
