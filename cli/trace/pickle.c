#include "trace/pickle.h"

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PROTOCOL_2 "\x80\x02"
#define STOP "."
#define NONE "N"
#define TRUE_VALUE "\x88"
#define FALSE_VALUE "\x89"
#define INTEGER_OF_8_BYTES "\x8a\x08"
#define FLOAT "G"
#define TEXT "X"
#define MARK "("
#define EMPTY_LIST "]"
#define EMPTY_DICT "}"
#define APPEND_FROM_MARK "e"
#define SET_FROM_MARK "u"
#define TUPLE_FROM_MARK "t"

static void put_word(FILE *out, const char *opcode, uint64_t word)
{
    fputs(opcode, out);
    fwrite(&word, sizeof(word), 1, out);
}

static void put_text(FILE *out, const char *text)
{
    const uint32_t bytes = htole32(strlen(text));
    fputs(TEXT, out);
    fwrite(&bytes, sizeof(bytes), 1, out);
    fputs(text, out);
}

static void put_real(FILE *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    put_word(out, FLOAT, htobe64(bits));
}

static void put(FILE *out, json_t *value, const char *tuple_key, bool as_tuple)
{
    if (json_is_object(value)) {
        fputs(EMPTY_DICT MARK, out);
        for (void *i = json_object_iter(value); i != NULL; i = json_object_iter_next(value, i)) {
            const char *key = json_object_iter_key(i);
            put_text(out, key);
            put(out, json_object_iter_value(i), tuple_key, strcmp(key, tuple_key) == 0);
        }
        fputs(SET_FROM_MARK, out);
    } else if (json_is_array(value)) {
        fputs(as_tuple ? MARK : EMPTY_LIST MARK, out);
        for (size_t i = 0; i < json_array_size(value); i++)
            put(out, json_array_get(value, i), tuple_key, false);
        fputs(as_tuple ? TUPLE_FROM_MARK : APPEND_FROM_MARK, out);
    } else if (json_is_string(value)) {
        put_text(out, json_string_value(value));
    } else if (json_is_integer(value)) {
        put_word(out, INTEGER_OF_8_BYTES, htole64(json_integer_value(value)));
    } else if (json_is_real(value)) {
        put_real(out, json_real_value(value));
    } else {
        fputs(json_is_true(value) ? TRUE_VALUE : json_is_false(value) ? FALSE_VALUE : NONE, out);
    }
}

void pickle_write(FILE *out, json_t *value, const char *tuple_key)
{
    fputs(PROTOCOL_2, out);
    put(out, value, tuple_key, false);
    fputs(STOP, out);
}
