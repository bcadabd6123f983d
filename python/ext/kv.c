/* KV engines, their links and their caches. */
#include "kv.h"

static plait_status destroy_engine(void *engine)
{
    return plait_kv_destroy(engine);
}

static const handle_kind engine_kind = {"KV engine", .destroy = destroy_engine};

plait_kv *take_engine(call *c)
{
    return take_pointer(c, &engine_kind);
}

plait_kv_key take_key(call *c)
{
    plait_kv_key key = {.kind = take_int(c)};
    key.id = take_uint64(c);
    key.model = take_uint64(c);
    key.life = take_uint64(c);
    return key;
}

/* ---- Engines ---- */

/* The devices come last, as many as there are. */
static void kv_create(call *c)
{
    plait_device *devices[PLAIT_KV_MAX_DEVICES];
    plait_kv_options options = {.size = sizeof(options), .devices = devices};
    options.id = take_uint64(c);
    options.role = take_int(c);
    options.link = take_int(c);
    options.listen = take_text(c);
    options.timeout_ms = take_uint64(c);
    for (size_t i = 0; i < COUNT_OF(options.pools); i++) {
        options.pools[i].bytes = take_uint64(c);
        options.pools[i].page_bytes = take_uint64(c);
    }
    options.events = take_bool(c);
    require(c, c->arguments_left >= 1 && c->arguments_left <= PLAIT_KV_MAX_DEVICES,
            "there are %zd devices; an engine has 1 to %d", c->arguments_left,
            PLAIT_KV_MAX_DEVICES);
    while (!c->failed && c->arguments_left > 0)
        devices[options.device_count++] = take_device(c);
    plait_kv *engine = NULL;
    RUN(c, plait_kv_create(&options, &engine));
    give_handle(c, &engine_kind, engine);
}

static void kv_stop(call *c)
{
    plait_kv *engine = take_engine(c);
    RUN(c, plait_kv_stop(engine));
}

static void kv_listen(call *c)
{
    plait_kv *engine = take_engine(c);
    const char *address = take_text(c);
    RUN(c, plait_kv_listen(engine, address));
}

static void kv_switch_role(call *c)
{
    plait_kv *engine = take_engine(c);
    const plait_kv_role role = take_int(c);
    const char *address = take_text(c);
    RUN(c, plait_kv_switch_role(engine, role, address));
}

static void kv_info(call *c)
{
    plait_kv_info i = PLAIT_KV_INFO_INIT;
    plait_kv *engine = take_engine(c);
    RUN(c, plait_kv_describe(engine, &i));
    GIVE(c, Py_BuildValue("kisnnn(nn)(nn)kkkkkk", i.life, i.role, i.address, i.links, i.caches,
                          i.keys, i.used_bytes[0], i.used_bytes[1], i.pool_bytes[0],
                          i.pool_bytes[1], i.transfers_open, i.transfers_done, i.transfers_failed,
                          i.bytes_in, i.bytes_out, i.keys_expired));
}

/* ---- Links ---- */

static void kv_link(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t peer = take_uint64(c);
    const char *address = take_text(c);
    const uint64_t timeout_ms = take_uint64(c);
    RUN(c, plait_kv_link(engine, peer, address, timeout_ms));
}

static void kv_check_link(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t peer = take_uint64(c), timeout_ms = take_uint64(c);
    RUN(c, plait_kv_check_link(engine, peer, timeout_ms));
}

static void kv_unlink(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t peer = take_uint64(c), timeout_ms = take_uint64(c);
    const bool force = take_bool(c);
    RUN(c, force ? plait_kv_force_unlink(engine, peer) : plait_kv_unlink(engine, peer, timeout_ms));
}

static PyObject *bytes_by_path(const plait_kv_link_info *info)
{
    PyObject *paths = PyDict_New();
    for (plait_kv_path path = 0; paths != NULL && plait_kv_path_name(path) != NULL; path++) {
        PyObject *bytes = PyLong_FromUnsignedLong(info->bytes_by_path[path]);
        if (bytes == NULL || PyDict_SetItemString(paths, plait_kv_path_name(path), bytes) != 0)
            Py_CLEAR(paths);
        Py_XDECREF(bytes);
    }
    return paths;
}

static void kv_link_info(call *c)
{
    plait_kv_link_info i = PLAIT_KV_LINK_INFO_INIT;
    plait_kv *engine = take_engine(c);
    const uint64_t peer = take_uint64(c);
    RUN(c, plait_kv_describe_link(engine, peer, &i));
    GIVE(c, Py_BuildValue("kiskkkkkN", i.life, i.kind, plait_kv_path_name(i.path), i.transfers_open,
                          i.transfers_done, i.transfers_failed, i.bytes_in, i.bytes_out,
                          bytes_by_path(&i)));
}

/* ---- Caches ---- */

/* (tensors, dtype, shape, placement, paged, access) */
static plait_kv_cache_desc take_desc(call *c)
{
    plait_kv_cache_desc desc = {.size = sizeof(desc), .tensors = take_uint64(c)};
    desc.type = take_int(c);
    const size_t *shape = take_integers(c, "shape", sizeof(size_t), &desc.dims);
    require(c, shape != NULL && desc.dims <= PLAIT_KV_MAX_DIMS,
            "the shape has %zu dimensions; give 1 to %d", desc.dims, PLAIT_KV_MAX_DIMS);
    if (!c->failed)
        memcpy(desc.shape, shape, desc.dims * sizeof(size_t));
    desc.placement = take_int(c);
    desc.paged = take_bool(c);
    desc.access = take_int(c);
    return desc;
}

/* One list, with the four numbers of each key. */
static const plait_kv_key *take_keys(call *c, size_t *count)
{
    const uint64_t *numbers = take_integers(c, "keys", sizeof(uint64_t), count);
    *count /= 4;
    plait_kv_key *keys = call_allocate(c, *count, sizeof(*keys));
    for (size_t i = 0; i < *count && !c->failed; i++, numbers += 4)
        keys[i] = (plait_kv_key){numbers[0], numbers[1], numbers[2], numbers[3]};
    return keys;
}

static plait_kv_key_options take_key_options(call *c)
{
    plait_kv_key_options options = {.size = sizeof(options), .lease_ms = take_uint64(c)};
    const int readers = take_int(c);
    require(c, readers > 0, "`readers` is %d; give 1 or more", readers);
    options.readers = readers;
    return options;
}

static void kv_allocate(call *c)
{
    size_t count;
    uint64_t cache = 0;
    plait_kv *engine = take_engine(c);
    const plait_kv_cache_desc desc = take_desc(c);
    const plait_kv_key *keys = take_keys(c, &count);
    const plait_kv_key_options options = take_key_options(c);
    RUN(c, plait_kv_alloc_cache(engine, &desc, keys, count, &options, &cache));
    GIVE(c, PyLong_FromUnsignedLong(cache));
}

static void kv_register(call *c)
{
    size_t key_count, address_count;
    uint64_t cache = 0;
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    plait_kv *engine = take_engine(c);
    const plait_kv_cache_desc desc = take_desc(c);
    void *const *addresses = take_integers(c, "addresses", sizeof(void *), &address_count);
    const plait_kv_key *keys = take_keys(c, &key_count);
    RUN(c, plait_kv_describe(engine, &info));
    require(c, desc.tensors <= address_count && address_count == desc.tensors * info.device_count,
            "there are %zu tensors in all; give %zu for each of the engine's %zu devices",
            address_count, desc.tensors, info.device_count);
    RUN(c, plait_kv_register_cache(engine, &desc, addresses, keys, key_count, &cache));
    GIVE(c, PyLong_FromUnsignedLong(cache));
}

static void kv_release(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t cache = take_uint64(c);
    const bool is_registered = take_bool(c);
    RUN(c, is_registered ? plait_kv_unregister_cache(engine, cache)
                         : plait_kv_free_cache(engine, cache));
}

static void kv_tensor(call *c)
{
    void *address = NULL;
    plait_kv *engine = take_engine(c);
    const uint64_t cache = take_uint64(c);
    const size_t device = take_uint64(c), tensor = take_uint64(c);
    RUN(c, plait_kv_tensor(engine, cache, device, tensor, &address));
    GIVE(c, PyLong_FromVoidPtr(address));
}

static void kv_bind_key(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t cache = take_uint64(c);
    const size_t slot = take_uint64(c);
    const plait_kv_key key = take_key(c);
    const plait_kv_key_options options = take_key_options(c);
    RUN(c, plait_kv_bind_key(engine, cache, slot, &key, &options));
}

static void kv_renew_key(call *c)
{
    plait_kv *engine = take_engine(c);
    const plait_kv_key key = take_key(c);
    const uint64_t lease_ms = take_uint64(c);
    RUN(c, plait_kv_renew_key(engine, &key, lease_ms));
}

static void kv_remove_key(call *c)
{
    plait_kv *engine = take_engine(c);
    const plait_kv_key key = take_key(c);
    RUN(c, plait_kv_remove_key(engine, &key));
}

static void kv_copy_slot(call *c)
{
    plait_kv *engine = take_engine(c);
    const uint64_t to = take_uint64(c), to_slot = take_uint64(c);
    const uint64_t from = take_uint64(c), from_slot = take_uint64(c);
    const size_t offset = take_uint64(c), bytes = take_uint64(c);
    RUN(c, plait_kv_copy_slot(engine, to, to_slot, from, from_slot, offset, bytes));
}

static void kv_copy_blocks(call *c)
{
    size_t to_count, count;
    plait_kv *engine = take_engine(c);
    const uint64_t to = take_uint64(c);
    const uint64_t *to_blocks = take_blocks(c, &to_count);
    const uint64_t from = take_uint64(c);
    const uint64_t *from_blocks = take_blocks(c, &count);
    const bool is_swap = take_bool(c);
    require(c, to_count == count,
            "there are %zu blocks to copy and %zu to fill; list as many of each", count, to_count);
    RUN(c, (is_swap ? plait_kv_swap_blocks : plait_kv_copy_blocks)(engine, to, to_blocks, from,
                                                                   from_blocks, count));
}

const binding kv_bindings[] = {
    {"kv_create", kv_create},
    {"kv_stop", kv_stop},
    {"kv_listen", kv_listen},
    {"kv_switch_role", kv_switch_role},
    {"kv_info", kv_info},
    {"kv_link", kv_link},
    {"kv_check_link", kv_check_link},
    {"kv_unlink", kv_unlink},
    {"kv_link_info", kv_link_info},
    {"kv_allocate", kv_allocate},
    {"kv_register", kv_register},
    {"kv_release", kv_release},
    {"kv_tensor", kv_tensor},
    {"kv_bind_key", kv_bind_key},
    {"kv_renew_key", kv_renew_key},
    {"kv_remove_key", kv_remove_key},
    {"kv_copy_slot", kv_copy_slot},
    {"kv_copy_blocks", kv_copy_blocks},
    {NULL, NULL},
};
