/* The text that the examples learn from. */
#ifndef EXAMPLES_TEXT_H
#define EXAMPLES_TEXT_H

#include <stddef.h>

enum { MIN_TEXT = 32, MAX_TEXT = 16 << 20 };

extern unsigned char text[MAX_TEXT];

/* Fills `text`, without a byte-order mark and with plain newlines; "-" is stdin. Returns its
 * length, or 0 after saying what is wrong. */
size_t read_text(const char *path);

#endif
