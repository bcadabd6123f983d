#include "proxy/keeper.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct keeper {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic server_life alive; /* 0 if none is; written under the lock */
    server_life lives;
    bool is_starting;
    failure start;
    pid_t pid;
    int socket;
    int files[MAX_FILES], file_count; /* those that the server has been sent */
    obituary obituary;
} keeper;

static char program[PATH_MAX + 16];

static void reset(void)
{
    keeper =
        (struct keeper){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .lives = keeper.lives};
}

static void forget_in_child(void)
{
    if (keeper.alive != 0)
        close(keeper.socket);
    reset();
}

/* At load, since the library's path may be relative to a folder that the program then leaves. */
__attribute__((constructor)) static void at_load(void)
{
    reset();
    pthread_atfork(NULL, NULL, forget_in_child);
    Dl_info library;
    char path[PATH_MAX];
    if (dladdr(&keeper, &library) != 0 && realpath(library.dli_fname, path) != NULL)
        snprintf(program, sizeof(program), "%.*s/plait-proxy", (int)(strrchr(path, '/') - path),
                 path);
}

/* ---- The keeper thread ---- */

/* Without what is preloaded: the server is to find the vendor's library, not the drop-in. */
static char **server_environment(void)
{
    size_t count = 0, kept = 0;
    while (environ != NULL && environ[count] != NULL)
        count++;
    char **variables = calloc(count + 1, sizeof(char *));
    for (size_t i = 0; variables != NULL && i < count; i++)
        if (strncmp(environ[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            variables[kept++] = environ[i];
    return variables;
}

static int spawn_with(int socket, pid_t *pid)
{
    char **variables = server_environment();
    posix_spawn_file_actions_t actions;
    int code = variables != NULL ? posix_spawn_file_actions_init(&actions) : ENOMEM;
    if (code == 0) {
        code = posix_spawn_file_actions_adddup2(&actions, socket, SERVER_SOCKET);
        if (code == 0)
            code = posix_spawn(pid, program, &actions, NULL, (char *[]){program, NULL}, variables);
        posix_spawn_file_actions_destroy(&actions);
    }
    free(variables);
    return code;
}

static plait_status spawn(pid_t *pid, int *socket)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(PLAIT_ERR_SYSTEM, "cannot make a socket for the proxy server: %s",
                    strerror(errno));
    const int code = spawn_with(ends[1], pid);
    close(ends[1]);
    *socket = ends[0];
    if (code == 0)
        return PLAIT_OK;
    close(ends[0]);
    return fail(PLAIT_ERR_SYSTEM,
                "cannot start the proxy server, %s: %s; install it beside libnccl.so.2, or unset "
                "PLAIT_PROXY",
                program, strerror(code));
}

/* Silence is counted in beats, so a stretch in which the whole job was stopped is only one. Returns
 * whether the server fell silent; otherwise it is exiting. */
static bool watch(int socket)
{
    const int beat = beat_ms();
    for (int quiet_beats = 0; quiet_beats < BEATS_OF_PATIENCE; quiet_beats++) {
        char pulse;
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, beat) <= 0)
            continue;
        if (recv(socket, &pulse, 1, 0) <= 0)
            return false;
        quiet_beats = -1;
    }
    return true;
}

/* The application may have reaped it. */
static obituary reap(pid_t pid, bool was_silent)
{
    obituary out = {"ended"};
    int how;
    if (waitpid(pid, &how, WNOHANG) == pid)
        snprintf(out.text, sizeof(out.text),
                 WIFSIGNALED(how) ? "was killed by signal %d" : "exited with status %d",
                 WIFSIGNALED(how) ? WTERMSIG(how) : WEXITSTATUS(how));
    return was_silent ? (obituary){"stopped answering"} : out;
}

/* The server is killed when the thread that started it ends, so that must be this one. */
static void *keep(void *unused)
{
    (void)unused;
    pid_t pid = 0;
    int socket = -1;
    const plait_status status = spawn(&pid, &socket);
    pthread_mutex_lock(&keeper.lock);
    keeper.start.status = PLAIT_OK;
    failure_keep(&keeper.start, status);
    keeper.pid = pid, keeper.socket = socket, keeper.file_count = 0;
    keeper.alive = status == PLAIT_OK ? ++keeper.lives : 0;
    keeper.is_starting = false;
    pthread_cond_broadcast(&keeper.changed);
    pthread_mutex_unlock(&keeper.lock);
    if (status != PLAIT_OK)
        return NULL;

    /* No lock yet: its holder may be stuck sending to a frozen server. */
    const bool was_silent = watch(socket);
    if (was_silent)
        kill(pid, SIGKILL);
    siginfo_t ignored;
    waitid(P_PID, pid, &ignored, WEXITED | WNOWAIT);

    pthread_mutex_lock(&keeper.lock); /* so that server_kill never signals a pid that is free */
    keeper.obituary = reap(pid, was_silent);
    close(socket);
    keeper.alive = 0;
    pthread_cond_broadcast(&keeper.changed);
    pthread_mutex_unlock(&keeper.lock);
    return NULL;
}

/* ---- For channels ---- */

plait_status server_summon(server_life *out)
{
    plait_status status = PLAIT_OK;
    pthread_mutex_lock(&keeper.lock);
    if (keeper.alive == 0 && !keeper.is_starting) {
        status = thread_start(keep, NULL, NULL);
        keeper.is_starting = status == PLAIT_OK;
    }
    while (keeper.is_starting)
        pthread_cond_wait(&keeper.changed, &keeper.lock);
    if (status == PLAIT_OK)
        status = failure_raise(&keeper.start);
    *out = keeper.lives; /* which may be over already */
    pthread_mutex_unlock(&keeper.lock);
    return status;
}

bool server_is_alive(server_life life)
{
    return life != 0 && life == keeper.alive;
}

void server_kill(server_life life)
{
    pthread_mutex_lock(&keeper.lock);
    if (server_is_alive(life))
        kill(keeper.pid, SIGKILL);
    while (server_is_alive(life))
        pthread_cond_wait(&keeper.changed, &keeper.lock);
    pthread_mutex_unlock(&keeper.lock);
}

/* Needs the lock. A server that has missed a message is of no use. */
static void tell(int kind, int file, size_t offset)
{
    setup words = {PROXY_VERSION, kind, file, offset};
    descriptor_message rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&words, sizeof(words)}, .msg_iovlen = 1};
    if (kind == ATTACH_FILE) {
        rights.header.cmsg_len = CMSG_LEN(sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET, rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &file, sizeof(int));
        message.msg_control = &rights, message.msg_controllen = sizeof(rights);
    }
    while (sendmsg(keeper.socket, &message, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) {
            kill(keeper.pid, SIGKILL);
            return;
        }
    }
}

void server_share_file(server_life life, int file)
{
    pthread_mutex_lock(&keeper.lock);
    int i = 0;
    while (i < keeper.file_count && keeper.files[i] != file)
        i++;
    if (server_is_alive(life) && i == keeper.file_count && i < MAX_FILES) {
        keeper.files[keeper.file_count++] = file;
        tell(ATTACH_FILE, file, 0);
    }
    pthread_mutex_unlock(&keeper.lock);
}

void server_open_mailbox(server_life life, mailbox *box)
{
    int file = -1;
    size_t offset = 0;
    plait_mem_find(box, sizeof(*box), &file, &offset);
    mailbox_reset(box);
    server_share_file(life, file);
    pthread_mutex_lock(&keeper.lock);
    if (server_is_alive(life))
        tell(OPEN_MAILBOX, file, offset);
    pthread_mutex_unlock(&keeper.lock);
}

obituary server_obituary(void)
{
    pthread_mutex_lock(&keeper.lock);
    const obituary latest = keeper.obituary;
    pthread_mutex_unlock(&keeper.lock);
    return latest;
}
