/* What the fuzzer's drivers share. The library runs on the fuzzer's one thread, and its sockets are
 * socket pairs inside this process: whatever address an input names, nothing is dialled. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "driver.h"

#include "transport/peer.h"

typedef struct input {
    const uint8_t *next;
    size_t left;
} input;

/* Both give zeroes once the input is spent. */
uint8_t take_byte(input *in);
void take_bytes(input *in, void *into, size_t bytes);

/* Mostly small, from one byte. */
uint64_t take_number(input *in);

/* The path of a file in memory, which holds these bytes until the next call. */
const char *file_holding(const void *data, size_t bytes);

extern const credential fuzz_job;

/* The card of a made-up process on another host. Small ids are easy for the fuzzer to hit on. */
card made_up_card(uint64_t id);

/* Opens the endpoint, with a control thread that runs only inside `settle`. */
void harness_open(void);

/* Runs the control thread until it would sleep. Call it without the control lock. */
void settle(void);

/* The next dial gets `socket`; all others are refused. */
void offer_to_dialer(int socket);

/* Has the endpoint accept `socket` as a network connection. Needs the control lock. */
void offer_to_acceptor(int socket);

void fuzz_frames(input *in);
void fuzz_acceptor(input *in);
void fuzz_dialer(input *in);
void fuzz_packets(input *in);

#endif
