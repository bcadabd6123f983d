/* Times messages between two ranks as ucx_perftest does: one buffer at each end, and either half of
 * a round trip or a one-way stream with 32 messages under way. Arguments are KIND:BYTES:MESSAGES.
 */
#include "common.h"

#include <plait/plait.h>

#include <string.h>

enum { UNDER_WAY = 32 };

typedef struct run {
    plait_comm *comm;
    int rank;
    char *out, *in;
    size_t bytes;
} run;

/* ucx_perftest too has its library allocate, which gets huge pages. */
static char *new_buffer(size_t bytes, int value)
{
    void *buffer;
    must(plait_mem_alloc(bytes, &buffer));
    return memset(buffer, value, bytes);
}

static void move(const run *r, int sender, size_t bytes)
{
    must(r->rank == sender ? plait_send(r->comm, r->out, bytes, PLAIT_U8, !r->rank, 0, NULL)
                           : plait_recv(r->comm, r->in, bytes, PLAIT_U8, !r->rank, 0, NULL, NULL));
}

static double time_latency(const run *r, int trips)
{
    const double start = now_s();
    for (int i = 0; i < 2 * trips; i++)
        move(r, i % 2, r->bytes);
    return (now_s() - start) / (2 * trips);
}

static double time_stream(const run *r, int messages)
{
    const double start = now_s();
    for (int done = 0; done < messages; done += UNDER_WAY) {
        must(plait_group_begin());
        for (int i = done; i < messages && i < done + UNDER_WAY; i++)
            move(r, 0, r->bytes);
        must(plait_group_end(NULL));
    }
    move(r, 1, 1);
    return (now_s() - start) / messages;
}

int main(int argc, char **argv)
{
    run r;
    must(plait_comm_init_env(NULL, &r.comm));
    r.rank = plait_comm_rank(r.comm);
    for (int i = 1; i < argc; i++) {
        char *rest = strchr(argv[i], ':');
        if (rest == NULL || (r.bytes = strtoull(rest + 1, &rest, 10)) == 0 || *rest != ':')
            die("%s is not KIND:BYTES:MESSAGES", argv[i]);
        const int messages = (int)strtol(rest + 1, NULL, 10);
        double (*measure)(const run *, int) =
            strncmp(argv[i], "stream", 6) == 0 ? time_stream : time_latency;
        r.out = new_buffer(r.bytes, i);
        r.in = new_buffer(r.bytes, 0);

        measure(&r, 1 + messages / 10);
        const double seconds = measure(&r, messages);
        if (r.rank == 0)
            printf("{\"seconds\": %g}\n", seconds);
        else if (memcmp(r.in, r.out, r.bytes) != 0)
            die("the wrong bytes arrived");
        must(plait_mem_free(r.out));
        must(plait_mem_free(r.in));
    }
    must(plait_comm_destroy(r.comm));
    return 0;
}
