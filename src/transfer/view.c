#include "transfer/view.h"

size_t view_bytes(const view *v)
{
    if (v->pattern.blocks > 0)
        return v->span_count * v->pattern.limit;
    size_t bytes = 0;
    for (size_t i = 0; i < v->span_count; i++)
        bytes += v->spans[i].bytes;
    return bytes;
}

plait_device *view_device(const view *v)
{
    for (size_t i = 0; i < v->span_count; i++)
        if (v->spans[i].device != NULL)
            return v->spans[i].device;
    return NULL;
}

/* `*sum += a * b`, or false if that overflows. */
static bool add_product(uint64_t *sum, uint64_t a, uint64_t b)
{
    uint64_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

static uint64_t highest_block(const view *v)
{
    if (v->indices == NULL)
        return v->pattern.blocks - 1;
    uint32_t highest = 0;
    for (size_t i = 0; i < v->pattern.blocks; i++)
        highest = v->indices[i] > highest ? v->indices[i] : highest;
    return highest;
}

bool view_is_sound(const view *v)
{
    const pattern *p = &v->pattern;
    uint64_t reach = p->offset, block_bytes = 0, held = 0, total = 0;
    if (p->blocks > 0 &&
        !(p->limit > 0 && add_product(&block_bytes, p->rows, p->row_bytes) &&
          add_product(&held, p->blocks, block_bytes) && p->limit <= held &&
          add_product(&reach, highest_block(v), p->stride) &&
          add_product(&reach, p->rows - 1, p->pitch) && add_product(&reach, 1, p->row_bytes)))
        return false;
    for (size_t i = 0; i < v->span_count; i++) {
        const size_t bytes = v->spans[i].bytes;
        if ((p->blocks > 0 && reach > bytes) ||
            !add_product(&total, 1, p->blocks > 0 ? p->limit : bytes))
            return false;
    }
    return true;
}

bool view_trim(view *v, size_t bytes)
{
    if (bytes == view_bytes(v))
        return true;
    if (v->pattern.blocks == 0 || bytes == 0 || bytes > view_bytes(v) || bytes % v->span_count != 0)
        return false;
    v->pattern.limit = bytes / v->span_count;
    return true;
}

void view_free(view *v)
{
    free(v->spans);
    free(v->indices);
    *v = (view){0};
}

static size_t block_at(const view *v, size_t place)
{
    return v->indices != NULL ? v->indices[place] : place;
}

void cursor_next_run(cursor *c)
{
    const view *v = c->view;
    const pattern *p = &v->pattern;
    c->run = v->spans[c->span];
    if (p->blocks == 0) {
        c->span++;
        return;
    }

    const size_t first = block_at(v, c->block);
    size_t merged = 1;
    if (p->rows == 1 && p->row_bytes == p->stride)
        while (c->block + merged < p->blocks && block_at(v, c->block + merged) == first + merged)
            merged++;
    c->run.memory += p->offset + first * p->stride + c->row * p->pitch;
    c->run.bytes = min_size(merged * p->row_bytes, p->limit - c->taken);

    if ((c->taken += c->run.bytes) == p->limit) {
        c->span++;
        c->block = c->row = c->taken = 0;
    } else if (++c->row == p->rows) {
        c->block += merged;
        c->row = 0;
    }
}
