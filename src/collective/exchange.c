#include "collective/exchange.h"

#include "base/text.h"
#include "collective/overlinks/algorithm.h"

call_text signature_text(const signature *call)
{
    static const char *const orders[] = {"default", "stable", "strict", "any"};
    if (call->kind != CALL_INIT)
        return signature_describe(call);
    call_text out = {""};
    text_append(out.text, sizeof(out.text), "%s(order %s, algorithm %s)", calls[CALL_INIT].name,
                orders[call->op % COUNT_OF(orders)], algorithm_choice_name(call->root));
    return out;
}

plait_status fail_signatures(const exchange *x, int other, const signature *theirs)
{
    static const char *const routes[] = {"on host memory", "in pieces, through host memory",
                                         "through the vendor's library"};
    signature rerouted = *theirs;
    rerouted.route = x->signature.route;
    if (signatures_match(&rerouted, &x->signature))
        return fail(PLAIT_ERR_MISMATCH,
                    "rank %d runs %s %s, but rank %d runs it %s; create the communicator with each "
                    "rank's device, and where all have one, give all the same kind of memory, "
                    "aligned and all in place or none",
                    x->rank, signature_text(theirs).text, routes[x->signature.route], other,
                    routes[theirs->route % COUNT_OF(routes)]);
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
