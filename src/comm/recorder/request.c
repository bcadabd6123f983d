/* Dumps on request. A process listens on an abstract Unix socket named after its pid, which needs
 * no signal and leaves no file. It greets whoever connects, and one who says the greeting back gets
 * a head and the text. */
#include "comm/recorder/dump.h"

#include "base/log.h"
#include "base/process.h"
#include "transport/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_S = 5, MOST_ASKERS = 16 };

static const char greeting[] = "plait-trace 1";

typedef struct answer_head {
    int64_t rank;
    uint64_t bytes;
} answer_head;

static watch doorbell = {.fd = -1};
static atomic_int answering;

static void forget_in_child(void)
{
    doorbell.fd = -1;
    answering = 0;
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static socklen_t name_socket(int pid, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "plait-trace-%d", pid);
}

/* The other end's pid, which is 0 from another pid namespace; or -1 if it is another user's. */
static int pid_of_own_user(int fd)
{
    struct ucred other;
    const bool known =
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof(other)}) == 0;
    return known && other.uid == geteuid() ? other.pid : -1;
}

static void limit_waits(int fd)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
}

static bool send_all(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t sent = send(fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? sent : 0;
    }
    return true;
}

static plait_status fail_silent(int pid)
{
    return fail(PLAIT_ERR_TIMEOUT,
                "process %d has not answered for %d s; if it is stopped, continue it and ask again",
                pid, PATIENCE_S);
}

static plait_status receive_all(int fd, int pid, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = recv(fd, (char *)data + done, bytes - done, 0);
        if (got > 0)
            done += got;
        else if (got < 0 && errno == EAGAIN)
            return fail_silent(pid);
        else if (got == 0 || errno != EINTR)
            return fail(PLAIT_ERR_PEER, "process %d ended, or could not dump; see its log", pid);
    }
    return PLAIT_OK;
}

static bool say_greeting(int fd)
{
    return send_all(fd, greeting, sizeof(greeting));
}

static plait_status hear_greeting(int fd, int pid)
{
    char heard[sizeof(greeting)];
    const plait_status status = receive_all(fd, pid, heard, sizeof(heard));
    if (status != PLAIT_OK || memcmp(heard, greeting, sizeof(heard)) == 0)
        return status;
    return fail(PLAIT_ERR_PEER, "process %d runs another version of plait; ask with that one", pid);
}

/* ---- Answering ---- */

/* The asker comes first, so that it gets its answer even if our own writer is stuck. */
static plait_status dump_for(int fd)
{
    plait_trace dump;
    const plait_status status = dump_compose("request", &dump);
    if (status != PLAIT_OK)
        return status;
    if (send_all(fd, &(answer_head){dump.rank, dump.bytes}, sizeof(answer_head)))
        send_all(fd, dump.json, dump.bytes);
    free((char *)dump.json);
    return dump_has_destination() ? dump_now("request") : PLAIT_OK;
}

static void *answer(void *descriptor)
{
    const int fd = (int)(intptr_t)descriptor;
    limit_waits(fd);
    if (say_greeting(fd) && hear_greeting(fd, 0) == PLAIT_OK && dump_for(fd) != PLAIT_OK)
        log_warn("no dump on request: %s", plait_last_error());
    answering--;
    fd_close(fd);
    return NULL;
}

static void accept_requests(watch *w)
{
    for (int fd; (fd = fd_adopt(accept4(w->fd, NULL, NULL, SOCK_CLOEXEC))) >= 0;) {
        if (++answering <= MOST_ASKERS && pid_of_own_user(fd) >= 0 &&
            thread_start("plait-dump", answer, (void *)(intptr_t)fd, NULL) == PLAIT_OK)
            continue;
        answering--;
        fd_close(fd);
    }
}

void requests_listen(void)
{
    if (doorbell.fd >= 0)
        return;
    struct sockaddr_un name;
    const socklen_t length = name_socket(getpid(), &name);
    doorbell = (watch){fd_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
                       accept_requests};
    /* By edge, or a request that finds no descriptor free would keep the control thread busy. */
    if (doorbell.fd >= 0 && bind(doorbell.fd, (struct sockaddr *)&name, length) == 0 &&
        listen(doorbell.fd, SOMAXCONN) == 0 && watch_add(&doorbell, EPOLLIN | EPOLLET) == PLAIT_OK)
        return;
    log_info("cannot take requests for dumps: %s", strerror(errno));
    fd_close(doorbell.fd);
    doorbell.fd = -1;
}

/* ---- Asking ---- */

static plait_status dial(int fd, int pid)
{
    struct sockaddr_un name;
    const socklen_t length = name_socket(pid, &name);
    limit_waits(fd);
    while (connect(fd, (struct sockaddr *)&name, length) != 0) {
        if (errno == EAGAIN)
            return fail_silent(pid);
        if (errno != EINTR)
            return fail(PLAIT_ERR_PEER,
                        "no process %d with a communicator is within reach; give the pid of a "
                        "rank, on its own host and in its own container",
                        pid);
    }
    if (pid_of_own_user(fd) == pid)
        return PLAIT_OK;
    return fail(PLAIT_ERR_PEER,
                "process %d is another user's or another container's; ask as its user, from there",
                pid);
}

static plait_status fetch(int fd, int pid, plait_trace_writer *writer, void *context)
{
    answer_head head;
    plait_status status = dial(fd, pid);
    if (status == PLAIT_OK)
        status = hear_greeting(fd, pid);
    if (status == PLAIT_OK) {
        say_greeting(fd); /* if that fails, so does the next */
        status = receive_all(fd, pid, &head, sizeof(head));
    }
    if (status != PLAIT_OK)
        return status;
    char *json = allocate(min_size(head.bytes, PTRDIFF_MAX - 1) + 1);
    if (json == NULL)
        return PLAIT_ERR_NOMEM;
    status = receive_all(fd, pid, json, head.bytes);
    if (status == PLAIT_OK) {
        recv(fd, &(char){0}, 1, 0); /* it hangs up once it has written its own copy */
        status =
            dump_hand_over(&(plait_trace){(int)head.rank, pid, json, head.bytes}, writer, context);
    }
    free(json);
    return status;
}

plait_status plait_trace_request(int pid, plait_trace_writer *writer, void *context)
{
    if (writer == NULL)
        return api_result(__func__, fail_null("writer"));
    const int fd = fd_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const plait_status status =
        fd < 0 ? fail_errno("cannot open a socket") : fetch(fd, pid, writer, context);
    fd_close(fd);
    return api_result(__func__, status);
}
