#include "transfer/checksum.h"

#include <string.h>

#define POLYNOMIAL UINT32_C(0x82f63b78) /* Castagnoli's, lowest power first */

static uint32_t remainders[256];

__attribute__((constructor)) static void at_load(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        remainders[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            remainders[byte] = remainders[byte] >> 1 ^ (remainders[byte] & 1 ? POLYNOMIAL : 0);
    }
}

#if defined(__x86_64__)
__attribute__((target("sse4.2"))) static uint32_t add_words(uint64_t state, const uint8_t *next,
                                                            size_t words)
{
    for (uint64_t word; words > 0; words--, next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        state = __builtin_ia32_crc32di(state, word);
    }
    return state;
}
#endif

uint32_t checksum_add(uint32_t so_far, const void *bytes, size_t count)
{
    const uint8_t *next = bytes, *end = next + count;
    uint32_t state = ~so_far;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("sse4.2")) {
        state = add_words(state, next, count / 8);
        next += count / 8 * 8;
    }
#endif
    for (; next < end; next++)
        state = remainders[(state ^ *next) & 0xff] ^ state >> 8;
    return ~state;
}
