#include "output.h"

#include "args.h"
#include "clock.h"
#include "lines.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* In this order, a poll that sees one of them also sees what was written before it. */
    HANDOVERS = 0,
    NOTES,
    FIRST_STREAM,

    READ_BYTES = 64 * 1024,
    MAX_DRAIN_READS = 64, /* more than a pipe holds; bounds a writer that cannot be killed */
};

/* Gives the running thread a stream of a replacement. */
typedef struct handover {
    int source, fd;
} handover;

struct output {
    const job_spec *job;
    sink sinks[OUTPUT_STREAMS];
    int sources;           /* handovers, notes, then each rank's streams */
    struct pollfd *inputs; /* -1 once closed */
    line_writer *writers;
    int handover_fd, note_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool done;
};

static void free_output(output *out)
{
    free(out->inputs);
    free(out->writers);
    free(out);
}

static void add_source(output *out, int source, int fd, sink *to, const char *label)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    out->inputs[source] = (struct pollfd){.fd = fd, .events = POLLIN};
    line_writer_init(&out->writers[source], to, label);
}

output *output_create(const job_spec *job)
{
    const int sources = FIRST_STREAM + (job->label ? OUTPUT_STREAMS * job->local_ranks : 0);
    output *out = calloc(1, sizeof(*out));
    int handovers[2], notes[2];
    if (out == NULL || (out->inputs = calloc(sources, sizeof(*out->inputs))) == NULL ||
        (out->writers = calloc(sources, sizeof(*out->writers))) == NULL ||
        pipe2(handovers, O_CLOEXEC | O_NONBLOCK) != 0 ||
        pipe2(notes, O_CLOEXEC | O_NONBLOCK) != 0) {
        complain("cannot prepare for the ranks' output: %s", strerror(errno));
        if (out != NULL)
            free_output(out);
        return NULL;
    }
    out->job = job;
    out->sources = sources;
    for (int i = 0; i < sources; i++)
        out->inputs[i].fd = -1;
    sinks_open(&out->sinks[0], &out->sinks[1]);
    add_source(out, NOTES, notes[0], &out->sinks[1], "plait: ");
    out->note_fd = notes[1];
    out->inputs[HANDOVERS] = (struct pollfd){.fd = handovers[0], .events = POLLIN};
    out->handover_fd = handovers[1];
    return out;
}

/* Programs hold back whole blocks of what they write to a pipe. When someone is watching, a
 * pseudo-terminal makes them write each line as it comes. */
static bool open_terminal(int ends[2])
{
    struct termios unaltered = {0};
    struct winsize size = {0};
    tcgetattr(STDOUT_FILENO, &unaltered);
    cfmakeraw(&unaltered);
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    if (openpty(&ends[0], &ends[1], NULL, &unaltered, &size) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

static void add_stream(output *out, handover stream)
{
    const int index = stream.source - FIRST_STREAM;
    char label[LABEL_BYTES];
    snprintf(label, sizeof(label), "[%d] ", global_rank(out->job, index / OUTPUT_STREAMS));
    add_source(out, stream.source, stream.fd, &out->sinks[index % OUTPUT_STREAMS], label);
}

bool output_connect(output *out, int local_rank, int streams[OUTPUT_STREAMS])
{
    if (!out->job->label)
        return true;
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        const sink *to = &out->sinks[i];
        const bool wants_terminal = to->fd == STDOUT_FILENO && to->is_terminal;
        int ends[2];
        if (!(wants_terminal && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
            return false;
        streams[i] = ends[1];
        const handover stream = {FIRST_STREAM + OUTPUT_STREAMS * local_rank + i, ends[0]};
        if (!out->has_thread) {
            add_stream(out, stream);
        } else if (write(out->handover_fd, &stream, sizeof(stream)) < 0) {
            close(ends[0]);
            return false;
        }
    }
    return true;
}

static void close_source(output *out, int source)
{
    if (out->inputs[source].fd < 0)
        return;
    line_writer_finish(&out->writers[source]);
    close(out->inputs[source].fd);
    out->inputs[source].fd = -1;
}

static void read_source(output *out, int source, int reads)
{
    char bytes[READ_BYTES];
    for (; reads > 0 && out->inputs[source].fd >= 0; reads--) {
        const ssize_t length = read(out->inputs[source].fd, bytes, sizeof(bytes));
        if (length > 0)
            line_writer_add(&out->writers[source], bytes, (size_t)length);
        else if (length < 0 && errno == EAGAIN)
            return;
        else
            close_source(out, source);
    }
}

static void drain_source(output *out, int source)
{
    read_source(out, source, MAX_DRAIN_READS);
    close_source(out, source);
}

static void take_handovers(output *out)
{
    handover stream;
    while (read(out->inputs[HANDOVERS].fd, &stream, sizeof(stream)) == sizeof(stream)) {
        drain_source(out, stream.source);
        add_stream(out, stream);
    }
}

/* Serves the ranks after a poll, and returns when an unfinished line is next due. */
static double serve_ranks(output *out)
{
    const bool has_note = out->inputs[NOTES].revents != 0;
    const double polled_s = now_s();
    double next_due_s = NEVER;
    for (int source = FIRST_STREAM; source < out->sources; source++) {
        const struct pollfd *input = &out->inputs[source];
        line_writer *writer = &out->writers[source];
        if (input->fd < 0)
            continue;
        if (input->revents != 0)
            read_source(out, source, has_note && (input->revents & POLLHUP) ? MAX_DRAIN_READS : 1);
        else if (polled_s >= writer->due_s)
            line_writer_show_unfinished(writer);
        /* The rank gets SIGPIPE, as it would have without us. */
        if (writer->to->error == EPIPE)
            close_source(out, source);
        if (writer->due_s < next_due_s)
            next_due_s = writer->due_s;
    }
    return next_due_s;
}

static bool lost_output(const sink *to)
{
    return to->error != 0 && to->error != EPIPE;
}

static void *carry(void *argument)
{
    output *out = argument;
    double due_s = NEVER;
    while (out->inputs[NOTES].fd >= 0) {
        const struct timespec left = time_until(due_s == NEVER ? 0 : due_s);
        if (ppoll(out->inputs, (nfds_t)out->sources, due_s == NEVER ? NULL : &left, NULL) < 0)
            continue;
        const bool had_lost_stdout = lost_output(&out->sinks[0]);
        due_s = serve_ranks(out);
        if (lost_output(&out->sinks[0]) && !had_lost_stdout)
            complain("cannot write to stdout: %s; the ranks' output is being lost",
                     strerror(out->sinks[0].error));
        if (out->inputs[NOTES].revents != 0)
            read_source(out, NOTES, MAX_DRAIN_READS);
        if (out->inputs[HANDOVERS].revents != 0)
            take_handovers(out);
    }
    take_handovers(out);
    for (int source = FIRST_STREAM; source < out->sources; source++)
        drain_source(out, source);
    out->done = true;
    kill(getpid(), SIGCHLD);
    return NULL;
}

bool output_start(output *out)
{
    const int error = pthread_create(&out->thread, NULL, carry, out);
    out->has_thread = error == 0;
    if (error != 0)
        complain("cannot start a thread: %s; start fewer ranks, or raise 'ulimit -u'",
                 strerror(error));
    return out->has_thread;
}

void output_note(output *out, const char *format, ...)
{
    char line[PIPE_BUF];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof(line) - 1, format, values);
    va_end(values);
    dprintf(out->note_fd, "%s\n", line);
}

void output_close(output *out)
{
    close(out->note_fd);
    if (!out->has_thread)
        carry(out);
}

bool output_is_done(const output *out)
{
    return out->done;
}

bool output_destroy(output *out)
{
    if (out->has_thread)
        pthread_join(out->thread, NULL);
    close(out->inputs[HANDOVERS].fd);
    close(out->handover_fd);
    const bool is_whole = !lost_output(&out->sinks[0]) && !lost_output(&out->sinks[1]);
    free_output(out);
    return is_whole;
}
