#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void text_append(char *buffer, size_t capacity, const char *format, ...)
{
    const size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, capacity - used, format, arguments);
    va_end(arguments);
}

void text_copy_printable(char *buffer, size_t capacity, const char *text)
{
    size_t i = 0;
    for (; i + 1 < capacity && text[i] != '\0'; i++)
        buffer[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    buffer[i] = '\0';
}

size_t text_decode_character(const char *bytes, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *text = (const unsigned char *)bytes;
    *code = *text;
    if (*text < 0x80)
        return 1;
    const size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    *code &= 0xffu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    return *text >= 0xc0 && *code >= least[length] && *code <= 0x10ffff ? length : 0;
}

bool text_next_item(const char **list, const char **item, size_t *length)
{
    *item = *list + strspn(*list, ", ");
    *length = strcspn(*item, ", ");
    *list = *item + *length;
    return *length > 0;
}

int text_find_item(const char *list, const char *word, size_t length)
{
    const char *item;
    size_t item_length;
    for (int place = 0; text_next_item(&list, &item, &item_length); place++)
        if (item_length == length && memcmp(item, word, length) == 0)
            return place;
    return -1;
}

void text_trim(char *text)
{
    static const char blanks[] = " \t\r\n";
    const char *start = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    start += strspn(start, blanks);
    size_t length = strlen(start);
    while (length > 0 && strchr(blanks, start[length - 1]) != NULL)
        length--;
    memmove(text, start, length);
    text[length] = '\0';
}

bool text_to_number(const char *text, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    for (const char *c = text; *c != '\0'; c++)
        if (*c < '0' || *c > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *c - '0', &value))
            return false;
    *out = value;
    return *text != '\0' && value <= max;
}

bool text_read_file(const char *path, char *buffer, size_t capacity)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    const ssize_t got = read(fd, buffer, capacity - 1);
    const int code = errno;
    close(fd);
    errno = code;
    buffer[got > 0 ? got : 0] = '\0';
    return got >= 0;
}
