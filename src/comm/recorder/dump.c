/* Where dumps go, and when. A failure is noticed under the control lock, where nothing may wait for
 * a disk or a user's writer, so a thread of its own writes that dump and then ends. */
#include "comm/recorder/dump.h"

#include "base/log.h"
#include "base/options.h"
#include "base/process.h"
#include "comm/recorder/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITER_PATIENCE (5 * SECOND)

/* A forked child keeps the writer. */
static plait_trace_writer *_Atomic user_writer; /* set under `writing`, like its context */
static void *user_context;

static struct dumps {
    /* Held from composing to writing, so that a dump never replaces a newer one. */
    pthread_mutex_t writing;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t idle;
    bool wanted, has_thread;
    instant patience_ends;
} dumps;

static void reset(void)
{
    dumps = (struct dumps){.writing = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .idle = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

/* ---- Files ---- */

/* The errno of the first that is missing and could not be made, or 0. */
static int make_folders(char *path)
{
    int code = 0;
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const bool exists = mkdir(path, 0777) == 0 || errno == EEXIST;
        code = exists ? 0 : code != 0 ? code : errno;
        *slash = '/';
    }
    return code;
}

static bool write_all(int fd, const char *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = write(fd, data + done, bytes - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? written : 0;
    }
    return true;
}

static plait_status write_file(const plait_trace *dump, const char *prefix)
{
    char path[PATH_MAX], draft[PATH_MAX + 32];
    if (snprintf(path, sizeof(path), "%s%d.%d.json", prefix, dump->rank, dump->pid) >= PATH_MAX)
        return fail(PLAIT_ERR_ARG, "the prefix is too long for a path; shorten it");
    snprintf(draft, sizeof(draft), "%s.%d.part", path, (int)gettid());
    const int folder_error = make_folders(path);
    const int fd =
        fd_adopt(open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (fd < 0 && errno == ENOENT && folder_error != 0)
        errno = folder_error;
    const bool written =
        fd >= 0 && write_all(fd, dump->json, dump->bytes) && rename(draft, path) == 0;
    const plait_status status = written ? PLAIT_OK : fail_errno("cannot write %.600s", path);
    if (fd >= 0 && !written)
        unlink(draft);
    fd_close(fd);
    return status;
}

plait_status plait_trace_write_file(const plait_trace *dump, void *prefix)
{
    if (dump == NULL || prefix == NULL)
        return api_result(__func__, fail_null(dump == NULL ? "dump" : "prefix"));
    return api_result(__func__, write_file(dump, prefix));
}

/* ---- Writers ---- */

static plait_status begin_writing(void)
{
    if (pthread_mutex_lock(&dumps.writing) == 0)
        return PLAIT_OK;
    return fail(PLAIT_ERR_USAGE, "it was called from a dump's writer; call it after that returns");
}

plait_status plait_trace_set_writer(plait_trace_writer *writer, void *context)
{
    const plait_status status = begin_writing();
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    user_writer = writer;
    user_context = context;
    pthread_mutex_unlock(&dumps.writing);
    return PLAIT_OK;
}

plait_status dump_hand_over(const plait_trace *dump, plait_trace_writer *writer, void *context)
{
    const plait_status status = writer(dump, context);
    if (status == PLAIT_OK || writer == plait_trace_write_file)
        return status;
    return fail(status, "the application's writer returned status %d", status);
}

bool dump_has_destination(void)
{
    return user_writer != NULL || *option_text(OPTION_TRACE_PREFIX) != '\0';
}

static plait_status compose_and_write(const char *reason)
{
    if (!dump_has_destination())
        return fail(PLAIT_ERR_USAGE, "a dump has nowhere to go; set PLAIT_TRACE_PREFIX, or call "
                                     "plait_trace_set_writer");
    plait_trace dump;
    plait_status status = dump_compose(reason, &dump);
    if (status != PLAIT_OK)
        return status;
    status = user_writer != NULL ? dump_hand_over(&dump, user_writer, user_context)
                                 : write_file(&dump, option_text(OPTION_TRACE_PREFIX));
    free((char *)dump.json);
    return status;
}

plait_status dump_now(const char *reason)
{
    plait_status status = begin_writing();
    if (status != PLAIT_OK)
        return status;
    status = compose_and_write(reason);
    pthread_mutex_unlock(&dumps.writing);
    return status;
}

plait_status plait_trace_dump(void)
{
    return api_result(__func__, dump_now("call"));
}

/* ---- On failure ---- */

static void *run_dumps(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&dumps.lock);
    while (dumps.wanted) {
        dumps.wanted = false;
        pthread_mutex_unlock(&dumps.lock);
        if (dump_now("failure") != PLAIT_OK)
            log_warn("no dump of this failure: %s", plait_last_error());
        pthread_mutex_lock(&dumps.lock);
    }
    dumps.has_thread = false;
    pthread_cond_broadcast(&dumps.idle);
    pthread_mutex_unlock(&dumps.lock);
    return NULL;
}

static bool start_thread(void)
{
    const saved_error saved = error_save();
    if (thread_start("plait-dump", run_dumps, NULL, NULL) == PLAIT_OK)
        return true;
    log_warn("no dump of this failure: %s", plait_last_error());
    error_restore(&saved);
    return false;
}

void dump_after_failure(void)
{
    if (!dump_has_destination())
        return;
    pthread_mutex_lock(&dumps.lock);
    /* If the last one has not even been begun, the writer is slow and has had its time. */
    if (!dumps.wanted || !dumps.has_thread)
        dumps.patience_ends = clock_now() + WRITER_PATIENCE;
    dumps.wanted = true;
    if (!dumps.has_thread)
        dumps.has_thread = start_thread();
    pthread_mutex_unlock(&dumps.lock);
}

void recorder_await_dumps(void)
{
    pthread_mutex_lock(&dumps.lock);
    const struct timespec until = clock_timespec(dumps.patience_ends);
    for (int code = 0; dumps.has_thread && code == 0;)
        code = pthread_cond_clockwait(&dumps.idle, &dumps.lock, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&dumps.lock);
}

/* A rank that only heard of a failure has no failing call to wait for its dump. */
__attribute__((destructor)) static void at_exit(void)
{
    recorder_await_dumps();
}
