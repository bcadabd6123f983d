#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local int own_rank = -1;
static _Thread_local char *own_note;

void check_as_rank(int rank, char place[NOTE_BYTES])
{
    own_rank = rank;
    own_note = place;
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (own_note != NULL)
        vsnprintf(own_note, NOTE_BYTES, format, arguments);
    va_end(arguments);
}

const char *text(const char *format, ...)
{
    static _Thread_local char buffers[8][1024];
    static _Thread_local unsigned turn;
    char *buffer = buffers[turn++ % COUNT_OF(buffers)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer, sizeof(*buffers), format, arguments);
    va_end(arguments);
    return buffer;
}

void check_failed(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    const bool noted = own_note != NULL && *own_note != '\0';
    dprintf(STDERR_FILENO, "%s:%d: %s: %s%s%s\n", file, line,
            own_rank >= 0 ? text("rank %d", own_rank) : "a thread of a rank", message,
            noted ? "\n    during: " : "", noted ? own_note : "");
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, long long got, long long expected)
{
    if (got != expected)
        check_failed(file, line, "%s is %lld, not %lld", what, got, expected);
}

void check_status(const char *file, int line, const char *call, plait_status got,
                  plait_status expected, const char *const *words)
{
    const char *error = got != PLAIT_OK ? plait_last_error() : "";
    if (got != expected)
        check_failed(file, line, "%s gave %s, not %s\n    error: %s", call, plait_status_name(got),
                     plait_status_name(expected), error);
    for (; *words != NULL; words++)
        if (strstr(error, *words) == NULL)
            check_failed(file, line, "the error of %s lacks \"%s\"\n    error: %s", call, *words,
                         error);
}

void *allocate(size_t count, size_t bytes_each)
{
    void *memory = calloc(count > 0 ? count : 1, bytes_each);
    if (memory == NULL)
        FAIL("no memory for %zu items of %zu bytes", count, bytes_each);
    return memory;
}

void *allocate_shared(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        FAIL("no shared memory for %zu bytes", bytes);
    return memory;
}
