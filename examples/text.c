#include "text.h"

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

unsigned char text[MAX_TEXT];

static size_t refuse(const char *path, const char *why)
{
    warnx("cannot learn from '%s': %s", path, why);
    return 0;
}

size_t read_text(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (file == NULL)
        return refuse(path, strerror(errno));
    const size_t bytes = fread(text, 1, MAX_TEXT, file);
    const int error = ferror(file) ? errno : 0;
    const bool has_more = bytes == MAX_TEXT && getc(file) != EOF;
    fclose(file);
    if (error != 0)
        return refuse(path, error == EISDIR ? "it is a directory; name a file" : strerror(error));
    if (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0)
        return refuse(path, "it is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'");
    if (memchr(text, '\0', bytes) != NULL)
        return refuse(path, "it has NUL bytes, so it is binary or UTF-16; name a UTF-8 text file");
    if (has_more)
        printf("using only the first %d MiB of %s\n", MAX_TEXT >> 20, path);

    size_t length = 0;
    for (size_t i = memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < bytes; i++)
        if (text[i] != '\r' || i + 1 == bytes || text[i + 1] != '\n')
            text[length++] = text[i] == '\r' ? '\n' : text[i];
    if (length < MIN_TEXT)
        return refuse(path, length == 0 ? "it is empty" : "it is too short; give 32 bytes or more");
    return length;
}
