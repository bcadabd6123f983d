#include "comm/rank_table/fields.h"

#include "base/text.h"
#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TEXT_BYTES = 255 };

#define BLANKS " \t\r\n"

/* Controls, and characters that have no width or turn the direction of writing. */
static bool is_unsafe(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                         {0x200b, 0x200f}, {0x2028, 0x202e}, {0x2060, 0x2069},
                                         {0xd800, 0xdfff}, {0xfeff, 0xfeff}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

bool field_escape(char *buffer, size_t capacity, const char *text)
{
    *buffer = '\0';
    for (size_t used = 0; *text != '\0';) {
        char shown[8];
        uint32_t code;
        const size_t length = text_decode_character(text, &code);
        if (length == 0)
            snprintf(shown, sizeof(shown), "\\x%02x", (unsigned char)*text);
        else if (is_unsafe(code))
            snprintf(shown, sizeof(shown), "\\u%04x", (uint16_t)code);
        else
            snprintf(shown, sizeof(shown), "%.*s", (int)length, text);
        if (used + strlen(shown) >= capacity)
            return false;
        used = stpcpy(buffer + used, shown) - buffer;
        text += max_size(length, 1);
    }
    return true;
}

static node child(const node *object, const char *key)
{
    node found = {.json = json_object_get(object->json, key)};
    text_append(found.place, sizeof(found.place), "%s%s%s", object->place,
                *object->place != '\0' && *key != '\0' ? "." : "", key);
    return found;
}

void field_refuse(field_reader *reader, const node *at, const char *key, const char *format, ...)
{
    if (reader->status != PLAIT_OK)
        return;
    char cause[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    const node field = child(at, key);
    reader->status = fail(PLAIT_ERR_ARG, "%s %s", field.place, cause);
}

static const char *kind_of(const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    return kinds[json_typeof(value)];
}

bool field_has(const node *object, const char *key)
{
    const json_t *value = json_object_get(object->json, key);
    const char *text = json_string_value(value);
    if (text != NULL)
        return text[strspn(text, BLANKS)] != '\0' && strcmp(text, "reserve") != 0;
    return value != NULL && !json_is_null(value);
}

void field_require(field_reader *reader, const node *object, const char *key)
{
    const json_t *value = json_object_get(object->json, key);
    if (!field_has(object, key) || (json_is_array(value) && json_array_size(value) == 0))
        field_refuse(reader, object, key, "is %s; fill it in", value == NULL ? "missing" : "empty");
}

node field_list(field_reader *reader, const node *object, const char *key)
{
    const node list = child(object, key);
    if (field_has(object, key) && !json_is_array(list.json))
        field_refuse(reader, object, key, "is %s; write a list, in [ ]", kind_of(list.json));
    return list;
}

bool field_item(field_reader *reader, const node *list, size_t index, node *out)
{
    *out = *list;
    out->json = json_array_get(list->json, index);
    if (out->json == NULL)
        return false;
    text_append(out->place, sizeof(out->place), "[%zu]", index);
    if (!json_is_object(out->json))
        field_refuse(reader, out, "", "is %s; write an object, in { }", kind_of(out->json));
    return reader->status == PLAIT_OK;
}

/* Spells a string or a number, without the blanks around it. False if it is absent or refused. */
static bool spell(field_reader *reader, const node *object, const char *key,
                  char text[MAX_TEXT_BYTES + 1])
{
    const json_t *value = json_object_get(object->json, key);
    if (reader->status != PLAIT_OK || !field_has(object, key))
        return false;
    if (json_is_number(value)) {
        snprintf(text, MAX_TEXT_BYTES + 1, "%.16g", json_number_value(value));
    } else if (json_is_string(value)) {
        const char *start = json_string_value(value);
        start += strspn(start, BLANKS);
        size_t length = strlen(start);
        while (strchr(BLANKS, start[length - 1]) != NULL)
            length--;
        char trimmed[MAX_TEXT_BYTES + 2];
        snprintf(trimmed, sizeof(trimmed), "%.*s", (int)length, start);
        if (!field_escape(text, MAX_TEXT_BYTES + 1, trimmed))
            field_refuse(reader, object, key, "is over %d bytes long; shorten it", MAX_TEXT_BYTES);
    } else {
        field_refuse(reader, object, key, "is %s; write a string or a number", kind_of(value));
    }
    return reader->status == PLAIT_OK;
}

int field_number(field_reader *reader, const node *object, const char *key, int least, int most,
                 int absent)
{
    char text[MAX_TEXT_BYTES + 1], *end;
    if (!spell(reader, object, key, text))
        return absent;
    const long value = strtol(text, &end, 10);
    if (end != text && (*end == '\0' || strcmp(end, ".0") == 0) && value >= least && value <= most)
        return (int)value;
    field_refuse(reader, object, key, "is \"%s\"; write a whole number from %d to %d", text, least,
                 most);
    return absent;
}

const char *field_text(field_reader *reader, const node *object, const char *key)
{
    char text[MAX_TEXT_BYTES + 1];
    if (!spell(reader, object, key, text))
        return "";
    json_t *kept = json_string_nocheck(text);
    if (json_array_append_new(reader->texts, kept) == 0)
        return json_string_value(kept);
    reader->status = fail_nomem(strlen(text));
    return "";
}
