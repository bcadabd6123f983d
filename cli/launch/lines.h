/* Merges byte streams into one, line by line, with each line under its stream's label. No line
 * ever holds bytes of two streams. */
#ifndef CLI_LAUNCH_LINES_H
#define CLI_LAUNCH_LINES_H

#include <stdbool.h>
#include <stddef.h>

enum { LABEL_BYTES = 16, SINK_BYTES = 64 * 1024 };

typedef struct line_writer line_writer;

typedef struct sink {
    int fd;
    bool is_terminal;
    int error;                    /* errno of the first failed write; later bytes are dropped */
    struct sink *file;            /* the first sink on the same file, which keeps `open_line` */
    const line_writer *open_line; /* whose unfinished line the file ends with */
    size_t buffered;
    char buffer[SINK_BYTES];
} sink;

struct line_writer {
    sink *to;
    char label[LABEL_BYTES];
    char *held; /* an unfinished line */
    size_t held_bytes;
    double due_s; /* when to show it, if its end has not come */
};

/* Sets up zeroed sinks for this process's stdout and stderr. */
void sinks_open(sink *standard_out, sink *standard_error);

void line_writer_init(line_writer *writer, sink *to, const char *label);
void line_writer_add(line_writer *writer, const char *bytes, size_t length);

/* The line goes on where it was, unless another stream's comes between. */
void line_writer_show_unfinished(line_writer *writer);

/* Ends the last line if the stream did not. */
void line_writer_finish(line_writer *writer);

#endif
