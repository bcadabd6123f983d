/* Bounded strings. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Appends to the string in `buffer`, cutting what does not fit. */
__attribute__((format(printf, 3, 4))) void text_append(char *buffer, size_t capacity,
                                                       const char *format, ...);

/* Copies with control characters replaced, so that names from outside stay on their line. It reads
 * fewer than `capacity` bytes, so `text` may lack its terminator. */
void text_copy_printable(char *buffer, size_t capacity, const char *text);

/* Steps through a comma-separated list, trimming spaces. False at its end. */
bool text_next_item(const char **list, const char **item, size_t *length);

/* The place of `word` in a comma-separated list, or -1. */
int text_find_item(const char *list, const char *word, size_t length);

/* The length of the UTF-8 character at `bytes`, or 0 if there is none. It may be a surrogate. */
size_t text_decode_character(const char *bytes, uint32_t *code);

/* Drops the byte-order mark and the blanks that an editor may add around a line. */
void text_trim(char *text);

/* Parses a whole decimal string of at most `max`. */
bool text_to_number(const char *text, uint64_t max, uint64_t *out);

/* Reads the start of a small file as a string. False, with errno set, if it cannot. */
bool text_read_file(const char *path, char *buffer, size_t capacity);

#endif
