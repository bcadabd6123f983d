/* A pidfd tells at once. Without one (Linux before 5.3, a sandbox, no descriptor to spare) we look
 * in /proc now and then. */
#include "transport/vigil.h"

#include "base/text.h"
#include "transport/credential.h"
#include "transport/endpoint.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_PAUSE (100 * MICROSECOND)
#define LONGEST_PAUSE (500 * MILLISECOND)

typedef struct vital_signs {
    int pid;
    bool is_zombie;
    uint64_t birth_tick;
} vital_signs;

static bool read_vital_signs(const char *path, vital_signs *out)
{
    enum { STATE = 3, THREADS = 20, START_TIME = 22 }; /* fields, as proc(5) numbers them */
    char line[1024];
    const char *fields[START_TIME + 1];
    /* The second field is a name in brackets, which may hold anything. */
    const char *at = text_read_file(path, line, sizeof(line)) ? strrchr(line, ')') : NULL;
    for (int field = STATE; field <= START_TIME; field++) {
        if (at == NULL || (at = strchr(at, ' ')) == NULL)
            return false;
        fields[field] = ++at;
    }
    /* A main thread that has exited shows as a zombie while the others run on. */
    *out = (vital_signs){(int)strtol(line, NULL, 10),
                         *fields[STATE] == 'Z' && strtol(fields[THREADS], NULL, 10) <= 1,
                         strtoull(fields[START_TIME], NULL, 10)};
    return true;
}

static uint64_t namespace_number(const char *path)
{
    struct stat entry;
    return stat(path, &entry) == 0 ? entry.st_ino : 0;
}

birth birth_of_self(uint64_t boot)
{
    /* A time namespace shifts the start times that /proc shows. */
    const uint64_t namespaces[] = {namespace_number("/proc/self/ns/pid"),
                                   namespace_number("/proc/self/ns/time")};
    vital_signs own;
    /* The pids differ if /proc was mounted for another namespace. */
    if (boot == 0 || namespaces[0] == 0 || !read_vital_signs("/proc/self/stat", &own) ||
        own.pid != getpid())
        return (birth){0};
    return (birth){derive_id(boot, namespaces, sizeof(namespaces)), own.birth_tick};
}

/* An entry that cannot be read proves nothing: /proc may hide other users' processes. */
static bool is_seen_to_have_ended(const vigil *v)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/stat", v->pid);
    vital_signs signs;
    if (read_vital_signs(path, &signs))
        return signs.is_zombie || signs.birth_tick != v->birth_tick;
    return kill(v->pid, 0) != 0 && errno == ESRCH;
}

static void announce(vigil *v)
{
    void (*ended)(vigil *) = v->ended;
    vigil_end(v);
    ended(v);
}

static void look(timer *t)
{
    vigil *v = CONTAINER_OF(t, vigil, next_look);
    if (is_seen_to_have_ended(v)) {
        announce(v);
        return;
    }
    v->pause = 2 * v->pause < LONGEST_PAUSE ? 2 * v->pause : LONGEST_PAUSE;
    timer_set(t, v->pause, look);
}

/* The event may have been meant for an earlier descriptor with this number. */
static void pidfd_ready(watch *w)
{
    if (poll(&(struct pollfd){.fd = w->fd, .events = POLLIN}, 1, 0) == 1)
        announce(CONTAINER_OF(w, vigil, pidfd));
}

void vigil_begin(vigil *v, int pid, const birth *born, void (*ended)(vigil *))
{
    if (v->ended != NULL || pid <= 0 || born->scope == 0 || born->scope != self.card.birth.scope)
        return;
    *v = (vigil){.ended = ended, .pid = pid, .birth_tick = born->tick, .pause = LONGEST_PAUSE};
    v->pidfd = (watch){fd_adopt((int)syscall(SYS_pidfd_open, pid, 0)), pidfd_ready};
    /* In this order: if the pid is still that process's now, it was when we opened it. */
    if (v->pidfd.fd >= 0 && !is_seen_to_have_ended(v) && watch_add(&v->pidfd, EPOLLIN) == PLAIT_OK)
        return;
    fd_close(v->pidfd.fd);
    v->pidfd.fd = -1;
    timer_set(&v->next_look, 0, look);
}

void vigil_hurry(vigil *v)
{
    if (!timer_is_set(&v->next_look))
        return;
    v->pause = SHORTEST_PAUSE;
    timer_set(&v->next_look, 0, look);
}

void vigil_end(vigil *v)
{
    if (v->ended == NULL)
        return;
    v->ended = NULL;
    timer_cancel(&v->next_look);
    watch_remove(&v->pidfd);
    fd_close(v->pidfd.fd);
}
