/* Damages what this process reads from its sockets, whether plait reads them or UCX does. */
#ifndef TESTS_KV_TAP_H
#define TESTS_KV_TAP_H

#include <stddef.h>

typedef enum damage { DAMAGE_NONE, DAMAGE_CUT, DAMAGE_FLIPPED_BIT } damage;

/* Befalls the first socket to deliver more than `offset` bytes from now on, at that byte. */
void tap_arrange(damage kind, size_t offset);

#endif
