#include "comm/rank_table/shapes.h"

#include "base/array.h"
#include "comm/rank_table/rank_table.h"

#include <arpa/inet.h>
#include <limits.h>
#include <string.h>

enum { NO_RANK = -1 };

host_form rank_table_host_form(const char *text)
{
    struct in6_addr binary;
    if (inet_pton(AF_INET, text, &binary) == 1 || inet_pton(AF_INET6, text, &binary) == 1)
        return HOST_ADDRESS;
    /* A resolver would take a bare number, such as "0", for an address. */
    static const char in_names[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    const bool is_numeric = text[strspn(text, "0123456789.")] == '\0';
    return !is_numeric && text[strspn(text, in_names)] == '\0' ? HOST_NAME : NOT_A_HOST;
}

static const char *read_address(listing *l, const node *object, const char *key, bool may_be_name)
{
    const char *text = field_text(&l->reader, object, key);
    const host_form form = rank_table_host_form(text);
    if (*text != '\0' && form != HOST_ADDRESS && !(may_be_name && form == HOST_NAME))
        field_refuse(&l->reader, object, key, "is \"%s\"; write an IPv4 or IPv6 address", text);
    return text;
}

static int read_port(listing *l, const node *object, const char *key, int absent)
{
    return field_number(&l->reader, object, key, 0, UINT16_MAX, absent);
}

static int read_rank(listing *l, const node *object, int absent)
{
    return field_number(&l->reader, object, "rank_id", 0, PLAIT_MAX_RANKS - 1, absent);
}

/* What all ranks of a server have in common. `key` of `named_by` is the server's id. */
static plait_rank_entry read_server(listing *l, const node *server, const node *named_by,
                                    const char *key)
{
    field_require(&l->reader, named_by, key);
    plait_rank_entry entry = {.server_id = field_text(&l->reader, named_by, key)};
    entry.host_ip = read_address(l, server, "host_ip", true);
    entry.host_port = read_port(l, server, "host_port", 0);

    const json_t *known = json_object_get(l->servers, entry.server_id);
    entry.server =
        (int)(known != NULL ? json_integer_value(known) : (json_int_t)json_object_size(l->servers));
    if (known == NULL && l->reader.status == PLAIT_OK &&
        json_object_set_new(l->servers, entry.server_id, json_integer(entry.server)) != 0)
        l->reader.status = fail_nomem(strlen(entry.server_id));
    return entry;
}

static plait_rank_entry read_device(listing *l, const node *device, plait_rank_entry entry)
{
    entry.device_id = field_number(&l->reader, device, "device_id", -1, INT_MAX, -1);
    entry.host_port = read_port(l, device, "host_port", entry.host_port);
    entry.device_ip = read_address(l, device, "device_ip", false);
    entry.device_port = read_port(l, device, "device_port", 0);
    entry.backup_ip = read_address(l, device, "backup_device_ip", false);
    entry.backup_port = read_port(l, device, "backup_device_port", 0);
    return entry;
}

static void add_rank(listing *l, const node *at, int rank, plait_rank_entry entry)
{
    if (l->count == PLAIT_MAX_RANKS)
        field_refuse(&l->reader, at, "", "is one too many; a group has at most %d ranks",
                     PLAIT_MAX_RANKS);
    if (l->reader.status == PLAIT_OK)
        l->reader.status = ARRAY_RESERVE(l->ranks, l->capacity, l->count + 1);
    if (l->reader.status != PLAIT_OK)
        return;
    listed_rank *added = &l->ranks[l->count++];
    *added = (listed_rank){.rank = rank, .entry = entry};
    memcpy(added->place, at->place, sizeof(added->place));
}

static void check_count(listing *l, const node *object, const char *key, size_t listed)
{
    const int declared = field_number(&l->reader, object, key, 0, INT_MAX, (int)listed);
    if (declared != (int)listed)
        field_refuse(&l->reader, object, key, "is %d, but %zu %s listed; correct one or the other",
                     declared, listed, listed == 1 ? "is" : "are");
}

/* Versions 1.0 and 1.2. */
static void read_server_list(listing *l, const node *servers)
{
    node server, device;
    for (size_t s = 0; field_item(&l->reader, servers, s, &server); s++) {
        const plait_rank_entry common = read_server(l, &server, &server, "server_id");
        if (common.server != (int)s)
            field_refuse(&l->reader, &server, "",
                         "is a duplicate: server \"%s\" stands twice, first as %s[%d]; give each "
                         "server its own server_id",
                         common.server_id, servers->place, common.server);
        field_require(&l->reader, &server, "device");
        const node devices = field_list(&l->reader, &server, "device");
        for (size_t d = 0; field_item(&l->reader, &devices, d, &device); d++) {
            field_require(&l->reader, &device, "rank_id");
            const int rank = read_rank(l, &device, NO_RANK);
            add_rank(l, &device, rank, read_device(l, &device, common));
        }
    }
}

/* An instance's rank_id is that of its first device. */
static void read_instance(listing *l, const node *instance)
{
    const plait_rank_entry common = read_server(l, instance, instance, "server_id");
    const int first = read_rank(l, instance, NO_RANK);
    field_require(&l->reader, instance, "devices");
    const node devices = field_list(&l->reader, instance, "devices");
    node device;
    for (int d = 0; field_item(&l->reader, &devices, d, &device); d++) {
        const int rank = read_rank(l, &device, first == NO_RANK ? NO_RANK : first + d);
        if (l->count > 0 && (rank == NO_RANK) != (l->ranks[0].rank == NO_RANK))
            field_refuse(&l->reader, &device, "",
                         "has %s rank_id, unlike %s; give all one, or none",
                         rank == NO_RANK ? "no" : "a", l->ranks[0].place);
        add_rank(l, &device, rank, read_device(l, &device, common));
    }
}

/* The shape from before version 1.0, in which a server may stand many times. */
static void read_group_list(listing *l, const node *groups)
{
    node group, instance;
    for (size_t g = 0; field_item(&l->reader, groups, g, &group); g++) {
        const node instances = field_list(&l->reader, &group, "instance_list");
        for (size_t i = 0; field_item(&l->reader, &instances, i, &instance); i++)
            read_instance(l, &instance);
        check_count(l, &group, "instance_count", json_array_size(instances.json));
    }
    for (int i = 0; i < l->count; i++)
        if (l->ranks[i].rank == NO_RANK)
            l->ranks[i].rank = i;
}

/* The first IP address of a level, or "". Others, such as EIDs, are of no use to a socket. */
static const char *read_level_address(listing *l, const node *level)
{
    const node addresses = field_list(&l->reader, level, "rank_addr_list");
    node item;
    for (size_t i = 0; field_item(&l->reader, &addresses, i, &item); i++)
        if (strncasecmp(field_text(&l->reader, &item, "addr_type"), "IP", 2) == 0 ||
            rank_table_host_form(field_text(&l->reader, &item, "addr")) == HOST_ADDRESS)
            return read_address(l, &item, "addr", false);
    return "";
}

/* Version 2.0. The network of layer 0 stands for the server, and the lowest layer that has an IP
 * address gives the device's. */
static void read_flat_rank(listing *l, const node *item)
{
    field_require(&l->reader, item, "rank_id");
    const int rank = read_rank(l, item, NO_RANK);
    const node levels = field_list(&l->reader, item, "level_list");
    node level, innermost = {0};
    const char *ip = "";
    int ip_layer = INT_MAX;
    for (int i = 0; field_item(&l->reader, &levels, i, &level); i++) {
        const int layer = field_number(&l->reader, &level, "net_layer", 0, INT_MAX - 1, i);
        const char *found = read_level_address(l, &level);
        if (layer == 0)
            innermost = level;
        if (*found != '\0' && layer < ip_layer) {
            ip = found;
            ip_layer = layer;
        }
    }
    if (innermost.json == NULL)
        field_refuse(&l->reader, &levels, "", "has no net_layer 0; add it, to name the server");
    plait_rank_entry entry =
        read_device(l, item, read_server(l, item, &innermost, "net_instance_id"));
    if (*entry.device_ip == '\0')
        entry.device_ip = ip;
    add_rank(l, item, rank, entry);
}

static void read_rank_list(listing *l, const node *items)
{
    node item;
    for (size_t i = 0; field_item(&l->reader, items, i, &item); i++)
        read_flat_rank(l, &item);
}

typedef struct shape {
    const char *key;
    void (*read)(listing *l, const node *list);
    bool needs_status;
} shape;

/* Keys tell the shapes apart better than "version" does. An empty list gives way to a full one. */
static const shape *find_shape(const node *top)
{
    static const shape shapes[] = {
        {"server_list", read_server_list, true},
        {"rank_list", read_rank_list, false},
        {"group_list", read_group_list, true},
    };
    const shape *found = NULL;
    for (const shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        if (json_array_size(json_object_get(top->json, s->key)) > 0)
            return s;
        if (found == NULL && field_has(top, s->key))
            found = s;
    }
    return found;
}

plait_status listing_read(listing *l, const json_t *document)
{
    l->reader.texts = json_array();
    l->servers = json_object();
    if (l->reader.texts == NULL || l->servers == NULL)
        return fail_nomem(sizeof(json_t));

    /* A table that is still being filled in may have no list yet. */
    const node top = {.json = document};
    const char *status = field_text(&l->reader, &top, "status");
    l->is_initializing = strcasecmp(status, "initializing") == 0;
    const shape *found = find_shape(&top);
    if (found == NULL && !l->is_initializing)
        return fail(PLAIT_ERR_ARG, "it is not a rank table: %s",
                    field_has(&top, "prefill_device_list") || field_has(&top, "decode_device_list")
                        ? "it lists prefill and decode devices, with no ranks; name the HCCL table"
                        : "it has no server_list, rank_list or group_list at its top level");
    if (*status != '\0' && strcasecmp(status, "completed") != 0)
        field_refuse(&l->reader, &top, "status",
                     "is \"%s\", not \"completed\"; check that what writes the table has finished",
                     status);
    if (found == NULL || l->reader.status != PLAIT_OK)
        return l->reader.status;
    if (*status == '\0' && found->needs_status)
        return fail(PLAIT_ERR_ARG, "status is missing; set it to \"completed\"");

    const node list = field_list(&l->reader, &top, found->key);
    found->read(l, &list);
    if (l->count == 0)
        field_refuse(&l->reader, &list, "", "holds no ranks; list at least one");
    return l->reader.status;
}

plait_status listing_check_counts(listing *l, const json_t *document)
{
    const node top = {.json = document};
    check_count(l, &top, "server_count", json_object_size(l->servers));
    check_count(l, &top, "rank_count", l->count);
    return l->reader.status;
}

void listing_free(listing *l)
{
    json_decref(l->reader.texts);
    json_decref(l->servers);
    free(l->ranks);
}
