/* Connections that send junk, or nothing, get nothing and break nothing. Each rank makes them to
 * its own listeners only, which it finds among its own descriptors. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_LISTENERS = 8, MOST_DESCRIPTORS = 1024 };

typedef struct listener {
    struct sockaddr_storage address;
    socklen_t length;
    int type;
} listener;

/* Sockets from the test's runner are not the library's, so they are noted first and left out. */
static bool inherited[MOST_DESCRIPTORS];

/* 0 if `fd` is no socket. */
static int socket_option(int fd, int name)
{
    int value = 0;
    socklen_t length = sizeof(value);
    return getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 ? value : 0;
}

/* Promises nothing to strangers, as docs/ucx.md says. Only plait's listeners turn Nagle off. */
static bool is_ucx_listener(int fd)
{
    int has_no_delay;
    return strcmp(job_network(), "ucx") == 0 &&
           getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &has_no_delay, &(socklen_t){sizeof(int)}) ==
               0 &&
           !has_no_delay;
}

static int find_own_listeners(listener found[MOST_LISTENERS])
{
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS && count < MOST_LISTENERS; fd++) {
        if (inherited[fd] || !socket_option(fd, SO_ACCEPTCONN) || is_ucx_listener(fd))
            continue;
        listener *l = &found[count++];
        *l = (listener){.length = sizeof(l->address), .type = socket_option(fd, SO_TYPE)};
        CHECK(getsockname(fd, (struct sockaddr *)&l->address, &l->length) == 0);
    }
    CHECK(count >= 2); /* a Unix socket and a TCP one */
    return count;
}

static int connect_to(const listener *l)
{
    const int fd = socket(l->address.ss_family, l->type | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && connect(fd, (const struct sockaddr *)&l->address, l->length) == 0);
    return fd;
}

/* Returns how much came before the other end hung up. */
static size_t read_to_end(int fd, unsigned char *bytes, size_t capacity)
{
    size_t total = 0;
    for (;;) {
        CHECK(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PROMPT_SECONDS * 1000) == 1);
        const ssize_t got = recv(fd, bytes + total, capacity - total, 0);
        if (got <= 0)
            return total;
        total += got;
    }
}

/* All that a stranger may get is a challenge and a refusal, with nothing about the process. */
static void send_junk(const listener *l, const void *junk, size_t bytes)
{
    const int fd = connect_to(l);
    send(fd, junk, bytes, MSG_NOSIGNAL | MSG_DONTWAIT); /* it may have hung up already */
    shutdown(fd, SHUT_WR);
    unsigned char reply[4096];
    CHECK(read_to_end(fd, reply, sizeof(reply)) <= 128);
    close(fd);
}

/* The listener's own first words, which make junk that starts out well formed. */
static size_t hear_challenge(const listener *l, unsigned char *challenge, size_t capacity)
{
    const int fd = connect_to(l);
    const ssize_t got = recv(fd, challenge, capacity, 0);
    CHECK(got > 0);
    close(fd);
    return got;
}

static void pester_own_listeners(void)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    static unsigned char junk[100000];
    listener listeners[MOST_LISTENERS];
    uint64_t state = 1;
    for (int i = find_own_listeners(listeners); i-- > 0;) {
        const listener *l = &listeners[i];
        close(connect_to(l));
        send_junk(l, request, strlen(request));
        for (size_t bytes = 1; bytes <= sizeof(junk); bytes *= 10) {
            send_junk(l, memset(junk, 0, bytes), bytes);
            send_junk(l, memset(junk, 0xff, bytes), bytes);
            for (size_t at = 0; at < bytes; at++)
                junk[at] = random_below(&state, 256);
            send_junk(l, junk, bytes);
        }
        const size_t echo = hear_challenge(l, junk, sizeof(junk));
        for (size_t at = 0; at < echo; at++) {
            junk[at]++;
            send_junk(l, junk, at % 2 ? echo : 300);
            junk[at]--;
        }
    }
}

static void junk_breaks_nothing(player *me)
{
    check_usable(me->comm);
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, MIB));
    plait_request *request = trial_request(t);
    pester_own_listeners();
    OK(plait_request_wait(request));
    plait_request_free(request);
    trial_finish(t);
    check_each_kind(me->comm, 1000);
    OK(plait_comm_destroy(join_new(me, NULL)));
}

/* Every other one says a byte, then no more. They stay open until the process ends. */
static void crowd_own_listeners(int connections)
{
    listener listeners[MOST_LISTENERS];
    const int count = find_own_listeners(listeners);
    for (int i = 0; i < connections; i++) {
        const int fd = connect_to(&listeners[i % count]);
        if (i / count % 2 == 1)
            send(fd, "p", 1, MSG_NOSIGNAL);
    }
}

/* They come before the real ranks do, and to rank 0's meeting place too. */
static void strangers_do_not_hold_up_a_meeting(player *me)
{
    plait_unique_id id;
    plait_request *request = NULL;
    OK(plait_unique_id_from_address(text("127.0.0.1:%d", share_free_port(me)), &id));
    if (me->rank == 0) {
        listener listeners[MOST_LISTENERS];
        const int usual = find_own_listeners(listeners);
        OK(plait_group_begin());
        OK(plait_comm_init_rank(&id, 0, me->size, NULL, &me->comm));
        OK(plait_group_end(&request));
        EVENTUALLY(find_own_listeners(listeners) > usual);
        pester_own_listeners();
    }
    const int descriptors = count_descriptors();
    crowd_own_listeners(me->variant);
    meet(me);

    OK(me->rank == 0 ? plait_request_wait(request)
                     : plait_comm_init_rank(&id, me->rank, me->size, NULL, &me->comm));
    plait_request_free(request);
    check_each_kind(me->comm, 100 * KIB);
    /* Beyond our own ends of them, strangers can tie up only so many descriptors. */
    CHECK(count_descriptors() - descriptors - me->variant < 256);
}

int main(int argc, char **argv)
{
    (void)argc;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        inherited[fd] = socket_option(fd, SO_ACCEPTCONN);
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(junk_breaks_nothing, 2),
        ON_BOTH_LINKS(strangers_do_not_hold_up_a_meeting, 3, .variant = 4, .unjoined = true),
        ON_BOTH_LINKS(strangers_do_not_hold_up_a_meeting, 3, .variant = 600, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}
