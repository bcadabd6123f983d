/* The host's side of a meeting. It all runs under the control lock. */
#include "comm/meeting.h"

#include "base/text.h"
#include "comm/health.h"
#include "transport/interfaces.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#define TIME_FOR_LATECOMERS SECOND /* to hear why a meeting was called off */

enum { SPARE_DESCRIPTORS = 16 };

typedef struct meeting {
    list_node node;
    credential credential;
    listener root;
    timer deadline;
    uint32_t size, first_rank;   /* as the first guest gave them */
    uint32_t arrivals, expected; /* the latter is the largest size that anyone gave */
    conn **guests;               /* by rank */
    roster *roster;
    failure denial; /* once set, what latecomers are told */
} meeting;

static list meetings;

static meeting *find(const credential *job)
{
    list_each (meeting, m, &meetings)
        if (memcmp(&m->credential, job, sizeof(*job)) == 0)
            return m;
    return NULL;
}

static void answer_all(meeting *m, uint32_t type, const void *body, size_t bytes)
{
    for (uint32_t r = 0; m->guests != NULL && r < m->size; r++) {
        if (m->guests[r] == NULL)
            continue;
        if (!conn_send(m->guests[r], type, body, bytes, -1) && type == MEETING_ROSTER)
            health_desert_all(m->roster->comm, (int)r, m->roster->cards, (int)m->size,
                              &m->credential);
        conn_close_when_sent(m->guests[r]);
        m->guests[r] = NULL;
    }
}

static void end(meeting *m)
{
    listener_close(&m->root);
    timer_cancel(&m->deadline);
    keyring_release(&m->credential);
    list_remove(&m->node);
    free(m->guests);
    free(m->roster);
    free(m);
}

static void deny_all(meeting *m, plait_status status)
{
    failure_keep(&m->denial, status);
    answer_all(m, MEETING_DENIAL, &m->denial, sizeof(m->denial));
}

static void deadline_passed(timer *t)
{
    meeting *m = CONTAINER_OF(t, meeting, deadline);
    char missing[256] = "";
    uint32_t count = 0;
    for (uint32_t r = 0; m->guests != NULL && r < m->size; r++)
        if (m->guests[r] == NULL && ++count <= 16)
            text_append(missing, sizeof(missing), "%srank %u", count > 1 ? ", " : "", r);
    deny_all(m, fail(PLAIT_ERR_TIMEOUT,
                     "%u of %u ranks did not join in time: %s%s; check that they started, with the "
                     "same address and secret, and that ulimit -n leaves room for all, or raise "
                     "PLAIT_TIMEOUT_MS",
                     count, m->size, missing, count > 16 ? " and more" : ""));
    end(m);
}

static size_t roster_bytes(const meeting *m)
{
    return sizeof(roster) + m->size * sizeof(card);
}

static plait_status admit(meeting *m, conn *c, const join_request *request)
{
    if (m->size == 0) {
        m->size = request->size;
        m->first_rank = request->rank;
        struct rlimit descriptors;
        if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
            m->size + SPARE_DESCRIPTORS > descriptors.rlim_cur)
            return fail(PLAIT_ERR_SYSTEM,
                        "pid %d on %s needs a descriptor for each of the %u ranks while they meet; "
                        "raise its limit (ulimit -n)",
                        self.card.pid, self.card.host, m->size);
        if ((m->roster = allocate(roster_bytes(m))) == NULL ||
            (m->guests = allocate(m->size * sizeof(conn *))) == NULL)
            return PLAIT_ERR_NOMEM;
    }
    if (request->size != m->size)
        return fail(PLAIT_ERR_MISMATCH,
                    "rank %u gave the group's size as %u, but rank %u as %u; give all the same",
                    m->first_rank, m->size, request->rank, request->size);
    card *seated = &m->roster->cards[request->rank];
    if (m->guests[request->rank] != NULL)
        return fail(PLAIT_ERR_MISMATCH,
                    "rank %u was claimed twice, by pid %d on %.63s and by pid %d on %.63s; give "
                    "each its own rank",
                    request->rank, seated->pid, seated->host, request->card.pid,
                    request->card.host);
    *seated = request->card;
    m->guests[request->rank] = c;
    c->owner = m;
    return PLAIT_OK;
}

static void deny(conn *c, const failure *why)
{
    conn_send(c, MEETING_DENIAL, why, sizeof(*why), -1);
    conn_close_when_sent(c);
}

static void received(conn *c, const packet *p)
{
    const join_request *request = p->body;
    if (c->owner != NULL || p->type != MEETING_JOIN || p->bytes != sizeof(*request) ||
        request->size > PLAIT_MAX_RANKS || request->rank >= request->size)
        return;
    meeting *m = find(&c->credential);
    if (m == NULL) {
        deny(c,
             &(failure){
                 PLAIT_ERR_USAGE,
                 "this id has been used, or given up by its maker; make a new one for each group"});
        return;
    }

    m->arrivals++;
    if (!timer_is_set(&m->deadline) || clock_now() + request->patience < m->deadline.due)
        timer_set(&m->deadline, request->patience, deadline_passed);
    const plait_status status = m->denial.status == PLAIT_OK ? admit(m, c, request) : PLAIT_OK;
    if (status != PLAIT_OK)
        deny_all(m, status);
    if (m->denial.status != PLAIT_OK)
        deny(c, &m->denial);
    m->expected = max_size(m->expected, request->size);
    if (m->arrivals < m->expected)
        return;

    /* The listener goes first: a quick rank may come back to this address for its next group. */
    listener_close(&m->root);
    if (m->denial.status == PLAIT_OK) {
        m->roster->comm = random_id();
        answer_all(m, MEETING_ROSTER, m->roster, roster_bytes(m));
    }
    end(m);
}

static void closed(conn *c, plait_status status)
{
    (void)status;
    meeting *m = c->owner;
    for (uint32_t r = 0; m != NULL && r < m->size; r++) {
        if (m->guests[r] != c)
            continue;
        m->guests[r] = NULL;
        deny_all(m, fail(PLAIT_ERR_PEER, "rank %u (pid %d on %.63s) died or gave up while joining",
                         r, m->roster->cards[r].pid, m->roster->cards[r].host));
    }
}

static plait_status listen_on_all_addresses(listener *root, uint16_t port)
{
    address both = {.ip = {.port = port}};
    if (listener_open(root, &both) == PLAIT_OK)
        return PLAIT_OK;
    return listener_open(root, &(address){.ip = {.ip = {[10] = 0xff, [11] = 0xff}, .port = port}});
}

/* A process that uses only shared memory has no address on its card. */
static bool is_confined_to_loopback(void)
{
    ip_address best[MAX_ADDRESSES] = {self.card.addresses[0]};
    int count;
    return (best[0].port != 0 || interfaces_list_addresses(best, &count) == PLAIT_OK) &&
           address_is_loopback(&best[0]);
}

static plait_status keep_to_loopback(route *way)
{
    const route all = *way;
    way->count = 0;
    for (int i = 0; i < all.count; i++)
        if (address_is_loopback(&all.stops[i].ip))
            way->stops[way->count++] = all.stops[i];
    if (way->count > 0)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "rank 0 may use only loopback, and the root address is %s; choose another "
                "interface with PLAIT_IFNAME, or a root on 127.0.0.1",
                route_describe(&all).text);
}

/* A host name may resolve to loopback here and to a real address elsewhere, and a service's address
 * may not be ours at all. A process that was told to use loopback still listens nowhere else. */
static plait_status listen_as_root(listener *root, const meeting_id *id)
{
    route way = route_make(id->unix_name, id->addresses);
    const bool is_confined = id->unix_name == 0 && is_confined_to_loopback();
    if (is_confined && keep_to_loopback(&way) != PLAIT_OK)
        return PLAIT_ERR_ARG;
    const bool may_widen = id->unix_name == 0 && !is_confined;
    bool widen = may_widen && id->venue == AT_ROOT_ANYWHERE;
    plait_status status = PLAIT_ERR_SYSTEM;
    for (int i = 0; !widen && i < way.count; i++) {
        status = listener_open(root, &way.stops[i]);
        if (status == PLAIT_OK || errno == EADDRINUSE)
            break;
        widen = may_widen && i + 1 == way.count && !address_is_loopback(&way.stops[i].ip);
    }
    if (widen)
        status = listen_on_all_addresses(root, id->addresses[0].port);
    if (status == PLAIT_OK)
        return status;
    return fail(status, "rank 0 %s; %s", plait_last_error(),
                errno == EADDRINUSE ? "another program or another rank 0 has it, so choose a free "
                                      "port with PLAIT_ROOT"
                                    : "the root address must be that of rank 0's host");
}

plait_status meeting_host(const meeting_id *id)
{
    meeting *m = find(&id->credential);
    if (m != NULL && m->denial.status == PLAIT_OK)
        return PLAIT_OK; /* a second rank 0, which will be told so */
    if (m != NULL)
        end(m);

    if ((m = allocate(sizeof(*m))) == NULL)
        return PLAIT_ERR_NOMEM;
    m->credential = id->credential;
    m->root.watch.fd = -1;
    plait_status status = keyring_hold(&m->credential);
    if (status != PLAIT_OK) {
        free(m);
        return status;
    }
    list_append(&meetings, &m->node);
    if (id->venue != AT_MAKER && (status = listen_as_root(&m->root, id)) != PLAIT_OK)
        end(m);
    return status;
}

static void call_off(meeting *m, const failure *why)
{
    if (m->denial.status == PLAIT_OK)
        m->denial = *why;
    deny_all(m, PLAIT_OK);
    timer_set(&m->deadline, TIME_FOR_LATECOMERS, deadline_passed);
}

void meeting_withdraw(const meeting_id *id, int rank)
{
    failure why = {PLAIT_ERR_PEER, ""};
    text_append(why.text, sizeof(why.text),
                "rank %d (pid %d on %.63s) gave up before it had joined", rank, self.card.pid,
                self.card.host);
    control_lock();
    meeting *m = find(&id->credential);
    if (m != NULL && m->denial.status == PLAIT_OK &&
        ((uint32_t)rank >= m->size || m->guests[rank] == NULL))
        call_off(m, &why);
    control_unlock();
}

void meeting_call_off(const plait_unique_id *id)
{
    meeting_id fields;
    memcpy(&fields, id, sizeof(fields));
    control_lock();
    meeting *m = find(&fields.credential);
    if (m != NULL)
        call_off(m, &(failure){PLAIT_ERR_PEER, "the member that made the invitation gave up"});
    control_unlock();
}

static void forget_in_child(void)
{
    meetings = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    static const conn_handlers handlers = {.received = received, .closed = closed};
    conn_serve(FOR_MEETING, &handlers);
    pthread_atfork(NULL, NULL, forget_in_child);
}
