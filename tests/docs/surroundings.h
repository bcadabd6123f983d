/* What the manual's fragments of C take for granted. */
#ifndef TESTS_DOCS_SURROUNDINGS_H
#define TESTS_DOCS_SURROUNDINGS_H

#include <nccl/abi.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { n = 1024, bytes = 4096, table_bytes = 4096, rank = 0, local_rank = 0 };

static plait_comm *comm;
static plait_stream *stream;
static int next, previous;
static float x[16 * 4096 / 2], y[16 * 4096 / 2], weight[4096 * 4096 / 2];
static float in[n], out[n], sum[n], table[n], keys[n], values[n];
static void *grads = x, *cuda_stream, *bucket;

static bool put_object(void *to, int name, const char *text, size_t length)
{
    return true;
}

/* No fragment checks its calls, but a failed one changes the text of the last error. */
static int run_fragment(void (*fragment)(void))
{
    char before[4096] = "";
    if (plait_comm_init_env(NULL, &comm) == PLAIT_OK &&
        plait_stream_create(NULL, &stream) == PLAIT_OK) {
        snprintf(before, sizeof(before), "%s", plait_last_error());
        next = (plait_comm_rank(comm) + 1) % plait_comm_size(comm);
        previous = (plait_comm_rank(comm) + plait_comm_size(comm) - 1) % plait_comm_size(comm);
        fragment();
        plait_barrier(comm, NULL);
    }
    fputs(plait_last_error(), stderr);
    return strcmp(plait_last_error(), before) != 0;
}

#endif
