/* Changing bytes mostly breaks JSON, so three times in four this changes the tree instead. */
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

typedef struct place {
    json_t *parent, *value;
    const char *key; /* NULL in an array */
    size_t index;
} place;

typedef struct lottery {
    unsigned *seed;
    const char *key; /* if set, only values under this key take part */
    int entrants;
    place winner;
} lottery;

static void enter_children(lottery *l, json_t *parent);

static void enter(lottery *l, place p)
{
    if ((l->key == NULL || (p.key != NULL && strcmp(p.key, l->key) == 0)) &&
        rand_r(l->seed) % ++l->entrants == 0)
        l->winner = p;
    enter_children(l, p.value);
}

static void enter_children(lottery *l, json_t *parent)
{
    for (size_t i = 0; i < json_array_size(parent); i++)
        enter(l, (place){parent, json_array_get(parent, i), NULL, i});
    for (void *at = json_object_iter(parent); at != NULL; at = json_object_iter_next(parent, at))
        enter(l, (place){parent, json_object_iter_value(at), json_object_iter_key(at), 0});
}

static place draw_place(json_t *root, const char *key, unsigned *seed)
{
    lottery l = {.key = key};
    l.seed = seed;
    enter_children(&l, root);
    return l.winner;
}

static json_t *mutated_scalar(const json_t *value, unsigned *seed)
{
    static const json_int_t edges[] = {
        -1, 0, 1, 2, 3, 65535, 65536, INT32_MAX, INT64_MAX, INT64_MAX / 2, INT64_MIN};
    if (json_is_string(value)) {
        char text[600];
        size_t bytes = strnlen(json_string_value(value), sizeof(text));
        memcpy(text, json_string_value(value), bytes);
        bytes = LLVMFuzzerMutate((uint8_t *)text, bytes, sizeof(text));
        return json_stringn(text, bytes);
    }
    if (json_is_boolean(value))
        return json_boolean(json_is_false(value));
    if (rand_r(seed) % 2)
        return json_integer(edges[rand_r(seed) % (sizeof(edges) / sizeof(*edges))]);
    return json_integer((json_int_t)((uint64_t)json_integer_value(value) + rand_r(seed) % 5 - 2));
}

static void mutate_tree(json_t *root, unsigned *seed)
{
    enum { REMOVE, REPEAT, COPY_ANY, COPY_NAMESAKE, CHOICES = 8 };
    const place p = draw_place(root, NULL, seed);
    const int choice = rand_r(seed) % CHOICES;
    if (p.value == NULL)
        return;
    if (choice == REMOVE) {
        p.key != NULL ? json_object_del(p.parent, p.key) : json_array_remove(p.parent, p.index);
        return;
    }
    if (choice == REPEAT && p.key == NULL) {
        json_array_append_new(p.parent, json_deep_copy(p.value));
        return;
    }
    json_t *value =
        choice > COPY_NAMESAKE
            ? mutated_scalar(p.value, seed)
            : json_deep_copy(draw_place(root, choice == COPY_ANY ? NULL : p.key, seed).value);
    p.key != NULL ? json_object_set_new(p.parent, p.key, value)
                  : json_array_set_new(p.parent, p.index, value);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    json_t *root = rand_r(&seed) % 4 != 0 ? json_loadb((char *)data, size, 0, NULL) : NULL;
    if (root == NULL)
        return LLVMFuzzerMutate(data, size, most);
    mutate_tree(root, &seed);
    const size_t bytes = json_dumpb(root, (char *)data, most, JSON_COMPACT);
    json_decref(root);
    return bytes < most ? bytes : most;
}
