/* Roots, and the life of a pair. */
#include "transfer/pair.h"

#include "base/interrupt.h"
#include "base/sized.h"
#include "base/timeout.h"
#include "comm/comm.h"
#include "transfer/bounce.h"
#include "transport/seal.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#define RETRY_EVERY (5 * MILLISECOND)

typedef struct root_fields {
    seal seal;
    uint8_t unused;
    uint64_t endpoint;
    credential credential; /* its job is also the life of the maker's hub */
    ip_address addresses[MAX_ADDRESSES];
} root_fields;

_Static_assert(sizeof(root_fields) == PLAIT_PAIR_ROOT_BYTES, "a root fills its public form");

static const sealed_kind root_kind = {"pr", sizeof(root_fields), "root", "a pair's root",
                                      "plait_pair_root_create"};

pthread_mutex_t pairs_lock = PTHREAD_MUTEX_INITIALIZER;

static list linked_pairs;
static table unclaimed_roots; /* by job; under the control lock */

/* ---- Roots ---- */

static plait_status create_root(plait_pair_root *out)
{
    plait_status status = out == NULL ? fail_null("out") : comm_prepare_process();
    if (status != PLAIT_OK)
        return status;
    table_entry *unclaimed = allocate(sizeof(*unclaimed));
    if (unclaimed == NULL)
        return PLAIT_ERR_NOMEM;

    root_fields root = {.endpoint = self.card.id};
    memcpy(root.addresses, self.card.addresses, sizeof(root.addresses));
    random_fill(root.credential.key, KEY_BYTES);
    root.credential.job = random_id();
    seal_close(&root_kind, &root, out);

    control_lock();
    if ((status = keyring_hold(&root.credential)) == PLAIT_OK)
        table_insert(&unclaimed_roots, unclaimed, root.credential.job);
    else
        free(unclaimed);
    control_unlock();
    return status;
}

/* The first to ask in the maker's process accepts; anyone else dials. */
static bool claim_root(const root_fields *root)
{
    control_lock();
    table_entry *unclaimed = table_find(&unclaimed_roots, root->credential.job);
    const bool is_claimed = unclaimed != NULL;
    if (is_claimed)
        table_remove(&unclaimed_roots, unclaimed);
    free(unclaimed);
    control_unlock();
    return is_claimed;
}

/* ---- The hub's handlers ---- */

static const char *role_name(uint32_t role)
{
    return role == PLAIT_PAIR_SENDER ? "sender" : "receiver";
}

static plait_pair *pair_of(channel *ch)
{
    return (plait_pair *)face_of(ch)->hub;
}

static plait_status admit(hub *h, const identity *far, bool is_dialer)
{
    (void)is_dialer;
    plait_pair *pair = (plait_pair *)h;
    if (pair->has_met)
        return fail(PLAIT_ERR_USAGE, "the root has been used; make one for each pair");
    if (far->role != h->identity.role)
        return PLAIT_OK;
    return fail(PLAIT_ERR_MISMATCH, "both ends are the %s; give one the other role",
                role_name(far->role));
}

/* Nobody else will come. */
static void refused(hub *h, plait_status status)
{
    plait_pair *pair = (plait_pair *)h;
    if (!pair->has_met)
        failure_keep(&pair->ending, status);
    pair->has_met = true;
    bell_ring(&h->bell);
}

static plait_status opened(channel *ch)
{
    channel_face *face = face_of(ch);
    plait_pair *pair = pair_of(ch);
    snprintf(face->label, sizeof(face->label), "the %s", role_name(face->far.role));
    pair->channel = ch;
    list_append(&linked_pairs, &pair->linked);
    pair->link = face->is_local ? PLAIT_LINK_LOCAL : PLAIT_LINK_NETWORK;
    pair->far_endpoint = face->far.endpoint;
    pair->has_met = true;
    return PLAIT_OK;
}

static void closed(channel *ch, plait_status status)
{
    plait_pair *pair = pair_of(ch);
    pair->channel = NULL;
    list_remove(&pair->linked);
    failure_keep(&pair->ending, status != PLAIT_OK ? status : PLAIT_ERR_PEER);
    calls_fail_receives(pair);
}

static plait_status requested(channel *ch, const request *asked)
{
    plait_pair *pair = pair_of(ch);
    const pair_request *what = asked->body;
    if (asked->bytes < sizeof(*what) ||
        asked->is_source != (pair->hub.identity.role == PLAIT_PAIR_SENDER))
        return fail(PLAIT_ERR_USAGE, "a pair carries bytes only from its sender to its receiver");
    return what->kind == PAIR_MESSAGE && !asked->is_source ? calls_hear_message(pair, asked)
                                                           : segments_serve(ch, asked);
}

void pairs_retract_device_memory(void)
{
    for (list_node *n = linked_pairs.first; n != NULL; n = n->next)
        hub_retract_device_memory(&CONTAINER_OF(n, plait_pair, linked)->hub);
}

/* ---- Life ---- */

static bool has_met(void *pair)
{
    return ((plait_pair *)pair)->has_met;
}

static plait_status accept_other_end(plait_pair *pair, instant deadline)
{
    plait_status status = hub_wait(&pair->hub, has_met, pair, deadline);
    if (status == PLAIT_ERR_TIMEOUT)
        return fail(status, "the other end did not come; give it the root, and check that it runs");
    if (status != PLAIT_OK)
        return fail_interrupted();
    pthread_mutex_lock(&pairs_lock);
    status = pair->link == PLAIT_LINK_AUTO ? failure_raise(&pair->ending) : PLAIT_OK;
    pthread_mutex_unlock(&pairs_lock);
    return status;
}

static plait_status dial_maker(plait_pair *pair, const root_fields *root, instant deadline)
{
    const route way = route_make(root->endpoint, root->addresses);
    plait_status status;
    while ((status = hub_dial(&pair->hub, &way, 0, root->credential.job, deadline)) ==
           PLAIT_ERR_NOT_FOUND) {
        status = hub_wait(&pair->hub, has_met, pair, clock_now() + RETRY_EVERY);
        if (status == PLAIT_ERR_ABORTED)
            return fail_interrupted();
        if (clock_now() >= deadline)
            return fail(PLAIT_ERR_TIMEOUT, "the root's maker did not join the pair; have it do so");
    }
    if (status == PLAIT_ERR_PEER)
        return fail(status, "the root's maker has ended, or has used it for another pair: %s",
                    plait_last_error());
    return status;
}

static plait_status meet(plait_pair *pair, const root_fields *root, plait_link_kind link)
{
    const instant deadline = deadline_in(pair->timeout_ms);
    const bool is_maker = claim_root(root);
    pair->hub.identity.life = is_maker ? root->credential.job : random_id();
    plait_status status = hub_open(&pair->hub, link);
    if (status == PLAIT_OK)
        status = is_maker ? accept_other_end(pair, deadline) : dial_maker(pair, root, deadline);
    if (is_maker) {
        control_lock();
        keyring_revoke(&root->credential);
        control_unlock();
    }
    return status;
}

void pair_release(plait_pair *pair)
{
    if (--pair->holders > 0)
        return;
    tdestroy(pair->imports, free);
    free(pair);
}

static void destroy(plait_pair *pair)
{
    const saved_error saved = error_save();
    pthread_mutex_lock(&pairs_lock);
    failure_keep(&pair->ending, fail(PLAIT_ERR_ABORTED, "the pair was destroyed"));
    pthread_mutex_unlock(&pairs_lock);
    hub_close(&pair->hub);
    bounces_trim();
    pair_release(pair);
    error_restore(&saved); /* the text of a failure to create it */
}

static plait_status create(const plait_pair_root *sealed, plait_pair_role role,
                           const plait_pair_options *given, plait_pair **out)
{
    static const hub_handlers handlers = {admit, opened, closed, requested, refused};
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    if (role != PLAIT_PAIR_SENDER && role != PLAIT_PAIR_RECEIVER)
        return fail(
            PLAIT_ERR_ARG,
            "%d is not a role; use PLAIT_PAIR_SENDER or PLAIT_PAIR_RECEIVER, and two pairs to send "
            "both ways",
            (int)role);
    plait_pair_options options = PLAIT_PAIR_OPTIONS_INIT;
    root_fields root;
    plait_status status = comm_prepare_process();
    if (status == PLAIT_OK && given != NULL)
        status = sized_read("options", given, &options, sizeof(options));
    if (status == PLAIT_OK)
        status = hub_check_link_kind(options.link);
    if (status == PLAIT_OK)
        status = timeout_settle(&options.timeout_ms, 0);
    if (status == PLAIT_OK)
        status = seal_open(&root_kind, sealed, &root);
    if (status != PLAIT_OK)
        return status;

    plait_pair *pair = allocate(sizeof(*pair));
    if (pair == NULL)
        return PLAIT_ERR_NOMEM;
    pair->hub = (hub){.handlers = &handlers,
                      .lock = &pairs_lock,
                      .identity = {.role = role},
                      .credential = root.credential};
    pair->generation = process_generation;
    pair->timeout_ms = options.timeout_ms;
    pair->has_checksum = options.checksum;
    pair->holders = 1;
    if ((status = meet(pair, &root, options.link)) == PLAIT_OK)
        *out = pair;
    else
        destroy(pair);
    return status;
}

plait_status pair_check_handle(const plait_pair *pair)
{
    return CHECK_HANDLE(pair, "pair", "pair");
}

plait_status pair_check(const plait_pair *pair, plait_pair_role role, const char *action)
{
    const plait_status status = pair_check_handle(pair);
    if (status != PLAIT_OK || pair->hub.identity.role == role)
        return status;
    return fail(PLAIT_ERR_USAGE, "only the %s may %s; make a second pair for the other direction",
                role_name(role), action);
}

plait_status plait_pair_root_create(plait_pair_root *out)
{
    return api_result(__func__, create_root(out));
}

plait_status plait_pair_create(const plait_pair_root *root, plait_pair_role role,
                               const plait_pair_options *options, plait_pair **out)
{
    return api_result(__func__, create(root, role, options, out));
}

plait_status plait_pair_destroy(plait_pair *pair)
{
    const plait_status status = pair != NULL ? pair_check_handle(pair) : PLAIT_OK;
    if (pair != NULL && status == PLAIT_OK)
        destroy(pair);
    return api_result(__func__, status);
}

plait_status plait_pair_async_error(plait_pair *pair)
{
    plait_status status = pair_check_handle(pair);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&pairs_lock);
        status = failure_raise(pair->channel == NULL ? &pair->ending : &pair->queued_failure);
        pthread_mutex_unlock(&pairs_lock);
    }
    return api_result(__func__, status);
}

plait_link_kind plait_pair_link(const plait_pair *pair)
{
    return pair != NULL ? pair->link : PLAIT_LINK_AUTO;
}

static void forget_in_child(void)
{
    pairs_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    linked_pairs = (list){0};
    unclaimed_roots = (table){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
