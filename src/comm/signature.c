#include "comm/signature.h"

#include "base/text.h"

#include <plait/comm.h>

#include <inttypes.h>

static void append_arguments(call_text *out, const signature *call)
{
    const call_traits *traits = &calls[call->kind];
    if (traits->multiplies && call->root > 0)
        text_append(out->text, sizeof(out->text), "%" PRIu64 " x %d, ", call->count / call->root,
                    call->root);
    else if (call->kind != CALL_ALL_TO_ALL_V)
        text_append(out->text, sizeof(out->text), "%s %" PRIu64 ", ",
                    traits->varying ? "total count" : "count", call->count);
    text_append(out->text, sizeof(out->text), "%s", dtypes[call->type].name);
    if (traits->reduces)
        text_append(out->text, sizeof(out->text), ", %s",
                    plait_op_name(call->op < OP_PREMUL_SUM ? call->op : PLAIT_OP_FIRST_CREATED));
    if (traits->rooted)
        text_append(out->text, sizeof(out->text), ", root %d", call->root);
}

call_text signature_describe(const signature *call)
{
    if (call->kind >= CALL_KINDS || !dtype_valid(call->type))
        return (call_text){"an unknown call"};

    call_text out = {""};
    text_append(out.text, sizeof(out.text), "%s(", calls[call->kind].name);
    if (call->kind != CALL_BARRIER && call->kind != CALL_SPLIT && call->kind != CALL_INIT)
        append_arguments(&out, call);
    text_append(out.text, sizeof(out.text), ")");
    return out;
}
