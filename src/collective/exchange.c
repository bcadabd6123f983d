#include "collective/exchange.h"

#include "base/text.h"
#include "collective/algorithm.h"

#include <plait/comm.h>

#include <inttypes.h>

static void append_arguments(call_text *out, const signature *call)
{
    const call_traits *traits = &calls[call->kind];
    if (call->kind != CALL_ALL_TO_ALL_V)
        text_append(out->text, sizeof(out->text), "%s %" PRIu64 ", ",
                    traits->varying ? "total count" : "count", call->count);
    text_append(out->text, sizeof(out->text), "%s", dtypes[call->type].name);
    if (traits->reduces)
        text_append(out->text, sizeof(out->text), ", %s",
                    plait_op_name(call->op < OP_PREMUL_SUM ? call->op : PLAIT_OP_FIRST_CREATED));
    if (traits->rooted)
        text_append(out->text, sizeof(out->text), ", root %d", call->root);
}

call_text signature_text(const signature *call)
{
    static const char *const orders[] = {"default", "stable", "strict", "any"};
    if (call->kind >= CALL_KINDS || !dtype_valid(call->type))
        return (call_text){"an unknown call"};

    call_text out = {""};
    text_append(out.text, sizeof(out.text), "%s(", calls[call->kind].name);
    if (call->kind == CALL_INIT)
        text_append(out.text, sizeof(out.text), "order %s, algorithm %s",
                    orders[call->op % COUNT_OF(orders)], algorithm_choice_name(call->root));
    else if (call->kind != CALL_BARRIER && call->kind != CALL_SPLIT)
        append_arguments(&out, call);
    text_append(out.text, sizeof(out.text), ")");
    return out;
}

plait_status fail_signatures(const exchange *x, int other, const signature *theirs)
{
    return fail(PLAIT_ERR_MISMATCH,
                "rank %d called %s, but rank %d called %s; all ranks must make the same calls in "
                "the same order",
                x->rank, signature_text(&x->signature).text, other, signature_text(theirs).text);
}

plait_status check_dealings(const exchange *x, int other, dealings theirs)
{
    const dealings own = dealings_with(x, other);
    if (own.gives == theirs.takes && own.takes == theirs.gives)
        return PLAIT_OK;
    const size_t size = dtype_size(x->signature.type);
    return fail(PLAIT_ERR_MISMATCH,
                "in %s, rank %d sends %zu elements to rank %d and expects %zu, but rank %d expects "
                "%zu and sends %zu; give both the same counts",
                signature_text(&x->signature).text, x->rank, own.gives / size, other,
                own.takes / size, other, theirs.takes / size, theirs.gives / size);
}
