/* On the wire: five little-endian 64-bit words, then four sets. */
#include "comm/consensus/message.h"

#include <endian.h>
#include <string.h>

enum { WORD_FLAGS, WORD_NUMBER, WORD_BALLOT, WORD_PROPOSED, WORD_LEAST, WORD_COUNT };
enum { SET_KEPT, SET_JOINED, SET_DEAD, SET_SILENT, SET_COUNT };
enum { FLAG_PUBLIC = 1, FLAG_DECIDED = 2, ALL_FLAGS = 3 };

/* Leaves room for more rounds than can ever be held. */
static const uint64_t ballot_limit = UINT64_C(1) << 62;

static size_t set_offset(int which, int size)
{
    return WORD_COUNT * sizeof(uint64_t) + which * set_bytes(size);
}

size_t consensus_message_bytes(int size)
{
    return set_offset(SET_COUNT, size);
}

void consensus_encode(const consensus_message *message, int size, uint8_t *wire)
{
    const uint64_t flags =
        (message->in_public ? FLAG_PUBLIC : 0) | (message->decided ? FLAG_DECIDED : 0);
    const uint64_t words[WORD_COUNT] = {
        [WORD_FLAGS] = htole64(flags),
        [WORD_NUMBER] = htole64(message->number),
        [WORD_BALLOT] = htole64(message->ballot),
        [WORD_PROPOSED] = htole64(message->proposed),
        [WORD_LEAST] = htole64(message->least),
    };
    memcpy(wire, words, sizeof(words));
    memcpy(wire + set_offset(SET_KEPT, size), message->kept, set_bytes(size));
    memcpy(wire + set_offset(SET_JOINED, size), message->joined, set_bytes(size));
    memcpy(wire + set_offset(SET_DEAD, size), message->dead, set_bytes(size));
    memcpy(wire + set_offset(SET_SILENT, size), message->silent, set_bytes(size));
}

static bool is_ballot(uint64_t ballot, int size)
{
    return ballot >= BALLOT_ROUND && ballot < ballot_limit && ballot_leader(ballot) < size;
}

static bool proposal_makes_sense(const consensus_message *m, int size)
{
    const int count = set_count(m->kept, NULL, size);
    if (m->proposed == NO_BALLOT)
        return !m->decided && count == 0 && m->least == 0;
    return is_ballot(m->proposed, size) && m->proposed <= m->ballot && count > 0 &&
           set_includes(m->joined, m->kept, size);
}

bool consensus_decode(const uint8_t *wire, size_t bytes, int size, int from, consensus_message *out)
{
    if (wire == NULL || bytes != consensus_message_bytes(size))
        return false;
    for (int which = 0; which < SET_COUNT; which++)
        for (int beyond = size; beyond % 8 != 0; beyond++)
            if (set_has(wire + set_offset(which, size), beyond))
                return false;

    uint64_t words[WORD_COUNT];
    memcpy(words, wire, sizeof(words));
    const uint64_t flags = le64toh(words[WORD_FLAGS]);
    *out = (consensus_message){
        .in_public = (flags & FLAG_PUBLIC) != 0,
        .decided = (flags & FLAG_DECIDED) != 0,
        .number = le64toh(words[WORD_NUMBER]),
        .ballot = le64toh(words[WORD_BALLOT]),
        .proposed = le64toh(words[WORD_PROPOSED]),
        .least = le64toh(words[WORD_LEAST]),
        .kept = wire + set_offset(SET_KEPT, size),
        .joined = wire + set_offset(SET_JOINED, size),
        .dead = wire + set_offset(SET_DEAD, size),
        .silent = wire + set_offset(SET_SILENT, size),
    };
    return flags <= ALL_FLAGS && is_ballot(out->ballot, size) && proposal_makes_sense(out, size) &&
           !set_has(out->dead, from) && !set_has(out->silent, from) &&
           (set_has(out->joined, from) || out->number == 0);
}
