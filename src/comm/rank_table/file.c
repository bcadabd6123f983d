#include "comm/rank_table/file.h"

#include "base/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* Room for PLAIT_MAX_RANKS in the wordiest shape. A parsed value takes up to 100 times its bytes,
 * so their number has a limit of its own. */
enum { MAX_FILE_MIB = 128, MAX_VALUES = 4000000, PIPE_POLL_MS = 50 };

typedef struct bytes {
    char *data;
    size_t length;
} bytes;

static plait_status read_all(int fd, instant deadline, bytes *file)
{
    for (size_t capacity = 0; file->length <= MAX_FILE_MIB * MIB;) {
        if (file->length == capacity) {
            capacity = min_size(2 * capacity + 64 * KIB, MAX_FILE_MIB * MIB + 1);
            char *grown = realloc(file->data, capacity);
            if (grown == NULL)
                return fail_nomem(capacity);
            file->data = grown;
        }
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PIPE_POLL_MS) <= 0) {
            if (interrupt_requested())
                return fail_interrupted();
            if (clock_now() < deadline)
                continue;
            return fail(PLAIT_ERR_TIMEOUT, "its writer did not finish in time; check that it runs");
        }
        const ssize_t got = read(fd, file->data + file->length, capacity - file->length);
        if (got == 0)
            return PLAIT_OK;
        if (got > 0)
            file->length += got;
        else if (errno != EINTR && errno != EAGAIN)
            return fail_errno("cannot read it");
    }
    return fail(PLAIT_ERR_ARG, "it is over the limit of %d MiB; check that it is the right file",
                MAX_FILE_MIB);
}

/* JSON starts with an ASCII character, so zero bytes give UTF-16 and UTF-32 away even with no
 * byte-order mark. NULL for an encoding of single bytes. */
static const char *wide_encoding(bytes file)
{
    const unsigned char *b = (const unsigned char *)file.data;
    if (file.length < 4)
        return NULL;
    if (b[0] == 0 && b[1] == 0)
        return "UTF-32BE";
    if (b[2] == 0 && b[3] == 0)
        return "UTF-32LE";
    if (b[0] == 0 || (b[0] == 0xfe && b[1] == 0xff))
        return "UTF-16BE";
    return b[1] == 0 || (b[0] == 0xff && b[1] == 0xfe) ? "UTF-16LE" : NULL;
}

/* `text->data` has room for the longest result. PLAIT_ERR_ARG, with no text, if it is not in this
 * encoding. */
static plait_status convert(const char *encoding, bytes file, bytes *text)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return errno == EINVAL ? PLAIT_ERR_ARG : fail_errno("cannot decode it");
    char *end = text->data;
    size_t room = 3 * file.length;
    const bool is_whole = iconv(converter, &file.data, &file.length, &end, &room) != (size_t)-1;
    iconv_close(converter);
    text->length = end - text->data;
    return is_whole ? PLAIT_OK : PLAIT_ERR_ARG;
}

static plait_status decode(bytes file, bytes *text)
{
    if ((text->data = allocate(3 * file.length + 1)) == NULL)
        return PLAIT_ERR_NOMEM;
    const char *wide = wide_encoding(file);
    plait_status status = convert(wide != NULL ? wide : "UTF-8", file, text);
    /* A wrong guess at a code page can garble names, but never ranks or addresses. */
    static const char *const code_pages[] = {"WINDOWS-1252", "ISO-8859-1"};
    for (size_t i = 0; status == PLAIT_ERR_ARG && wide == NULL && i < COUNT_OF(code_pages); i++)
        status = convert(code_pages[i], file, text);
    if (status != PLAIT_ERR_ARG)
        return status;
    return fail(PLAIT_ERR_ARG, "it is not text, or is damaged %s; save the table as UTF-8",
                wide != NULL ? wide : "UTF-8");
}

/* Drops byte-order marks and DOS end marks, and makes a lone CR count as the end of a line. */
static bytes tidy(bytes text)
{
    static const char mark[] = "\xef\xbb\xbf";
    while (text.length >= strlen(mark) && memcmp(text.data, mark, strlen(mark)) == 0)
        text = (bytes){text.data + strlen(mark), text.length - strlen(mark)};
    while (text.length > 0 && strchr("\x1a \t\r\n", text.data[text.length - 1]) != NULL)
        text.length--;
    text.data[text.length] = '\0';
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '\r' && text.data[i + 1] != '\n')
            text.data[i] = '\n';
    return text;
}

static size_t count_values(bytes text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    return count;
}

/* The parser stopped after `position` bytes. */
static const char *syntax_remedy(bytes text, size_t position)
{
    if (position == 0 || position > text.length)
        return "";
    const char last = text.data[--position];
    while (position > 0 && strchr(" \t\r\n", text.data[position - 1]) != NULL)
        position--;
    if ((last == '}' || last == ']') && position > 0 && text.data[position - 1] == ',')
        return "; remove the comma before it";
    if (last == '/' || last == '#')
        return "; JSON has no comments, so remove them";
    if (last == '`')
        return "; remove the Markdown fence around the table";
    return last == '\'' || (last & 0x80) ? "; use plain spaces and plain double quotes" : "";
}

/* Jansson takes a failed allocation for bad syntax, or drops a character and goes on. Only errno
 * tells, and each number clears that, so it is fed a byte at a time and stopped at once. */
static size_t feed(void *buffer, size_t capacity, void *unread)
{
    (void)capacity;
    bytes *rest = unread;
    if (errno == ENOMEM || rest->length == 0)
        return 0;
    *(char *)buffer = *rest->data++;
    rest->length--;
    return 1;
}

/* False if it ran out of memory. */
static bool try_to_parse(bytes text, json_error_t *error, json_t **out)
{
    errno = 0;
    /* As a real, a huge number under a key that nobody reads is no error. */
    *out = json_load_callback(
        feed, &text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, error);
    if (errno != ENOMEM && (*out != NULL || (error->text[0] != '\0' &&
                                             json_error_code(error) != json_error_out_of_memory)))
        return true;
    json_decref(*out);
    *out = NULL;
    return false;
}

static plait_status parse(bytes text, json_t **out)
{
    if (text.length == 0)
        return fail(PLAIT_ERR_ARG, "it is empty; check what writes it");
    if (count_values(text) > MAX_VALUES)
        return fail(PLAIT_ERR_ARG,
                    "it is over the limit of %d JSON values; check that it is the right file",
                    MAX_VALUES);
    /* Twice, since malloc may also leave ENOMEM behind as it turns to another source of memory. */
    json_error_t error;
    if (!try_to_parse(text, &error, out)) {
        observe_nomem(0);
        if (!try_to_parse(text, &error, out))
            return fail_nomem(text.length);
    }
    if (*out != NULL)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "line %d, column %d: broken JSON: %s%s", error.line, error.column,
                error.text, syntax_remedy(text, error.position));
}

plait_status rank_table_load_json(const char *path, instant deadline, json_t **out)
{
    *out = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fail_errno("cannot open it");
    bytes file = {0}, text = {0};
    plait_status status = read_all(fd, deadline, &file);
    close(fd);
    if (status == PLAIT_OK)
        status = decode(file, &text);
    free(file.data);
    if (status == PLAIT_OK)
        status = parse(tidy(text), out);
    free(text.data);
    return status;
}
