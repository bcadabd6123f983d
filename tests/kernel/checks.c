#include "checks.h"

#include "base/dtype.h"
#include "hostile_modes.h"
#include "reference.h"
#include "trial.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { CODES = 1 << 16 };

static const int divisors[] = {2, 3, 7, 64, 127, 255, 256, 1000, 65537, 1 << 30, INT_MAX};

static bool applies(plait_op op, plait_dtype type)
{
    return op != PLAIT_AVG && (op <= PLAIT_MAX || !dtypes[type].is_float);
}

/* The promises, as literal bits. */
static void known_answers(void)
{
    static const struct {
        plait_dtype type;
        plait_op op;
        int divisor, sources;
        uint64_t in[3], out;
    } cases[] = {
        /* Rank order: (1 + 2^-24) + 2^-24 stays 1. */
        {PLAIT_F32, PLAIT_SUM, 0, 3, {0x3f800000, 0x33800000, 0x33800000}, 0x3f800000},
        /* Rounding once: 256 + 1 + 1 is 258, and 2048 + 1 + 1 is 2050. */
        {PLAIT_BF16, PLAIT_SUM, 0, 3, {0x4380, 0x3f80, 0x3f80}, 0x4381},
        {PLAIT_F16, PLAIT_SUM, 0, 3, {0x6800, 0x3c00, 0x3c00}, 0x6801},
        /* An average does not overflow on the way; 5 / 3 is not 5 * (1 / 3). */
        {PLAIT_F16, PLAIT_SUM, 2, 2, {0x7bff, 0x7bff}, 0x7bff},
        {PLAIT_F32, PLAIT_SUM, 3, 1, {0x40a00000}, 0x3fd55555},
        /* Denormals stay. */
        {PLAIT_BF16, PLAIT_SUM, 0, 2, {1, 2}, 3},
        {PLAIT_F32, PLAIT_SUM, 0, 2, {1, 2}, 3},
        /* Only fp8 saturates. */
        {PLAIT_F16, PLAIT_SUM, 0, 2, {0x7bff, 0x7bff}, 0x7c00},
        {PLAIT_E4M3, PLAIT_SUM, 0, 2, {0x7e, 0x7e}, 0x7e},
        {PLAIT_E5M2, PLAIT_SUM, 0, 1, {0xfc}, 0xfb},
        /* One NaN. */
        {PLAIT_E4M3, PLAIT_SUM, 0, 1, {0xff}, 0x7f},
        {PLAIT_E5M2, PLAIT_SUM, 0, 2, {0x7c, 0xfc}, 0x7e},
        {PLAIT_F16, PLAIT_MIN, 0, 1, {0xfc01}, 0x7e00},
        {PLAIT_BF16, PLAIT_PROD, 0, 2, {0x7f80, 0}, 0x7fc0},
        {PLAIT_F32, PLAIT_MAX, 0, 2, {0xff800001, 0xffffffff}, 0x7fc00000},
        {PLAIT_F64, PLAIT_SUM, 0, 1, {UINT64_MAX}, 0x7ff8000000000000},
        /* Numbers beat NaN, and -0 is below +0. */
        {PLAIT_F16, PLAIT_MAX, 0, 3, {0x7c01, 0xfc00, 0x7e00}, 0xfc00},
        {PLAIT_BF16, PLAIT_MIN, 0, 3, {0, 0x8000, 0}, 0x8000},
        {PLAIT_BF16, PLAIT_MAX, 0, 3, {0x8000, 0, 0x8000}, 0},
        /* Integers wrap first, then divide toward zero. */
        {PLAIT_I8, PLAIT_SUM, 3, 2, {100, 100}, (uint8_t)-18},
        {PLAIT_U8, PLAIT_SUM, 3, 2, {100, 100}, 66},
        {PLAIT_I8, PLAIT_SUM, 128, 1, {0x80}, 0xff},
        {PLAIT_U8, PLAIT_SUM, 257, 1, {255}, 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        uint64_t result = 0;
        kernel_fold(&(fold){.type = cases[i].type,
                            .op = cases[i].op,
                            .sources = cases[i].sources,
                            .src = (const void *[]){cases[i].in, cases[i].in + 1, cases[i].in + 2},
                            .count = 1,
                            .dst = &result,
                            .divisor = cases[i].divisor});
        EXPECT(result == cases[i].out);
    }
}

/* Room for the exhaustive checks. */
static uint16_t first[CODES], second[CODES], third[CODES], results[CODES];
static const void *const arrays[] = {first, second, third};

static fold exhaustive(plait_dtype type, int sources, size_t count)
{
    return (fold){.type = type, .sources = sources, .src = arrays, .count = count, .dst = results};
}

static void judge_operators(fold job)
{
    for (plait_op op = 0; op <= PLAIT_BXOR; op++) {
        job.op = op;
        if (applies(op, job.type))
            judge(&job);
    }
}

static void judge_divisors(fold job)
{
    for (size_t i = 0; i < LENGTH(divisors); i++) {
        job.divisor = divisors[i];
        judge(&job);
    }
}

static void every_8_bit_pair(void)
{
    const plait_dtype types[] = {PLAIT_I8, PLAIT_U8, PLAIT_E4M3, PLAIT_E5M2};
    for (size_t t = 0; t < LENGTH(types); t++) {
        for (size_t i = 0; i < CODES; i++) {
            element_set(types[t], first, i, i % 256);
            element_set(types[t], second, i, i / 256);
        }
        judge_operators(exhaustive(types[t], 2, CODES));
        judge_divisors(exhaustive(types[t], 2, CODES));
    }
}

static void every_16_bit_value(void)
{
    const plait_dtype types[] = {PLAIT_I16, PLAIT_U16, PLAIT_F16, PLAIT_BF16};
    for (size_t t = 0; t < LENGTH(types); t++) {
        for (size_t i = 0; i < CODES; i++)
            first[i] = (uint16_t)i;
        fill_random(types[t], second, CODES);
        judge_operators(exhaustive(types[t], 1, CODES));
        judge_operators(exhaustive(types[t], 2, CODES));
        judge_divisors(exhaustive(types[t], 1, CODES));
    }
}

/* Each value, plus half the gap to the next, plus a nudge that shrinks until f32 loses it. */
static void every_rounding_tie(void)
{
    const plait_dtype types[] = {PLAIT_F16, PLAIT_BF16, PLAIT_E4M3, PLAIT_E5M2};
    for (size_t t = 0; t < LENGTH(types); t++) {
        const plait_dtype type = types[t];
        const size_t count = (size_t)1 << 8 * dtype_size(type);
        for (size_t code = 0; code < count; code++) {
            const double value = reference_decode(type, code);
            double gap = reference_decode(type, (code + 1) % count) - value;
            if (!isfinite(gap))
                gap = value - reference_decode(type, code - 1);
            element_set(type, first, code, code);
            element_set(type, second, code, reference_encode(type, gap));
        }

        uint16_t scales[3];
        fold job = exhaustive(type, 3, count);
        job.scales = scales;
        element_set(type, scales, 0, reference_encode(type, 1));
        element_set(type, scales, 1, reference_encode(type, 0.5));
        for (int shift = 2; shift <= 24; shift++) {
            /* Shared between two factors, since fp8 holds no number that small. */
            for (size_t code = 0; code < count; code++) {
                const double gap = reference_decode(type, element_get(type, second, code));
                element_set(type, third, code, reference_encode(type, ldexp(gap, -shift / 2)));
            }
            for (int sign = -1; sign <= 1; sign++) {
                element_set(type, scales, 2,
                            reference_encode(type, ldexp(sign, shift / 2 - shift)));
                judge(&job);
            }
        }
    }
}

static void every_operator(void)
{
    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        for (plait_op op = 0; op <= PLAIT_BXOR; op++) {
            for (int sources = 1; sources <= 9 && applies(op, type); sources++)
                trial((fold){.type = type, .op = op, .sources = sources, .count = 1021},
                      (layout){.mirrored = sources % 2 == 0});
        }
    }
}

static void scales_and_divisors(void)
{
    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        for (int sources = 1; sources <= 4; sources++) {
            fold job = {.type = type, .sources = sources, .count = 349};
            trial(job, (layout){.scaled = true});
            for (size_t i = 0; i < LENGTH(divisors); i++) {
                job.divisor = divisors[i];
                trial(job, (layout){0});
                trial(job, (layout){.scaled = true});
            }
        }
    }
}

static void thousands_of_sources(void)
{
    enum { SOURCES = 2500, COUNT = 67 };
    static uint64_t pool[SOURCES + COUNT];
    static const void *src[SOURCES];
    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        /* Only modest numbers, or every sum would be NaN. */
        for (size_t i = 0; i < LENGTH(pool); i++) {
            const uint64_t n = random_below(2001);
            const bool is_float = dtypes[type].is_float;
            element_set(type, pool, i, is_float ? reference_encode(type, (double)n / 999 - 1) : n);
        }
        for (int s = 0; s < SOURCES; s++)
            src[s] = (char *)pool + s * dtype_size(type);

        fold job = {.type = type, .sources = SOURCES, .src = src, .count = COUNT, .dst = results};
        judge_operators(job);
        job.scales = pool;
        job.divisor = SOURCES;
        judge(&job);
    }
}

static void every_length_and_offset(void)
{
    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        const size_t size = dtype_size(type);
        for (size_t count = 0; count * size <= 330; count++) {
            for (int sources = 2; sources <= 3; sources++)
                trial(
                    (fold){
                        .type = type, .sources = sources, .count = count, .streaming = count % 2},
                    (layout){.dst_offset = random_below(64), .mirrored = true});
        }
        for (size_t offset = 0; offset < 64; offset++) {
            const size_t count = (4096 + random_below(512)) / size;
            trial((fold){.type = type, .sources = 2, .count = count, .streaming = true},
                  (layout){.dst_offset = offset, .mirrored = random_below(2)});
        }
    }
}

static void results_may_replace_sources(void)
{
    const size_t lengths[] = {8, 24, 56, 120, 328, 4200};
    const int source[] = {0, 1, 2};
    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        for (size_t i = 0; i < LENGTH(lengths) * 9; i++) {
            const int sources = 2 + (int)random_below(2);
            const int *const places[] = {NULL, &source[0], &source[sources - 1]};
            trial((fold){.type = type,
                         .sources = sources,
                         .count = lengths[i / 9] / dtype_size(type) - random_below(2),
                         .streaming = random_below(2)},
                  (layout){.dst_offset = 8 * random_below(8),
                           .dst_source = places[i % 3],
                           .mirror_source = places[i / 3 % 3]});
        }
    }
}

/* Guard zones cannot catch a stray read; an unmapped page does. */
static void reads_stay_in_bounds(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *const map = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *const start = map + page, *const end = start + page;
    const bool mapped = map != MAP_FAILED && mprotect(start, page, PROT_READ | PROT_WRITE) == 0;
    EXPECT(mapped);
    if (!mapped)
        return;

    for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
        const size_t size = dtype_size(type);
        fill_random(type, start, page / size);
        for (size_t bytes = 0; bytes <= page; bytes += bytes < 300 ? size : 37 * size) {
            fold job = exhaustive(type, 2, bytes / size);
            job.src = (const void *[]){start, end - bytes};
            judge(&job);
            job.scales = end - 2 * size;
            judge(&job);
            kernel_copy_streaming(results, end - bytes, bytes);
        }
    }
    munmap(map, 3 * page);
}

static uint64_t hostile_mode;

static void fold_in_hostile_mode(const fold *job)
{
    const uint64_t usual = swap_mode(hostile_mode);
    const uint64_t before = swap_mode(hostile_mode); /* less any bits that this CPU lacks */
    kernel_fold(job);
    const uint64_t after = swap_mode(usual);
    EXPECT(after == before);
}

static void callers_modes_do_not_matter(void)
{
    for (size_t m = 0; m < LENGTH(hostile_modes); m++) {
        hostile_mode = hostile_modes[m];
        for (plait_dtype type = 0; type <= PLAIT_E5M2; type++) {
            fold job = {.type = type, .sources = 2, .count = 509};
            for (job.op = PLAIT_SUM; job.op <= PLAIT_MAX; job.op++)
                trial(job, (layout){.run = fold_in_hostile_mode});
            job.op = PLAIT_SUM;
            job.divisor = 3;
            trial(job, (layout){.scaled = true, .run = fold_in_hostile_mode});
        }
    }
}

static void copies(void)
{
    kernel_copy_streaming(NULL, NULL, 0);
    for (size_t offset = 0; offset < 64; offset++) {
        for (size_t bytes = 0; bytes < 40000; bytes += bytes < 200 ? 1 : bytes / 2) {
            const buffer from = buffer_new(bytes, random_below(64)), to = buffer_new(bytes, offset);
            for (size_t i = 0; i < bytes; i++)
                from.data[i] = (unsigned char)(i % 163);
            kernel_copy_cached(to.data, from.data, bytes);
            EXPECT(memcmp(to.data, from.data, bytes) == 0);
            memset(to.data, 0xff, bytes);
            kernel_copy_streaming(to.data, from.data, bytes);
            EXPECT(memcmp(to.data, from.data, bytes) == 0);

            const size_t cut = bytes / 3, rest = bytes - cut;
            const plait_copy rotation[] = {{to.data + rest, cut, from.data, cut},
                                           {to.data, rest, from.data + cut, rest}};
            kernel_copy_many_streaming(rotation, LENGTH(rotation));
            EXPECT(memcmp(to.data + rest, from.data, cut) == 0 &&
                   memcmp(to.data, from.data + cut, rest) == 0);

            const size_t head = offset % 2 == 0 ? cut : rest, tail = bytes - head;
            kernel_copy_abreast(&(plait_copy){to.data, head, from.data, head},
                                &(plait_copy){to.data + head, tail, from.data + head, tail});
            EXPECT(memcmp(to.data, from.data, bytes) == 0);
            buffer_free(to);
            buffer_free(from);
        }
    }
}

const check checks[CHECK_COUNT] = {
    {"known answers", known_answers},
    {"every 8-bit pair", every_8_bit_pair},
    {"every 16-bit value", every_16_bit_value},
    {"every rounding tie", every_rounding_tie},
    {"every operator", every_operator},
    {"scales and divisors", scales_and_divisors},
    {"thousands of sources", thousands_of_sources},
    {"every length and offset", every_length_and_offset},
    {"results may replace sources", results_may_replace_sources},
    {"reads stay in bounds", reads_stay_in_bounds},
    {"the caller's modes do not matter", callers_modes_do_not_matter},
    {"copies", copies},
};

bool check_passes(const check *c)
{
    trials_begin();
    c->run();
    return failures == 0;
}
