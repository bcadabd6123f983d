/* The libFuzzer target for what applications carry from one process to another: the join file, the
 * roots of pairs, and segments. An input's first byte picks which. The last two mostly get a sound
 * mark and checksum, as from a faulty writer, or nothing behind those checks would be reached. */
#include "fuzz.h"

#include "comm/invitation.h"
#include "transfer/pair.h"

#include <search.h>
#include <sodium.h>
#include <string.h>

/* Both start with two letters, a version, and at this place a 32-bit checksum. */
enum { CHECKSUM_AT = 4, OWNER = 7 };

static void seal(unsigned char *ticket, size_t bytes, const char *mark)
{
    const uint8_t head[] = {mark[0], mark[1], WIRE_VERSION};
    memcpy(ticket, head, sizeof(head));
    memset(ticket + CHECKSUM_AT, 0, sizeof(uint32_t));
    const uint32_t checksum = derive_id(0, ticket, bytes);
    memcpy(ticket + CHECKSUM_AT, &checksum, sizeof(checksum));
}

/* A sound line, with a stretch of it replaced by the rest of the input. */
static void fuzz_join_file(input *in)
{
    plait_unique_id written, read;
    take_bytes(in, &written, sizeof(written));
    char line[512] = "plait-invitation-1:", text[2048];
    sodium_bin2hex(strchr(line, '\0'), 2 * sizeof(written) + 1, written.bytes, sizeof(written));
    const size_t length = strlen(line), start = min_size(2 * take_byte(in), length);
    const size_t end = min_size(start + 2 * take_byte(in), length);
    const size_t added = min_size(in->left, sizeof(text) - length);
    memcpy(text, line, start);
    take_bytes(in, text + start, added);
    memcpy(text + start + added, line + end, length - end);

    bool found;
    const plait_status status =
        invitation_read(file_holding(text, length - (end - start) + added), &read, &found);
    REQUIRE(status == PLAIT_OK || status == PLAIT_ERR_ARG);
    if (start == end && added == 0)
        REQUIRE(status == PLAIT_OK && found && memcmp(&read, &written, sizeof(read)) == 0);
}

static void fuzz_root(input *in)
{
    plait_pair_root root;
    const bool is_sealed = take_byte(in) % 4 != 1;
    take_bytes(in, &root, sizeof(root));
    if (is_sealed)
        seal(root.bytes, sizeof(root), "pr");
    const plait_pair_options options = {sizeof(options), .timeout_ms = 1};
    plait_pair *pair;
    REQUIRE(plait_pair_create(&root, PLAIT_PAIR_SENDER, &options, &pair) != PLAIT_OK);
    settle();
}

/* Imports that overlap replace each other. Past the head, a segment is five words: its owner, id,
 * secret, address and size. */
static void fuzz_segments(input *in)
{
    plait_pair pair = {.generation = process_generation, .far_endpoint = OWNER};
    while (in->left > 0) {
        uint64_t words[PLAIT_SEGMENT_BYTES / 8] = {(uint64_t)take_byte(in) << 24, OWNER}, start;
        for (size_t i = 2; i < COUNT_OF(words); i++)
            words[i] = take_number(in);
        plait_segment segment;
        memcpy(&segment, words, sizeof(segment));
        seal(segment.bytes, sizeof(segment), "ps");
        size_t bytes;
        if (plait_pair_import(&pair, &segment, &start, &bytes) == PLAIT_OK)
            REQUIRE(start == words[4] && bytes == words[5]);
        REQUIRE(plait_segment_unregister(&segment) != PLAIT_OK);
    }
    tdestroy(pair.imports, free);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const drivers[])(input *) = {fuzz_join_file, fuzz_root, fuzz_segments};
    if (self.bell == NULL)
        harness_open();
    input in = {data, size};
    if (size > 0)
        drivers[take_byte(&in) % COUNT_OF(drivers)](&in);
    return 0;
}
