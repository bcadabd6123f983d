#include "transfer/channel.h"

void pieces_advance(pieces *p, size_t bytes)
{
    while (bytes > 0) {
        struct iovec *next = &p->list[p->first];
        const size_t taken = min_size(bytes, next->iov_len);
        next->iov_base = (char *)next->iov_base + taken;
        next->iov_len -= taken;
        p->first += next->iov_len == 0;
        bytes -= taken;
    }
}

size_t pieces_add(pieces *p, cursor *from, size_t most)
{
    size_t bytes = 0;
    while (bytes < most && p->count < MAX_PIECES) {
        const span run = cursor_take(from, most - bytes);
        p->list[p->count++] = (struct iovec){run.memory, run.bytes};
        bytes += run.bytes;
    }
    return bytes;
}
