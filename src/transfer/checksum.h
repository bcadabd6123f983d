/* CRC-32C. */
#ifndef TRANSFER_CHECKSUM_H
#define TRANSFER_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Extends the checksum of earlier bytes, which for none is 0. */
uint32_t checksum_add(uint32_t so_far, const void *bytes, size_t count);

#endif
