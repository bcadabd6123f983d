/* Reading a ring while calls go on. */
#include "comm/recorder/ring.h"

bool slot_read(const ring_slot *slot, ring_entry *out)
{
    /* Acquire: pairs with the release of each stamp. */
    const uint64_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    const call_state state = stamp % STATE_COUNT;
    *out = (ring_entry){
        .serial = stamp / STATE_COUNT,
        .state = state,
        .call = {.number = RELAXED_LOAD(slot->number), .tag = (int)RELAXED_LOAD(slot->tag)},
        .queued = RELAXED_LOAD(slot->queued),
        .started = state != STATE_QUEUED ? RELAXED_LOAD(slot->started) : NOT_TIMED,
        .ended = state <= STATE_FAILED ? RELAXED_LOAD(slot->ended) : NOT_TIMED,
    };
    const uint64_t words[] = {RELAXED_LOAD(slot->signature[0]), RELAXED_LOAD(slot->signature[1])};
    memcpy(&out->call.signature, words, sizeof(words));
    atomic_thread_fence(memory_order_acquire); /* pairs with the fence in ring_open */
    return stamp != 0 && RELAXED_LOAD(slot->stamp) / STATE_COUNT == out->serial;
}

static int by_serial(const void *a, const void *b)
{
    const uint64_t first = ((const ring_entry *)a)->serial,
                   second = ((const ring_entry *)b)->serial;
    return (first > second) - (first < second);
}

size_t ring_read(const call_ring *ring, ring_entry *out)
{
    size_t count = 0;
    for (size_t i = 0; i < ring->capacity; i++)
        count += slot_read(&ring->slots[i], &out[count]);
    qsort(out, count, sizeof(*out), by_serial);
    return count;
}

bool ring_find_collective(const call_ring *ring, uint64_t number, signature *out)
{
    const size_t next = RELAXED_LOAD(ring->next);
    for (size_t age = 1; age <= ring->capacity; age++) {
        ring_entry entry;
        if (slot_read(&ring->slots[(next + ring->capacity - age) % ring->capacity], &entry) &&
            entry.call.number == number && !signature_is_message(&entry.call.signature)) {
            *out = entry.call.signature;
            return true;
        }
    }
    return false;
}
