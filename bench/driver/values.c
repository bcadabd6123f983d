#include "values.h"

#include <string.h>

/* Inputs repeat with a prime period, so that writing and checking run at the speed of memcpy and
 * memcmp while a misplaced chunk still shows. */
enum { PERIOD = 1021 };

static unsigned char sequence[PERIOD];

/* The sequence in each type, twice over, so that a period can be copied from any phase. */
static char encoded[PLAIT_F32 + 1][2 * PERIOD * sizeof(float)];

/* `value` must be exact in `type`. */
static void encode(char *array, size_t index, plait_dtype type, unsigned value)
{
    const float real = (float)value;
    uint32_t bits;
    memcpy(&bits, &real, sizeof(bits));
    if (type == PLAIT_F32) {
        memcpy(array + index * sizeof(bits), &bits, sizeof(bits));
        return;
    }
    uint16_t half = bits >> 16;
    if (type == PLAIT_F16 && value != 0)
        half = (bits >> 13) - ((127 - 15) << 10);
    memcpy(array + index * sizeof(half), &half, sizeof(half));
}

void values_init(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < PERIOD; i++) {
        state = state * 1664525 + 1013904223;
        sequence[i] = state >> 28;
    }
    for (plait_dtype type = PLAIT_F16; type <= PLAIT_F32; type++)
        for (size_t i = 0; i < 2 * PERIOD; i++)
            encode(encoded[type], i, type, sequence[i % PERIOD]);
}

static size_t element_bytes(const workload *work)
{
    return work->type == PLAIT_F32 ? sizeof(float) : sizeof(uint16_t);
}

static size_t phase(int rank, unsigned round, size_t index)
{
    return (index + 37 * (size_t)rank + 101 * (size_t)round) % PERIOD;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void values_write(const workload *work, unsigned round)
{
    const size_t size = element_bytes(work);
    const char *period = encoded[work->type] + phase(work->rank, round, 0) * size;
    for (size_t i = 0; i < work->send_count; i += PERIOD)
        memcpy(work->send + i * size, period, smaller(PERIOD, work->send_count - i) * size);
}

/* Output elements [at, at + count) hold the sum of some ranks' inputs, starting at `from`. */
typedef struct stretch {
    size_t at, count, from;
    int first_rank, ranks;
} stretch;

static bool holds(const workload *work, unsigned round, stretch part)
{
    char period[PERIOD * sizeof(float)];
    for (size_t i = 0; i < smaller(PERIOD, part.count); i++) {
        unsigned sum = 0;
        for (int r = part.first_rank; r < part.first_rank + part.ranks; r++)
            sum += sequence[phase(r, round, part.from + i)];
        encode(period, i, work->type, sum);
    }
    const size_t size = element_bytes(work);
    const char *output = work->recv + part.at * size;
    for (size_t i = 0; i < part.count; i += PERIOD)
        if (memcmp(output + i * size, period, smaller(PERIOD, part.count - i) * size) != 0)
            return false;
    return true;
}

static bool holds_every_block(const workload *work, unsigned round, bool personal)
{
    for (int r = 0; r < work->ranks; r++) {
        const size_t from = personal ? workload_offset(work, r, work->rank) : 0;
        if (!holds(work, round, (stretch){work->offsets[r], work->counts[r], from, r, 1}))
            return false;
    }
    return true;
}

bool values_right(const workload *work, unsigned round, int root)
{
    const size_t count = work->recv_count, own = work->offsets[work->rank];
    if ((work->operation == REDUCE || work->operation == GATHER) && work->rank != root)
        return true;
    switch (work->operation) {
    case ALL_REDUCE:
    case REDUCE:
        return holds(work, round, (stretch){0, count, 0, 0, work->ranks});
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_V:
        return holds(work, round, (stretch){0, count, own, 0, work->ranks});
    case BROADCAST:
        return holds(work, round, (stretch){0, count, 0, root, 1});
    case SCATTER:
        return holds(work, round, (stretch){0, count, own, root, 1});
    case SEND_RECV:
        return holds(work, round, (stretch){0, count, 0, work->rank ^ 1, 1});
    case ALL_GATHER:
    case ALL_GATHER_V:
    case GATHER:
        return holds_every_block(work, round, false);
    case ALL_TO_ALL:
    case ALL_TO_ALL_V:
        return holds_every_block(work, round, true);
    case BARRIER:
        break;
    }
    return true;
}
