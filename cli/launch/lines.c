#include "lines.h"

#include "clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HELD_BYTES = 1 << 20, STDIO_BLOCK_BYTES = 4096 };

/* How long a prompt or a progress bar waits for a newline. Logs value whole lines more. */
static const double TERMINAL_PATIENCE_S = 0.05;
static const double FILE_PATIENCE_S = 1.0;

void sinks_open(sink *standard_out, sink *standard_error)
{
    standard_out->fd = STDOUT_FILENO;
    standard_error->fd = STDERR_FILENO;
    standard_out->is_terminal = isatty(STDOUT_FILENO);
    standard_error->is_terminal = isatty(STDERR_FILENO);

    struct stat out, error;
    const bool same_file = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
                           out.st_dev == error.st_dev && out.st_ino == error.st_ino;
    standard_out->file = standard_out;
    standard_error->file = same_file ? standard_out : standard_error;
}

static void sink_flush(sink *to)
{
    for (size_t written = 0; written < to->buffered && to->error == 0;) {
        const ssize_t length = write(to->fd, to->buffer + written, to->buffered - written);
        if (length >= 0)
            written += (size_t)length;
        else if (errno == EAGAIN) /* whoever shares the descriptor made it non-blocking */
            poll(&(struct pollfd){.fd = to->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            to->error = errno;
    }
    to->buffered = 0;
}

static void sink_put(sink *to, const char *bytes, size_t length)
{
    while (length > 0) {
        const size_t room = SINK_BYTES - to->buffered;
        const size_t part = length < room ? length : room;
        memcpy(to->buffer + to->buffered, bytes, part);
        to->buffered += part;
        bytes += part;
        length -= part;
        if (to->buffered == SINK_BYTES)
            sink_flush(to);
    }
}

/* `bytes` has no newline, except perhaps as its last. */
static void put_piece(line_writer *writer, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    sink *to = writer->to;
    if (to->file->open_line != writer) {
        if (to->file->open_line != NULL)
            sink_put(to, "\n", 1);
        sink_put(to, writer->label, strlen(writer->label));
    }
    sink_put(to, bytes, length);
    to->file->open_line = bytes[length - 1] == '\n' ? NULL : writer;
}

static void put_held(line_writer *writer)
{
    put_piece(writer, writer->held, writer->held_bytes);
    free(writer->held);
    writer->held = NULL;
    writer->held_bytes = 0;
    writer->due_s = NEVER;
}

static bool hold(line_writer *writer, const char *bytes, size_t length)
{
    const size_t total = writer->held_bytes + length;
    char *grown = total <= MAX_HELD_BYTES ? realloc(writer->held, total) : NULL;
    if (grown == NULL)
        return false;
    memcpy(grown + writer->held_bytes, bytes, length);
    writer->held = grown;
    writer->held_bytes = total;
    return true;
}

static void set_due(line_writer *writer, size_t last_read_bytes)
{
    const bool is_terminal = writer->to->is_terminal;
    /* What ends a whole block is no prompt: the rest of that line is in the rank's buffer. */
    if (!is_terminal && last_read_bytes >= STDIO_BLOCK_BYTES)
        writer->due_s = NEVER;
    else if (writer->due_s == NEVER)
        writer->due_s = now_s() + (is_terminal ? TERMINAL_PATIENCE_S : FILE_PATIENCE_S);
}

void line_writer_init(line_writer *writer, sink *to, const char *label)
{
    *writer = (line_writer){.to = to, .due_s = NEVER};
    snprintf(writer->label, sizeof(writer->label), "%s", label);
}

void line_writer_add(line_writer *writer, const char *bytes, size_t length)
{
    const char *const end = bytes + length;
    while (bytes < end) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const size_t piece = (size_t)((newline != NULL ? newline + 1 : end) - bytes);
        if (newline == NULL && hold(writer, bytes, piece)) {
            set_due(writer, length);
        } else {
            put_held(writer);
            put_piece(writer, bytes, piece);
        }
        bytes += piece;
    }
    sink_flush(writer->to);
}

void line_writer_show_unfinished(line_writer *writer)
{
    put_held(writer);
    sink_flush(writer->to);
}

void line_writer_finish(line_writer *writer)
{
    put_held(writer);
    if (writer->to->file->open_line == writer)
        put_piece(writer, "\n", 1);
    sink_flush(writer->to);
}
