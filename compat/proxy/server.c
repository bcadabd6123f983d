/* plait-proxy: moves the data of the process that started it, and of no other. It keeps nothing
 * that its client could not give a successor, so it may be killed at any moment. */
#include "common/site.h"
#include "proxy/protocol.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t grown;
    struct {
        int file;
        char *base;
    } all[MAX_FILES];
    int count;
} files = {.lock = PTHREAD_MUTEX_INITIALIZER, .grown = PTHREAD_COND_INITIALIZER};

_Noreturn static void give_up(const char *why)
{
    fprintf(stderr, "plait-proxy: %s\n", why);
    _exit(EXIT_FAILURE);
}

/* An order may overtake the descriptor that it needs. */
static char *base_of(int file)
{
    pthread_mutex_lock(&files.lock);
    int i = 0;
    while (i == files.count || files.all[i].file != file) {
        if (i < files.count)
            i++;
        else
            pthread_cond_wait(&files.grown, &files.lock);
    }
    pthread_mutex_unlock(&files.lock);
    return files.all[i].base;
}

/* ---- A channel's thread ---- */

typedef struct session {
    site site;
    plait_comm *comm;
} session;

/* The abort ends the wait of every other server that still needs this one. */
static void abandon(session *s)
{
    plait_comm_abort(s->comm);
    plait_comm_destroy(s->comm);
    s->comm = NULL;
}

static plait_status form(session *s, const order *o)
{
    abandon(s);
    const plait_status status =
        o->accelerator >= 0 ? site_find(&cuda_vendor, o->accelerator, &s->site) : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    const plait_comm_options options = site_options(&s->site, o->name);
    return plait_comm_init_rank(&o->id, o->rank, o->size, &options, &s->comm);
}

static plait_status borrow(const session *s, const loan *lent, void **out)
{
    if (lent->kind == DEVICE_LOAN)
        return plait_ipc_import(s->site.accelerator, &lent->handle, NULL, out);
    *out = lent->kind == HOST_LOAN ? base_of(lent->file) + lent->offset : NULL;
    return PLAIT_OK;
}

static void give_back(const loan *lent, void *memory)
{
    if (lent->kind == DEVICE_LOAN)
        plait_ipc_close(memory);
}

static void run(session *s, const order *o, failure *reply)
{
    call c = o->call;
    void *send = NULL, *recv = NULL;
    failure_keep(reply, borrow(s, &o->send, &send));
    failure_keep(reply, borrow(s, &o->recv, &recv));
    c.send = send;
    c.recv = c.kind == BROADCAST && recv == NULL ? send : recv;
    if (reply->status == PLAIT_OK)
        failure_keep(reply, call_issue(&c, s->comm, NULL));
    if (reply->status != PLAIT_OK)
        abandon(s);
    give_back(&o->send, send);
    give_back(&o->recv, recv);
}

static void *serve(void *argument)
{
    mailbox *box = argument;
    session s = {0};
    for (bool is_open = true; is_open; mailbox_pass(box, CLIENT)) {
        for (bool has_come = mailbox_glance(box, SERVER); !has_come;)
            has_come = mailbox_sleep(box, SERVER, -1);
        box->reply.status = PLAIT_OK;
        if (box->order.kind == RUN) {
            run(&s, &box->order, &box->reply);
        } else if (box->order.kind == FORM) {
            failure_keep(&box->reply, form(&s, &box->order));
        } else {
            plait_comm_destroy(s.comm);
            is_open = false;
        }
    }
    return NULL;
}

/* ---- The main thread ---- */

static void attach(int file, const struct cmsghdr *rights)
{
    if (rights == NULL || files.count == MAX_FILES)
        give_up("cannot take its client's memory; check 'ulimit -n'");
    int fd;
    memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
    void *base;
    if (plait_mem_attach(fd, &base) != PLAIT_OK)
        give_up(error_take());
    close(fd);
    pthread_mutex_lock(&files.lock);
    files.all[files.count].file = file;
    files.all[files.count++].base = base;
    pthread_cond_broadcast(&files.grown);
    pthread_mutex_unlock(&files.lock);
}

static void obey_setup(void)
{
    setup words;
    descriptor_message rights;
    struct msghdr message = {.msg_iov = &(struct iovec){&words, sizeof(words)},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof(rights)};
    const ssize_t bytes = recvmsg(SERVER_SOCKET, &message, MSG_CMSG_CLOEXEC);
    if (bytes <= 0)
        _exit(EXIT_SUCCESS);
    if (bytes != sizeof(words) || words.version != PROXY_VERSION)
        give_up("its client is of another release of plait; install the two together");
    if (words.kind == ATTACH_FILE)
        attach(words.file, CMSG_FIRSTHDR(&message));
    else if (thread_start(serve, base_of(words.file) + words.offset, NULL) != PLAIT_OK)
        give_up(error_take());
}

/* The signal ends even a server that is frozen when its client dies. */
static void bind_to_parent(void)
{
    struct ucred client;
    socklen_t bytes = sizeof(client);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 ||
        getsockopt(SERVER_SOCKET, SOL_SOCKET, SO_PEERCRED, &client, &bytes) != 0)
        give_up("libnccl.so.2 starts this program when PLAIT_PROXY is 1; it is not run by hand");
    if (client.pid != getppid())
        _exit(EXIT_FAILURE);
}

int main(void)
{
    bind_to_parent();
#ifdef SYS_close_range
    syscall(SYS_close_range, SERVER_SOCKET + 1, ~0U, 0); /* the application's */
#endif

    /* Ctrl-C reaches the whole job, and is for the client to answer. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    for (const int beat = beat_ms();;) {
        send(SERVER_SOCKET, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (poll(&(struct pollfd){.fd = SERVER_SOCKET, .events = POLLIN}, 1, beat) > 0)
            obey_setup();
    }
}
